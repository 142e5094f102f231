"""A few features on which a state's worth can be written, whichever policy is followed."""

import numpy as np

from natac.episodes import Rows
from natac.models.ridge import ridge_on_all
from natac.models.stack import Examples, Regression

TELLING_COLUMNS = 4
MOVED_COLUMNS = 8
MOVED_Z = 3.5
RETURN_KNOTS = 4
STEP_KNOTS = 8


class Basis:
    """The logged return as regressions predict it; the columns that tell most about it, and those
    that actions move; and the steps left, if episodes have a fixed length.

    Every further feature would add noise to the visits, so there are a few dozen at most.
    """

    def __init__(
        self,
        rows: Rows,
        features: np.ndarray,
        covariates: np.ndarray,
        examples: Examples,
        contrasts: np.ndarray,
        gamma: float,
    ) -> None:
        """`covariates` are columns of the `features`. `contrasts` (rows, a few) average 0."""
        self._step_knots = _knots(rows.step, STEP_KNOTS) if rows.has_horizon else np.zeros(0)
        self._steps_left = np.cumsum(gamma ** np.arange(rows.step.max() + 1))[::-1]
        targets = np.column_stack([rows.reward, rows.returns_to_go()])[rows.complete]
        if len(self._step_knots):
            step = rows.step[rows.complete]
            targets -= np.column_stack([_mean_by(step, target) for target in targets.T])
        self._return = Regression(examples, targets[:, 1])
        spread = targets.std(axis=0) + 1e-9 * abs(targets).max(axis=0) + 1e-300
        plain, ones = examples.matrix[:, covariates], np.ones(len(targets))
        scaled = (targets - targets.sum(axis=0) / max(len(targets), 1)) / spread
        self._coefficients = np.column_stack([ridge_on_all(plain, x, ones) for x in scaled.T])
        telling = np.argsort(-abs(self._coefficients).max(axis=1), stable=True)[:TELLING_COLUMNS]
        moved = _moved_columns(rows, features[:, covariates], rows.complete[:, None] * contrasts)
        self._covariates, self._columns = covariates, covariates[np.union1d(telling, moved)]
        self._return_knots = _knots(self._return(features), RETURN_KNOTS)
        unscaled = self._unscaled(rows, features)
        self._mean, self._spread = unscaled.mean(axis=0), unscaled.std(axis=0) + 1e-9

    def __call__(self, rows: Rows, features: np.ndarray) -> np.ndarray:
        scaled = (self._unscaled(rows, features) - self._mean) / self._spread
        left = self._steps_left.take(rows.step, mode="clip") * bool(len(self._step_knots))
        return np.column_stack([np.ones(len(rows)), left, scaled])

    def _unscaled(self, rows: Rows, features: np.ndarray) -> np.ndarray:
        own, worth = features[:, self._columns], _ramps(self._return(features), self._return_knots)
        columns = [own, _size(own), worth]
        if len(self._step_knots):
            left = 1 - rows.step[:, None] / (self._step_knots[-1] + 1)
            columns += [_ramps(rows.step, self._step_knots)[:, 1:], left * own]
            columns.append(left * worth.sum(axis=1, keepdims=True))
        if len(self._columns) < len(self._coefficients):
            columns.append(features[:, self._covariates] @ self._coefficients)
        return np.hstack(columns)


def _size(values: np.ndarray) -> np.ndarray:
    """Like a square near 0, but tame in the tails."""
    return np.hypot(1, values)


def _mean_by(codes: np.ndarray, values: np.ndarray) -> np.ndarray:
    return np.bincount(codes, values)[codes] / np.bincount(codes)[codes]


def _knots(values: np.ndarray, count: int) -> np.ndarray:
    return np.unique(np.quantile(values, np.linspace(0, 1, count + 1), method="nearest"))


def _ramps(values: np.ndarray, knots: np.ndarray) -> np.ndarray:
    """Together they make any line that bends only at the knots."""
    return ((values[:, None] - knots[:-1]) / np.diff(knots)).clip(0, 1)


def _moved_columns(rows: Rows, features: np.ndarray, contrasts: np.ndarray) -> np.ndarray:
    """Where a policy takes the state is where its effects wait, however slowly they pay."""
    here = np.flatnonzero(rows.linked)
    strength = np.zeros(features.shape[1])
    for values in (features, _size(features) - _size(features).mean(axis=0)):
        now, following = values[here], values[here + 1]
        slope = np.vecdot(now.T, following.T) / (np.vecdot(now.T, now.T) + 1e-9)
        change = following - slope * now
        change -= change.sum(axis=0) / max(len(here), 1)
        noise = np.sqrt(contrasts[here].T ** 2 @ change**2) + 1e-3
        strength = np.maximum(strength, (abs(contrasts[here].T @ change) / noise).max(axis=0))
    strongest = np.argsort(-strength, stable=True)[:MOVED_COLUMNS]
    return strongest[strength[strongest] > MOVED_Z]
