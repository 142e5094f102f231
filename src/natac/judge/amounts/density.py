"""The density of the logged amounts in each state, away from any point mass."""

from typing import NamedTuple

import numpy as np
from scipy.ndimage import gaussian_filter1d

from natac.judge.cells import Cells
from natac.models.boosting import FEWEST_ROWS
from natac.models.stack import Examples, Regression

FARTHEST = 8.0
BINS_PER_SPREAD = 10
SHAPE_ROWS = 8000
SHAPE_ROUNDS = 4
HEAVY_TAILS = 1.5
TRIMMINGS = 3
PRIOR_ROWS = 20
"""How firmly a cell is taken to be as popular as its neighbours."""


class Usual(NamedTuple):
    """The behaviour policy's centre in each row, on the cells' scale."""

    centre: np.ndarray
    spread: np.ndarray
    """The standard deviation of its typical amounts."""
    reach: np.ndarray
    """That of all, with those that stray."""

    def take(self, rows: np.ndarray | slice) -> "Usual":
        return Usual(*(x[rows] for x in self))


class Density:
    """Cell k's probability is in proportion to

        popularity[k] · shape((k − centre(s)) / spread(s)).

    The shape is free, so the noise may be skewed or a mixture. Popularity holds limits and round
    numbers.
    """

    def __init__(self, examples: Examples, amounts: np.ndarray, cells: Cells) -> None:
        self._cells, places, held_out = cells, cells.place(amounts), examples.held_out
        self._centre, typical = _fit_centre(examples, places)
        residuals = places - self._centre(examples.matrix)
        if len(places) >= FEWEST_ROWS and 0 < held_out.sum() < len(places):
            # The rows that trees have seen lie closer than new ones will.
            new, seen = (np.median(abs(residuals[x])) for x in (held_out, ~held_out))
            residuals = residuals * np.where(held_out, 1, np.clip(new / max(seen, 1e-9), 1, 2))
        sizes = abs(residuals[typical]) * np.sqrt(np.pi / 2)
        self._spread = Regression(examples.take(typical), sizes)
        self._least_spread = max(residuals[typical].std() / 5, 0.3)
        self._stray = np.sqrt(max(residuals.var() - residuals[typical].var(), 0))
        usual = self.usual(examples.matrix)._replace(centre=places - residuals)
        some = slice(None, None, len(places) // SHAPE_ROWS + 1)
        self._fit_shape(self._bins(usual.take(some)), cells.of(amounts[some]), examples.mass[some])

    def usual(self, matrix: np.ndarray) -> Usual:
        spread = np.maximum(self._spread(matrix), self._least_spread)
        return Usual(self._centre(matrix), spread, np.hypot(spread, self._stray))

    def _bins(self, usual: Usual) -> np.ndarray:
        """(rows, stretches): where each lies in the shape."""
        z = (self._cells.centres - usual.centre[:, None]) / usual.spread[:, None]
        return ((z.clip(-FARTHEST, FARTHEST) + FARTHEST) * BINS_PER_SPREAD + 0.5).astype(np.int16)

    def _fit_shape(self, bins: np.ndarray, cell: np.ndarray, mass: np.ndarray) -> None:
        """Iterative proportional fitting, from a Gaussian. Few rounds, with smoothed counts."""
        z = np.linspace(-FARTHEST, FARTHEST, round(2 * FARTHEST * BINS_PER_SPREAD) + 1)
        widths = np.minimum(self._cells.widths, 2 * np.median(self._cells.widths))
        self._shape, self._popularity = np.exp(-(z**2) / 2) + 1e-4, widths
        in_bins = np.bincount(bins[np.arange(len(cell)), cell], mass, len(z))
        in_cells = np.bincount(cell, mass, len(widths))
        smoothing = 1.5 * len(cell) ** -0.2 * BINS_PER_SPREAD
        for _ in range(SHAPE_ROUNDS):
            expected = np.bincount(
                bins.ravel(), (mass[:, None] * self._probabilities(bins)).ravel(), len(z)
            )
            found, modelled = (gaussian_filter1d(x, smoothing) + 0.02 for x in (in_bins, expected))
            self._shape *= found / modelled
            plain = mass @ self._probabilities(bins) * widths / self._popularity
            self._popularity = widths * (in_cells + PRIOR_ROWS) / (plain + PRIOR_ROWS)

    def _probabilities(self, bins: np.ndarray) -> np.ndarray:
        probabilities = self._shape[bins] * self._popularity
        return probabilities / probabilities.sum(axis=1, keepdims=True)

    def __call__(self, usual: Usual) -> np.ndarray:
        """(rows, stretches)"""
        return self._probabilities(self._bins(usual))


def _fit_centre(examples: Examples, places: np.ndarray) -> tuple[Regression, np.ndarray]:
    """And the rows that it is typical of. Where π_b follows a rule but sometimes strays far,
    the mean would miss the rule, so the strays are left out."""
    centre, typical = Regression(examples, places), np.ones(len(places), bool)
    for _ in range(TRIMMINGS):
        residuals = places - centre(examples.matrix)
        distance = abs(residuals - np.median(residuals))
        narrow = max(np.median(distance) / 0.6745, 0.3)  # For a Gaussian, its standard deviation.
        if typical.all() and residuals.std() < HEAVY_TAILS * narrow:
            break
        typical = distance < 3 * narrow
        centre = Regression(examples.take(typical), places[typical])
    return centre, typical
