"""Where a policy spends its time, and how soon it forgets where it began (NAC-DD paper, §2)."""

import numpy as np
from scipy.linalg import null_space

from natac.errors import NatacError
from natac.tabular.mdp import MDP


def _restarting(mdp: MDP, chain: np.ndarray) -> np.ndarray:
    """Whatever probability a row lacks goes to a new start."""
    return chain + np.outer(1 - chain.sum(axis=1), mdp.start)


def _stationary(chain: np.ndarray) -> np.ndarray:
    solutions = null_space(chain.T - np.eye(len(chain)), rcond=1e-12)
    if solutions.shape[1] != 1:
        raise NatacError(
            "This chain has several stationary distributions: use a policy that mixes."
        )
    return abs(solutions[:, 0]) / abs(solutions).sum()


def stationary_distribution(mdp: MDP, policy: np.ndarray) -> np.ndarray:
    """d^π over states. An episode that ends is followed by a new one."""
    return _stationary(_restarting(mdp, mdp.chain(policy)))


def discounted_visits(mdp: MDP, policy: np.ndarray) -> np.ndarray:
    """Σ γᵗ Pr(s_t = s)."""
    return np.linalg.solve(np.eye(mdp.states) - mdp.gamma * mdp.chain(policy).T, mdp.start)


def discounted_distribution(mdp: MDP, policy: np.ndarray) -> np.ndarray:
    """d̃^π over states, which is stationary under the restart kernel."""
    visits = discounted_visits(mdp, policy)
    return visits / visits.sum()


def mixing_time(mdp: MDP, policy: np.ndarray, tolerance: float = 0.25) -> int:
    """t_mix: the first t ≥ 1 when every start is within `tolerance` of d^π in total variation."""
    return _mixing_time(_restarting(mdp, mdp.chain(policy)), tolerance)


def restart_mixing_time(mdp: MDP, policy: np.ndarray, tolerance: float = 0.25) -> int:
    """t̃_mix: the same under the restart kernel γP + (1 − γ)ρ."""
    return _mixing_time(_restarting(mdp, mdp.gamma * mdp.chain(policy)), tolerance)


def _mixing_time(chain: np.ndarray, tolerance: float) -> int:
    # Powers of P − 1·dᵀ are Pᵗ − 1·dᵀ, and keep their precision as they shrink.
    powers = [chain - _stationary(chain)]

    def mixed(difference: np.ndarray) -> bool:
        return bool(abs(difference).sum(axis=1).max() / 2 <= tolerance)

    while not mixed(powers[-1]):
        if len(powers) > 30:
            raise NatacError("This chain is periodic, or takes over 2³⁰ steps to mix.")
        powers.append(powers[-1] @ powers[-1])
    # The distance never grows, so the last t that has not mixed can be built bit by bit.
    unmixed, reached = 0, np.eye(len(chain))
    for bit, power in reversed(list(enumerate(powers))):
        if not mixed(reached @ power):
            unmixed, reached = unmixed + 2**bit, reached @ power
    return unmixed + 1
