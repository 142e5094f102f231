"""The projected Bellman equation on a few features, and its adjoint."""

from typing import NamedTuple

import numpy as np

from natac.episodes import Rows
from natac.judge.models import Lifetime, Prediction

RIDGE = 2.0
"""In rows. It only settles directions that the log says little about. Set on the
benchmarks' tuning families, the boat and CartPole."""


class Solution(NamedTuple):
    """The arrays are weights on the features."""

    value: np.ndarray
    lifetime: np.ndarray
    extra_visits: np.ndarray
    """Beyond the logged policy's own."""
    start: np.ndarray
    """The mean features of a starting state."""
    restart: float

    def predict(
        self, basis: np.ndarray, logged_visits: np.ndarray, ratio: np.ndarray
    ) -> Prediction:
        steps, lifetime = self.start @ self.lifetime, None
        if steps > 1:
            lifetime = Lifetime(basis @ self.lifetime / steps, 1 / steps, self.start @ self.value)
        visits = logged_visits + basis @ self.extra_visits
        return Prediction(
            basis @ self.value, visits, ratio, restart=self.restart, lifetime=lifetime
        )


class Bellman:
    """V = Φv solves Σρ·φ·δ = 0, that is A·v = Σρ·φ·r with A = Σρ·φ·(φ − γφ')ᵀ. The visits solve the
    transpose. Both are solved by least squares, so neither can diverge.

    The first two features are not shrunk: they carry the rewards' mean, which may be of any size.
    With no features, V is 0 and the visits are the behaviour policy's.
    """

    def __init__(self, basis: np.ndarray, rows: Rows, ratio: np.ndarray, gamma: float) -> None:
        self._basis, self._rows, self._ratio, self._gamma = basis, rows, ratio, gamma
        following = rows.linked[:, None] * np.roll(basis, -1, axis=0)
        self._outflow = ratio[:, None] * (basis - gamma * following)
        flow, gram = basis.T @ self._outflow, (basis.T * ratio) @ basis
        projected = np.linalg.solve(gram + np.eye(len(gram)), flow)
        penalty = np.diag(np.where(np.arange(len(gram)) < 2, 1e-9, RIDGE))
        self._inverse = np.linalg.solve(flow.T @ projected + penalty, projected.T)

    def solve(self, starts: np.ndarray, logged_visits: np.ndarray) -> Solution:
        basis, rows, ratio = self._basis, self._rows, self._ratio
        extra = self._inverse.T @ (starts @ basis - logged_visits @ self._outflow)
        leaving = ratio * (logged_visits + basis @ extra)
        cut = self._gamma * leaving @ (rows.linked & ~np.roll(rows.complete, -1))
        return Solution(
            value=self._inverse @ (ratio * rows.reward @ basis),
            lifetime=self._inverse @ (ratio @ basis),
            extra_visits=extra,
            start=starts @ basis / max(starts.sum(), 1),
            restart=float(np.clip(cut / max(leaving.sum(), 1e-300), 0, 1)),
        )
