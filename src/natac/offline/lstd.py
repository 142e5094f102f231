"""The least-squares critic: one-step LSTD, with the expectation over next actions.

Q(s, a) = ψ(s)ᵀw_a and V(s) = ψ(s)ᵀv solve

    w = H⁻¹(Σφr + γ·Σφψ'ᵀ·v),    v = Π·w,

where H is the Gram matrix plus a ridge that pulls each w_a towards the mean over actions, and Π
averages Q under the policy. Only Π depends on the policy, so a new policy needs no new pass over
the log. This is also the fixed point of fitted Q evaluation.
"""

from abc import ABC, abstractmethod
from typing import Any, NamedTuple

import numpy as np

from natac.episodes import States


class Moments(NamedTuple):
    gram: np.ndarray
    """Σψψᵀ by action: (actions, d, d), or for one-hot features its diagonal (actions, d)"""
    rewards: np.ndarray
    """Σψr by action: (actions, d)"""
    flow: Any
    """Σψψ'ᵀ by action: (actions·d, d), sparse for one-hot features"""
    offered: Any = 0
    """One-hot only, (d, actions): how often each action was open"""
    distribution: Any = 0
    """One-hot only, (d, actions): the sum of the logged distributions"""
    propensity_powers: Any = 0
    """One-hot only, (2, actions, d): Σp and Σp²"""
    squares: Any = 0
    """One-hot only: Σr²"""


class Anchors(ABC):
    """The states at which a policy is looked at, to turn Q into V."""

    def __init__(self, states: States, encoded: Any, allowed: np.ndarray, visits: np.ndarray):
        self.states, self.encoded, self.allowed, self.visits = states, encoded, allowed, visits

    @property
    @abstractmethod
    def projection(self) -> Any:
        """(d, anchors): takes values at the anchors to the weights that fit them best."""

    @abstractmethod
    def averaging(self, policy: np.ndarray) -> Any:
        """(d, actions·d): takes Q's weights to those of V = Σπ·Q. This is Π."""


class Values(NamedTuple):
    q: np.ndarray
    """(d, actions)"""
    v: np.ndarray


class Lstd(ABC):
    def __init__(self, moments: Moments, gamma: float, ridge: float) -> None:
        self.moments, self.ridge = moments, ridge
        self.gamma = min(gamma, 1 - 1e-6)  # At 1, a policy that never ends has no value.

    @abstractmethod
    def regress(self, sums: np.ndarray) -> np.ndarray:
        """H⁻¹·sums, for a flat vector of (actions·d)."""

    @abstractmethod
    def uncertainty(self, encoded: Any) -> np.ndarray:
        """ψᵀ(G_a + ridge)⁻¹ψ as (rows, actions): about 1 over the count of similar rows."""

    @abstractmethod
    def _solve(self, averaging: Any, target: np.ndarray, guess: Any) -> np.ndarray:
        """(I − γ·Π·H⁻¹·flow)⁻¹·target."""

    def values(self, averaging: Any, guess: np.ndarray | None = None) -> Values:
        rewards = self.moments.rewards.ravel()
        v = self._solve(averaging, averaging @ self.regress(rewards), guess)
        return Values(
            self._by_action(self.regress(rewards + self.gamma * (self.moments.flow @ v))), v
        )

    def _by_action(self, flat: np.ndarray) -> np.ndarray:
        return np.ascontiguousarray(flat.reshape(self.moments.rewards.shape).T)
