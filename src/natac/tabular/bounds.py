"""The off-policy paper's bounds, for rewards within ±1 and ‖φ‖₁ ≤ 1.

Each is evaluated as printed, whether or not its conditions hold: `largest_step_size` and
`smallest_safe_n` say when they do.
"""

import math
from dataclasses import dataclass

import numpy as np

from natac.tabular.chains import mixing_time
from natac.tabular.mdp import MDP
from natac.tabular.natural import feature_array
from natac.tabular.projected import logged_distribution, projected_fixed_point, smallest_safe_n


@dataclass(frozen=True)
class Sampled:
    """What the bounds on a sampled critic depend on. The critic starts from w₀ = 0."""

    mdp: MDP
    behaviour: np.ndarray
    n: int
    contraction: float
    """γ_c"""
    features: np.ndarray | None = None

    @property
    def n_is_safe(self) -> bool:
        return self.n >= smallest_safe_n(self.mdp, self.behaviour, self.contraction)

    @property
    def rate(self) -> float:
        """ℓ = (1 − γ_c)·λ_min"""
        features = feature_array(self.mdp, self.features)
        weights = logged_distribution(self.mdp, self.behaviour)
        gram = np.einsum("sa,sad,sae->de", weights, features, features)
        return (1 - self.contraction) * float(np.linalg.eigvalsh(gram)[0])

    def delay(self, step_size: float) -> int:
        """t_α + n + 1"""
        return mixing_time(self.mdp, self.behaviour, step_size) + self.n + 1

    def ratio_growth(self, policy: np.ndarray | float) -> float:
        """f(γ·ζ_π). A policy of 1 gives f(γ·ζ_max)."""
        base = self.mdp.gamma * float(np.max(policy / self.behaviour))
        return float(np.sum(base ** np.arange(self.n + 1.0)))

    def constants(self, policy: np.ndarray) -> tuple[float, float]:
        """c₁ and c₂"""
        weights = projected_fixed_point(self.mdp, policy, self.behaviour, self.n, self.features)
        first = (float(np.linalg.norm(weights)) + 1) ** 2
        return first, 114 * self.ratio_growth(policy) ** 2 * first


def largest_step_size(setup: Sampled, policy: np.ndarray) -> float:
    """An α that just meets Theorem 2.1's α·(t_α + n + 1) ≤ (1 − γ_c)/(456·f²)."""
    limit = (1 - setup.contraction) / (456 * setup.ratio_growth(policy) ** 2)
    step_size = limit / (setup.n + 2)
    while step_size > limit / setup.delay(step_size):
        step_size = limit / setup.delay(step_size)
    return step_size


def theorem_2_1(setup: Sampled, policy: np.ndarray, step_size: float, steps: int) -> float:
    """E‖w_k − w_π‖² after `steps` of a constant step size."""
    (c1, c2), delay, rate = setup.constants(policy), setup.delay(step_size), setup.rate
    return c1 * (1 - rate * step_size) ** (steps - delay) + c2 * step_size * delay / rate


def theorem_a_2(
    setup: Sampled, policy: np.ndarray, step_size: float, offset: float, power: float, steps: int
) -> float:
    """E‖w_k − w_π‖² with step sizes α/(k + h)^η, where h is `offset` and η is `power`."""
    c1, c2 = setup.constants(policy)
    first = setup.n + 1
    while first < (delay := setup.delay(step_size / (first + offset) ** power)):
        first = delay
    then, now, speed = first + offset, steps + offset, setup.rate * step_size
    # The paper's L₁·(log((k + h)/α) + 1) stands for t_k + n + 1, which is known exactly here.
    noise = c2 * step_size**2 * setup.delay(step_size / now**power)
    if power < 1:
        fading = math.exp(-speed / (1 - power) * (now ** (1 - power) - then ** (1 - power)))
        return c1 * fading + 4 * noise / speed / now**power
    bias = c1 * (then / now) ** speed
    if math.isclose(speed, 1):
        return bias + 8 * noise * math.log(now / step_size) / now
    if speed < 1:
        return bias + 8 * noise / (1 - speed) / now**speed
    return bias + 8 * math.e * noise / (speed - 1) / now


def theorem_2_2(
    setup: Sampled, iterations: int, critic_steps: int, step_size: float, approximation_error: float
) -> tuple[float, float, float, float]:
    """A₁ to A₄, whose sum bounds the gap averaged over the iterates. The error is ξ."""
    horizon, rate, delay = 1 / (1 - setup.mdp.gamma), setup.rate, setup.delay(step_size)
    c3 = 1 + 2 * horizon / math.sqrt(rate)
    return (
        2 * horizon**2 / iterations,
        4 * horizon**2 * approximation_error,
        4 * horizon**2 * c3 * (1 - rate * step_size) ** ((critic_steps - delay) / 2),
        44 * horizon**2 * c3 * setup.ratio_growth(1.0) * math.sqrt(step_size * delay / rate),
    )


def theorem_d_1(mdp: MDP, iterations: int, approximation_error: float) -> float:
    """QNPG's gap averaged over π_0 … π_{T−1}, for β ≥ log|A|. It equals Theorem 2.2's A₁ + A₂."""
    return (2 / iterations + 4 * approximation_error) / (1 - mdp.gamma) ** 2


def fact_e_1(mdp: MDP, iterations: int, step_size: float) -> float:
    """The gap of Algorithm 4's π_T, where the features can represent every Q."""
    horizon = 1 / (1 - mdp.gamma)
    return (math.log(mdp.actions) * horizon / step_size + horizon**2) / (iterations + 1)
