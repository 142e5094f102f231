"""A number as a function of the state and the exact amount."""

import numpy as np

from natac.judge.amounts.cells import Cells
from natac.judge.amounts.logger import Usual
from natac.judge.linear import Examples
from natac.judge.regression import Regression

CROSSED_COLUMNS = 6


class ByAmount:
    """One model of the state, and one of what it leaves over, in which the amount is a column.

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
        self._cells, features = cells, examples.features
        self.shared = Regression(examples, target)
        rest = target - self.shared(features)
        self._unit = float(usual.reach.mean()) if len(target) else 1.0
        tilt = rest * self._departure(amounts, usual)
        self._slope = Regression(examples, tilt)
        pull = abs((tilt - tilt.sum() / max(len(tilt), 1)) @ features)
        self._crossed = np.argsort(-pull, stable=True)[:CROSSED_COLUMNS]
        columns = self._columns(features, self._slope(features), amounts, usual)
        self._mean = columns.sum(axis=0) / max(len(columns), 1)
        self._scale = np.sqrt(((columns - self._mean) ** 2).sum(axis=0) / max(len(columns), 1))
        self._scale[self._scale < 1e-9 * abs(self._mean) + 1e-100] = np.inf
        self._rest = Regression(examples._replace(features=self._beside(features, columns)), rest)

    def _departure(self, amounts: np.ndarray, usual: Usual) -> np.ndarray:
        return ((self._cells.place(amounts) - usual.centre) / self._unit).clip(-5, 5)

    def _columns(
        self, features: np.ndarray, slope: np.ndarray, amounts: np.ndarray, usual: Usual
    ) -> np.ndarray:
        away, at_mass = self._departure(amounts, usual), self._cells.at_mass(amounts)
        crossed = away[:, None] * np.column_stack([slope, features[:, self._crossed]])
        return np.column_stack([self._cells.place(amounts), away, away**2, crossed, at_mass])

    def _beside(self, features: np.ndarray, columns: np.ndarray) -> np.ndarray:
        return np.hstack([features, (columns - self._mean) / self._scale])

    def __call__(self, features: np.ndarray, usual: Usual, amounts: np.ndarray) -> np.ndarray:
        """`amounts` is (choices,) or (rows, choices), and the result (rows, choices)."""
        slope, each = self._slope(features), (len(features), amounts.shape[-1])
        table = [
            self._rest(self._beside(features, self._columns(features, slope, own, usual)))
            for own in np.broadcast_to(amounts, each).T
        ]
        return self.shared(features)[:, None] + np.column_stack(table)
