"""The logging policy over amounts, which knows that they are ordered."""

from typing import NamedTuple

import numpy as np
from scipy.ndimage import gaussian_filter1d

from natac.judge.amounts.cells import Cells
from natac.judge.linear import Examples
from natac.judge.regression import Logger, Regression

FARTHEST = 8.0
BINS_PER_SPREAD = 10
SHAPE_ROWS = 8000
SHAPE_ROUNDS = 4
HEAVY_TAILS = 1.5
TRIMMINGS = 3
STILL_LEARNING = 1.2
"""Set between the noisy loggers of benchmarks/amount_logs.py and one that follows a formula."""
PRIOR_ROWS = 20
"""How firmly a cell is taken to be as popular as its neighbours."""


class Usual(NamedTuple):
    """Where the logger aims in each row, on the cells' scale."""

    centre: np.ndarray
    spread: np.ndarray
    """The standard deviation of its typical amounts."""
    reach: np.ndarray
    """That of all, with those that stray."""

    def take(self, rows: np.ndarray | slice) -> "Usual":
        return Usual(*(x[rows] for x in self))


class AmountLogger:
    """A classifier gives each point mass its chance. The rest goes to cell k in proportion to

        popularity[k] · shape((k − centre(s)) / spread(s)).

    The shape is free, so the noise may be skewed or a mixture. Popularity holds limits and round
    numbers.
    """

    def __init__(self, examples: Examples, amounts: np.ndarray, cells: Cells) -> None:
        self._cells, self._masses = cells, None
        cell, stretches = cells.of(amounts), len(cells.centres)
        if len(cells.masses):
            kind = np.maximum(cell - stretches + 1, 0)
            self._masses = Logger(examples, kind, np.bincount(kind))
        free = cell < stretches
        examples, places = examples.take(free), cells.place(amounts[free])
        self._centre, typical = _fit_centre(examples, places)
        centre = self._centre(examples.features)
        misses = places - centre
        self.still_learning = _is_still_learning(examples, places, misses)
        if examples.enough:  # The rows that trees have seen lie closer than new ones will.
            new, seen = (np.median(abs(misses[x])) for x in (examples.held_out, ~examples.held_out))
            misses = misses * np.where(examples.held_out, 1, np.clip(new / max(seen, 1e-9), 1, 2))
        widened = examples._replace(features=np.column_stack([examples.features, centre]))
        self._spread = Regression(widened.take(typical), abs(misses[typical]) * np.sqrt(np.pi / 2))
        self._least_spread = max(misses[typical].std() / 5, 0.3)
        self._stray = np.sqrt(max(misses.var() - misses[typical].var(), 0))
        usual = self.usual(examples.features)._replace(centre=places - misses)
        some = slice(None, None, len(places) // SHAPE_ROWS + 1)
        self._fit_shape(self._bins(usual)[some], cell[free][some])

    def usual(self, features: np.ndarray) -> Usual:
        centre = self._centre(features)
        spread = np.maximum(self._spread(np.column_stack([features, centre])), self._least_spread)
        return Usual(centre, spread, np.hypot(spread, self._stray))

    def _bins(self, usual: Usual) -> np.ndarray:
        """(rows, stretches): where each lies in the shape."""
        z = (self._cells.centres - usual.centre[:, None]) / usual.spread[:, None]
        return ((z.clip(-FARTHEST, FARTHEST) + FARTHEST) * BINS_PER_SPREAD + 0.5).astype(np.int16)

    def _fit_shape(self, bins: np.ndarray, cell: np.ndarray) -> None:
        """Iterative proportional fitting, from a bell. Few rounds, with smoothed counts."""
        z = np.linspace(-FARTHEST, FARTHEST, round(2 * FARTHEST * BINS_PER_SPREAD) + 1)
        widths = np.minimum(self._cells.widths, 2 * np.median(self._cells.widths))
        self._shape, self._popularity = np.exp(-(z**2) / 2) + 1e-4, widths
        in_bins = np.bincount(bins[np.arange(len(cell)), cell], minlength=len(z)).astype(float)
        in_cells = np.bincount(cell, minlength=len(widths))
        smoothing = 1.5 * len(cell) ** -0.2 * BINS_PER_SPREAD
        for _ in range(SHAPE_ROUNDS):
            expected = np.bincount(bins.ravel(), self._free_shares(bins).ravel(), len(z))
            found, modelled = (gaussian_filter1d(x, smoothing) + 0.02 for x in (in_bins, expected))
            self._shape *= found / modelled
            plain = self._free_shares(bins).sum(axis=0) * widths / self._popularity
            self._popularity = widths * (in_cells + PRIOR_ROWS) / (plain + PRIOR_ROWS)

    def _free_shares(self, bins: np.ndarray) -> np.ndarray:
        shares = self._shape[bins] * self._popularity
        return shares / shares.sum(axis=1, keepdims=True)

    def __call__(self, features: np.ndarray, usual: Usual) -> np.ndarray:
        """(rows, cells)"""
        shares = self._free_shares(self._bins(usual))
        if self._masses is None:
            return shares
        kinds = self._masses(features, np.zeros((len(features), 0)))
        return np.hstack([shares * kinds[:, :1], kinds[:, 1:]])


def _fit_centre(examples: Examples, places: np.ndarray) -> tuple[Regression, np.ndarray]:
    """And the rows that it is typical of. Where a logger follows a rule but sometimes strays far,
    the mean would miss the rule, so the strays are left out."""
    centre, typical = Regression(examples, places), np.ones(len(places), bool)
    for _ in range(TRIMMINGS):
        misses = places - centre(examples.features)
        distance = abs(misses - np.median(misses))
        narrow = max(np.median(distance) / 0.6745, 0.3)  # For a bell, its standard deviation.
        if typical.all() and misses.std() < HEAVY_TAILS * narrow:
            break
        typical = distance < 3 * narrow
        centre = Regression(examples.take(typical), places[typical])
    return centre, typical


def _is_still_learning(examples: Examples, places: np.ndarray, misses: np.ndarray) -> bool:
    """Whether half the rows give a clearly worse centre. Then much of what passes for the logger's
    noise is a rule that trees have not learned, and it may be a good one."""
    held_out = examples.held_out
    if not examples.enough:
        return False
    half = examples.folds <= examples.folds.max() // 2
    centre = _fit_centre(examples.take(half), places[half])[0]
    worse = (places[held_out] - centre(examples.features[held_out])) ** 2
    excess = worse - misses[held_out] ** 2
    sure = excess.mean() > 2 * excess.std() / np.sqrt(len(excess))
    return bool(sure and worse.mean() > STILL_LEARNING * np.mean(misses[held_out] ** 2))
