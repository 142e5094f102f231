"""The off-policy paper's algorithms with the sampling taken out."""

import math
from collections.abc import Callable

import numpy as np

from natac.errors import NatacError
from natac.tabular.chains import discounted_distribution, stationary_distribution
from natac.tabular.mdp import MDP
from natac.tabular.natural import feature_array, softmax_policy


def logged_distribution(mdp: MDP, behaviour: np.ndarray) -> np.ndarray:
    """κ_b, (states, actions)."""
    return stationary_distribution(mdp, behaviour)[:, None] * behaviour


def mean_update(
    mdp: MDP, policy: np.ndarray, behaviour: np.ndarray, n: int, features: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """A and b of Algorithm 1's expected update, b − A·w = ΦᵀK(Tⁿ(Φw) − Φw)."""
    features = feature_array(mdp, features)
    # Tⁿ(Φw) is affine in w: the last column holds its constant part.
    image = np.dstack([features, np.zeros_like(mdp.rewards)])
    for _ in range(n):
        image = mdp.gamma * mdp.transitions @ np.einsum("sa,sad->sd", policy, image)
        image[..., -1] += mdp.rewards
    weighted = logged_distribution(mdp, behaviour)[..., None] * features
    matrix = np.einsum("sad,sae->de", weighted, features - image[..., :-1])
    return matrix, np.einsum("sad,sa->d", weighted, image[..., -1])


def projected_fixed_point(
    mdp: MDP, policy: np.ndarray, behaviour: np.ndarray, n: int, features: np.ndarray | None = None
) -> np.ndarray:
    """w_π, which solves Φw = Π·Tⁿ(Φw) (Eq. 1)."""
    matrix, target = mean_update(mdp, policy, behaviour, n, features)
    if np.linalg.matrix_rank(matrix) < len(matrix):
        raise NatacError(
            "The projected equation has no single solution: "
            "use independent features, and a behaviour policy that reaches every state and action."
        )
    return np.linalg.solve(matrix, target)


def smallest_safe_n(mdp: MDP, behaviour: np.ndarray, contraction: float = 1.0) -> int:
    """Theorem 2.1's least n for a contraction factor γ_c. At 1, the least that contracts at all."""
    rarest = logged_distribution(mdp, behaviour).min()
    if rarest < 1e-14 or not 0 < contraction <= 1:
        raise NatacError(
            "A safe n needs 0 < contraction ≤ 1, and a behaviour policy that reaches everything."
        )
    if mdp.gamma == 0:
        return 1
    least = (2 * math.log(contraction) + math.log(rarest)) / (2 * math.log(mdp.gamma))
    return max(1, math.floor(least) + 1 if contraction == 1 else math.ceil(least))


def _ascend(
    mdp: MDP,
    features: np.ndarray,
    critic: Callable[[np.ndarray], np.ndarray],
    iterations: int,
    step_size: float,
) -> tuple[np.ndarray, np.ndarray]:
    theta, policies, errors = np.zeros(features.shape[2]), [], []
    for _ in range(iterations + 1):
        policies.append(softmax_policy(mdp, theta, features))
        weights = critic(policies[-1])
        errors.append(abs(mdp.q(policies[-1]) - features @ weights).max())
        theta = theta + step_size * weights
    return np.array(policies), np.array(errors)


def npg(
    mdp: MDP,
    behaviour: np.ndarray,
    n: int,
    iterations: int,
    step_size: float,
    features: np.ndarray | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """Algorithm 4: θ ← θ + β·w_π. Returns the policies π_0 … π_T, and ‖Q − Φw‖∞ for each."""
    basis = feature_array(mdp, features)

    def critic(policy: np.ndarray) -> np.ndarray:
        return projected_fixed_point(mdp, policy, behaviour, n, basis)

    return _ascend(mdp, basis, critic, iterations, step_size)


def qnpg(
    mdp: MDP,
    iterations: int,
    step_size: float,
    features: np.ndarray | None = None,
    weighting: Callable[[np.ndarray], np.ndarray] | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """Algorithm 3: w is the least-squares fit of Q^π, with s ~ ν^π and a ~ π.

    ν^π is `weighting(policy)`, by default the discounted distribution. Returns what `npg` does.
    """
    basis = feature_array(mdp, features)

    def critic(policy: np.ndarray) -> np.ndarray:
        states = weighting(policy) if weighting else discounted_distribution(mdp, policy)
        root = np.sqrt(np.maximum(states[:, None] * policy, 1e-280)).ravel()
        design = root[:, None] * basis.reshape(len(root), -1)
        # Columns are scaled, so that rounding keeps an action that π rarely takes.
        norms = np.maximum(np.linalg.norm(design, axis=0), 1e-140)
        return np.linalg.lstsq(design / norms, root * mdp.q(policy).ravel())[0] / norms

    return _ascend(mdp, basis, critic, iterations, step_size)
