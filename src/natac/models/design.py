"""Raw columns, as a standardised matrix whose first column is a constant."""

import numpy as np

from natac.models.levels import FEW_LEVELS, Agreement, level_means

COMMON_SHARE = 0.02
SKEWED = 1.5
ID_Z = 3.0
SPLINE_KNOTS = (0.005, 0.05, 0.25, 0.5, 0.75, 0.95, 0.995)
WIDEST = 8.0
"""Of a scaled column's range, so that a rare flag or a long tail gets no great leverage."""


def content_keys(matrix: np.ndarray) -> np.ndarray:
    """A number for each column, to sort them by."""
    return np.cos(np.arange(len(matrix))) @ matrix


class Scaling:
    """Drops the columns that never vary, and standardises the rest."""

    def __init__(self, matrix: np.ndarray) -> None:
        matrix = matrix if len(matrix) else np.zeros((1, matrix.shape[1]))
        mean, spread = matrix.mean(axis=0, dtype=float), matrix.std(axis=0, dtype=float)
        self._kept = np.flatnonzero(spread > 1e-9 * abs(mean))
        spread = np.maximum(spread, np.ptp(matrix, axis=0) / WIDEST)
        # In an order of their content, so that the order of the log's columns makes no difference.
        self._kept = self._kept[np.argsort(content_keys(matrix[:, self._kept]), stable=True)]
        self._mean, self._spread = mean[self._kept], spread[self._kept]

    def __call__(self, matrix: np.ndarray) -> np.ndarray:
        return (matrix[:, self._kept] - self._mean) / self._spread


class Splines:
    """A ramp from each of a column's quantiles to the next. They span the lines that bend there,
    and that are level beyond the last."""

    def __init__(self, matrix: np.ndarray) -> None:
        self._knots = np.quantile(matrix, SPLINE_KNOTS, axis=0) if matrix.size else np.zeros((1, 0))
        self._mean = self._ramps(matrix).sum(axis=0) / max(len(matrix), 1)

    def _ramps(self, matrix: np.ndarray) -> np.ndarray:
        widths = np.diff(self._knots, axis=0) + 1e-12
        ramps = ((matrix[:, None] - self._knots[:-1]) / widths).clip(0, 1)
        return ramps.reshape(len(matrix), widths.size)

    def __call__(self, matrix: np.ndarray) -> np.ndarray:
        return self._ramps(matrix) - self._mean


class Design:
    """Scaled quantities, the ranks of the skewed ones, and a flag for each common level.

    A category with many levels, or a number that acts as one, also gives each level's mean of the
    `targets`, so that a rare level still counts. A row's means come from the other folds, or a
    model would learn to read its outcome in them.
    """

    def __init__(
        self, quantities: np.ndarray, categories: np.ndarray, targets: np.ndarray, folds: np.ndarray
    ) -> None:
        missing = np.isnan(quantities)
        present = np.where(missing.all(axis=0), 0, quantities)
        self._low, self._middle, self._high = _quantiles(present, np.array([0.001, 0.5, 0.999]))
        self._gappy, filled = np.flatnonzero(missing.any(axis=0)), self._filled(quantities)
        self._ranks = {n: _rank_knots(x) for n, x in enumerate(filled.T)}
        self._ranks = {n: knots for n, knots in self._ranks.items() if len(knots[0]) > 2}
        self._flags = _common_levels(categories)
        self._wide = [
            n for n, x in enumerate(categories.T) if targets.size and len(np.unique(x)) > FEW_LEVELS
        ]
        self._ids = [
            n for n, x in enumerate(quantities.T) if targets.size and _acts_as_id(x, targets)
        ]

        self._means = []
        for column in self._many_valued(quantities, categories):
            levels, codes = np.unique(column, return_inverse=True)
            # The last level serves every value that was not seen, and the last fold every new one.
            others = (folds != fold for fold in range(folds.max() + 2))
            means = [level_means(codes[x], targets[x], len(levels) + 1) for x in others]
            self._means.append((levels, np.array(means)))
        self._scaling = Scaling(self._unscaled(quantities, categories, folds))

    def __call__(
        self, quantities: np.ndarray, categories: np.ndarray, folds: np.ndarray
    ) -> np.ndarray:
        scaled = self._scaling(self._unscaled(quantities, categories, folds))
        return np.pad(scaled, ((0, 0), (1, 0)), constant_values=1)

    def _unscaled(
        self, quantities: np.ndarray, categories: np.ndarray, folds: np.ndarray
    ) -> np.ndarray:
        filled, missing = self._filled(quantities), np.isnan(quantities[:, self._gappy])
        columns = [filled, *(np.interp(filled[:, n], *x) for n, x in self._ranks.items()), missing]
        columns.append(categories[:, self._flags[:, 0]] == self._flags[:, 1])
        pairs = zip(self._means, self._many_valued(quantities, categories), strict=True)
        for (levels, means), column in pairs:
            codes = levels.searchsorted(column)
            codes[levels.take(codes, mode="clip") != column] = len(levels)
            columns.append(means[np.minimum(folds, len(means) - 1), codes])
        return np.column_stack(columns)

    def _filled(self, quantities: np.ndarray) -> np.ndarray:
        return np.where(np.isnan(quantities), self._middle, quantities.clip(self._low, self._high))

    def _many_valued(self, quantities: np.ndarray, categories: np.ndarray) -> list[np.ndarray]:
        return [*categories.T[self._wide], *quantities.T[self._ids]]


def _acts_as_id(values: np.ndarray, targets: np.ndarray) -> bool:
    known = ~np.isnan(values)
    repeats = FEW_LEVELS < len(np.unique(values[known])) <= known.sum() / 2
    return bool(repeats and Agreement.of(values[known], targets[known]).marks_an_id(ID_Z).any())


def _quantiles(values: np.ndarray, fractions: np.ndarray) -> np.ndarray:
    """(fractions, columns), leaving out NaN."""
    places = np.outer(fractions, (~np.isnan(values)).sum(axis=0) - 1).round().astype(int)
    return np.take_along_axis(np.sort(values, axis=0), places, axis=0)


def _rank_knots(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Values and their ranks, for a skewed column. A line in its values would fit only its tail."""
    centred = values - values.mean()
    if abs(np.mean(centred**3)) <= SKEWED * np.mean(centred**2) ** 1.5:
        return np.zeros(0), np.zeros(0)
    knots, counts = np.unique(np.quantile(values, np.linspace(0, 1, 65)), return_counts=True)
    return knots, np.cumsum(counts) - counts / 2


def _common_levels(categories: np.ndarray) -> np.ndarray:
    """(flags, 2): a column, and a code in it."""
    found = []
    for column, codes in enumerate(categories.T):
        levels, counts = np.unique(codes, return_counts=True)
        if len(levels) > FEW_LEVELS:
            levels = levels[counts > COMMON_SHARE * len(codes)]
        elif len(levels) == 2:
            levels = levels[:1]
        found += [(column, level) for level in levels]
    return np.array(found, int).reshape(-1, 2)
