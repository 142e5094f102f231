"""The least-squares critic: one-step LSTD, with the expectation over next actions.

Q(s, a) = ψ(s)ᵀw_a and V(s) = ψ(s)ᵀv solve

    w = H⁻¹(Σφr + γ·Σφψ'ᵀ·v),    v = Π·w,

where H is the Gram matrix plus a ridge that pulls each w_a towards the mean over actions, and Π
averages Q under the policy. Only Π depends on the policy, so a new policy needs no new pass over
the log. This is also the fixed point of fitted Q evaluation.
"""

from abc import ABC, abstractmethod
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse.linalg import LinearOperator, gmres

from natac.errors import warn
from natac.offline.moments import Moments

PLAIN_RIDGE = 1e-3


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


class CountLstd(Lstd):
    """One-hot features. An untried action gets its state's mean, an unseen state the overall."""

    @cached_property
    def _inverse(self) -> np.ndarray:
        return 1 / (self.moments.gram + self.ridge)

    @cached_property
    def _state_weight(self) -> np.ndarray:
        return self.ridge * (self.moments.gram * self._inverse).sum(axis=0)

    def regress(self, sums: np.ndarray) -> np.ndarray:
        own = sums.reshape(self._inverse.shape) * self._inverse
        state_sum, faint = self.ridge * own.sum(axis=0), 1e-6 * self.ridge
        shrink = 1 / (self._state_weight + faint)
        overall = state_sum @ shrink / max(self._state_weight @ shrink, faint)
        state_mean = (state_sum + faint * overall) * shrink
        return (own + self.ridge * state_mean * self._inverse).ravel()

    def uncertainty(self, encoded: Any) -> np.ndarray:
        return encoded @ self._inverse.T

    def _solve(self, averaging: Any, target: np.ndarray, guess: Any) -> np.ndarray:
        def product(vector: np.ndarray) -> np.ndarray:
            return vector - self.gamma * (averaging @ self.regress(self.moments.flow @ vector))

        system = LinearOperator((len(target),) * 2, product, dtype=float)
        solution, unconverged = gmres(system, target, guess, rtol=1e-7, restart=50, maxiter=100)
        if unconverged:
            warn("The critic's solve did not converge, so the policy may be poor: lower --gamma.")
        return solution


class DenseLstd(Lstd):
    @cached_property
    def _inverse(self) -> np.ndarray:
        identity = np.eye(self.moments.gram.shape[1])
        return np.linalg.inv(self.moments.gram + (self.ridge + PLAIN_RIDGE) * identity)

    @cached_property
    def _to_mean(self) -> np.ndarray:
        mean = self._inverse.mean(axis=0)
        return np.linalg.inv(np.eye(len(mean)) - self.ridge * mean)

    @cached_property
    def _backup(self) -> np.ndarray:
        return self.regress(self.moments.flow)

    def regress(self, sums: np.ndarray) -> np.ndarray:
        own = self._inverse @ sums.reshape(*self.moments.rewards.shape, -1)
        mean = self._to_mean @ own.mean(axis=0)
        return (own + self.ridge * self._inverse @ mean).reshape(sums.shape)

    def uncertainty(self, encoded: Any) -> np.ndarray:
        return np.column_stack([np.vecdot(encoded @ inverse, encoded) for inverse in self._inverse])

    def _solve(self, averaging: Any, target: np.ndarray, guess: Any) -> np.ndarray:
        system = np.eye(len(target)) - self.gamma * averaging @ self._backup
        return np.linalg.solve(system, target)
