"""A number as a function of the state and the exact amount."""

from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from natac.judge.amounts.density import Usual
from natac.judge.cells import Cells
from natac.judge.decisions import Target
from natac.models.boosting import Binned
from natac.models.design import Scaling
from natac.models.stack import Examples, Regression

CROSSED_COLUMNS = 6


class ByAmount:
    """One regression on the state, and one of its residuals, in which the amount is a column.

    Trees take small steps slowly, so the second also gets a parabola in how far the amount is from
    the usual one, with a slope that depends on the state.
    """

    def __init__(
        self,
        examples: Examples,
        target: np.ndarray,
        amounts: np.ndarray,
        usual: Usual,
        cells: Cells,
    ) -> None:
        self._cells, matrix = cells, examples.matrix
        self.shared = Regression(examples, target)
        rest = target - self.shared(matrix)
        self._unit = float(usual.reach.mean()) if len(target) else 1.0
        tilt = rest * self._departure(amounts, usual)
        self.slope = Regression(examples, tilt)
        pull = abs((tilt - tilt.sum() / max(len(tilt), 1)) @ matrix)
        self._crossed = np.argsort(-pull, stable=True)[:CROSSED_COLUMNS]
        columns = self._columns(matrix, self.slope(matrix), amounts, usual)
        self._scaling = Scaling(columns)
        wide = examples.beside(self._scaling(columns))
        split = np.append(examples.binned.columns, np.arange(matrix.shape[1], wide.matrix.shape[1]))
        self._rest = Regression(replace(wide, binned=Binned.of(wide.matrix, split)), rest)

    def _departure(self, amounts: np.ndarray, usual: Usual) -> np.ndarray:
        return ((self._cells.place(amounts) - usual.centre) / self._unit).clip(-5, 5)

    def _columns(
        self, matrix: np.ndarray, slope: np.ndarray, amounts: np.ndarray, usual: Usual
    ) -> np.ndarray:
        away, at_mass = self._departure(amounts, usual), self._cells.at_mass(amounts)
        crossed = away[:, None] * np.column_stack([slope, matrix[:, self._crossed]])
        return np.column_stack([self._cells.place(amounts), away, away**2, crossed, at_mass])

    def rest(
        self, matrix: np.ndarray, slope: np.ndarray, amounts: np.ndarray, usual: Usual
    ) -> np.ndarray:
        columns = self._scaling(self._columns(matrix, slope, amounts, usual))
        return self._rest(np.hstack([matrix, columns], dtype=matrix.dtype))

    def __call__(self, decisions: Any) -> "AmountValues":
        return AmountValues(self, decisions)


class AmountValues:
    def __init__(self, model: ByAmount, decisions: Any) -> None:
        self._model, self._decisions = model, decisions
        self.shared, self._slope = model.shared(decisions.matrix), model.slope(decisions.matrix)

    def _at(self, amounts: np.ndarray) -> np.ndarray:
        matrix, usual = self._decisions.matrix, self._decisions.usual
        return self.shared + self._model.rest(matrix, self._slope, amounts, usual)

    @cached_property
    def taken(self) -> np.ndarray:
        return self._at(self._decisions.amounts)

    @cached_property
    def table(self) -> np.ndarray:
        levels, rows = self._decisions.levels, len(self.shared)
        return np.column_stack([self._at(np.full(rows, level)) for level in levels])

    def under(self, target: Target, roughly: bool = False) -> np.ndarray:
        """`roughly` takes the policy's mean amount, which spares the table."""
        if target.amounts is not None:
            return self._at(target.amounts)
        if roughly:
            return self._at(target.probabilities @ self._decisions.levels)
        return np.vecdot(target.probabilities, self.table)
