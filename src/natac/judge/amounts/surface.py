"""A number as a function of the state and several amounts."""

from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from natac.judge.decisions import Target
from natac.models.boosting import Binned
from natac.models.design import Scaling
from natac.models.stack import Examples, Regression

CROSSED_COLUMNS = 4


class Surface:
    """One regression on the state, and one of its residuals. The second gets the amounts, and a
    quadratic in how far they are from the usual ones, with slopes that depend on the state."""

    def __init__(
        self, examples: Examples, target: np.ndarray, amounts: np.ndarray, centre: np.ndarray
    ) -> None:
        matrix, self.shared = examples.matrix, Regression(examples, target)
        rest, self._unit = target - self.shared(matrix), (amounts - centre).std(axis=0) + 1e-100
        tilts = rest[:, None] * self._departures(amounts, centre)
        self._slopes = [Regression(examples, tilt) for tilt in tilts.T]
        pulls = abs((tilts - tilts.mean(axis=0)).T @ matrix)
        self._crossed = np.argsort(-pulls, stable=True)[:, :CROSSED_COLUMNS]
        columns = self._columns(matrix, self.slopes(matrix), amounts, centre)
        self._scaling = Scaling(columns)
        wide = examples.beside(self._scaling(columns))
        split = np.append(examples.binned.columns, np.arange(matrix.shape[1], wide.matrix.shape[1]))
        self._rest = Regression(replace(wide, binned=Binned.of(wide.matrix, split)), rest)

    def slopes(self, matrix: np.ndarray) -> np.ndarray:
        return np.column_stack([model(matrix) for model in self._slopes])

    def _departures(self, amounts: np.ndarray, centre: np.ndarray) -> np.ndarray:
        return ((amounts - centre) / self._unit).clip(-5, 5)

    def _columns(
        self, matrix: np.ndarray, slopes: np.ndarray, amounts: np.ndarray, centre: np.ndarray
    ) -> np.ndarray:
        away = self._departures(amounts, centre)
        first, second = np.triu_indices(away.shape[1])
        crossed = (away[:, :, None] * matrix[:, self._crossed]).reshape(len(away), -1)
        return np.hstack([amounts, away, away[:, first] * away[:, second], away * slopes, crossed])

    def rest(self, matrix: np.ndarray, *others: np.ndarray) -> np.ndarray:
        columns = self._scaling(self._columns(matrix, *others))
        return self._rest(np.hstack([matrix, columns], dtype=matrix.dtype))

    def __call__(self, decisions: Any) -> "SurfaceValues":
        return SurfaceValues(self, decisions)


class SurfaceValues:
    def __init__(self, model: Surface, decisions: Any) -> None:
        self._model, self._decisions = model, decisions
        self.shared, self._slopes = model.shared(decisions.matrix), model.slopes(decisions.matrix)

    def _at(self, amounts: Any) -> np.ndarray:
        matrix, centre = self._decisions.matrix, self._decisions.centre
        return self.shared + self._model.rest(matrix, self._slopes, amounts, centre)

    @cached_property
    def taken(self) -> np.ndarray:
        return self._at(self._decisions.amounts)

    @property
    def table(self) -> np.ndarray:
        return self.shared[:, None]

    def under(self, target: Target, roughly: bool = False) -> np.ndarray:
        return self._at(target.amounts)
