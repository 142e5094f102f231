"""Everything that was known at a decision, as a matrix for the judge's regressions."""

import numpy as np

from natac.episodes import FOLDS, Rows
from natac.judge.models import known_columns
from natac.judge.parts import returns_to_go

INNER_FOLDS = 5
FEW_LEVELS = 12
COMMON_SHARE = 0.02
MAX_MASK_FLAGS = 50
ENCODED_ACTIONS = 8
SKEWED = 1.5
GRID_POINTS = 255
ID_Z = 2.5


def inner_folds(rows: Rows) -> np.ndarray:
    """Splits the rows that a model learns from. It keeps groups whole, if there are enough."""
    if len(np.unique(rows.group)) >= 4 * INNER_FOLDS:
        return rows.group // FOLDS % INNER_FOLDS
    return np.arange(len(rows)) * 4 * INNER_FOLDS // len(rows) % INNER_FOLDS


class Design:
    """Scaled quantities, the ranks of the skewed ones, and a flag for each common level. A category
    with many values also gives each value's mean action and reward, so a rare one still counts.
    So does a number that acts as an id."""

    def __init__(self, rows: Rows) -> None:
        quantities, categories = known_columns(rows)
        missing = np.isnan(quantities)
        present = np.where(missing.all(axis=0), 0, quantities)
        self._low, self._middle, self._high = _quantiles(present, np.array([0.001, 0.5, 0.999]))
        self._gappy = np.flatnonzero(missing.any(axis=0))
        self._ranks = {n: _rank_knots(x) for n, x in enumerate(self._filled(quantities).T)}
        self._ranks = {n: knots for n, knots in self._ranks.items() if len(knots[0]) > 2}
        self._levels = _common_levels(categories)
        self._wide = [n for n, x in enumerate(categories.T) if len(np.unique(x)) > FEW_LEVELS]
        self._ids = {n: np.unique(x) for n, x in enumerate(present.T) if _acts_as_id(x, rows)}

        matrix = np.hstack([self._plain(rows), *self._learn_means(rows)])
        self._kept = np.flatnonzero(np.ptp(matrix, axis=0) > 0)
        matrix = matrix[:, self._kept]
        self._mean, self._spread = matrix.mean(axis=0), matrix.std(axis=0)
        self._grids = [_grid(column) for column in matrix.T]
        self.training = self._finish(matrix)
        """The matrix of the rows that it was made from."""

    def __call__(self, rows: Rows) -> np.ndarray:
        pairs = zip(self._means, self._many_valued(rows), strict=True)
        means = [table[np.minimum(codes, len(table) - 1)] for table, codes in pairs]
        return self._finish(np.hstack([self._plain(rows), *means])[:, self._kept])

    def _finish(self, matrix: np.ndarray) -> np.ndarray:
        matrix = np.asfortranarray(matrix)
        for column, grid in zip(matrix.T, self._grids, strict=True):
            if len(grid):
                column[:] = grid[((grid[1:] + grid[:-1]) / 2).searchsorted(column)]
        return (matrix - self._mean) / self._spread

    def _filled(self, quantities: np.ndarray) -> np.ndarray:
        return np.where(np.isnan(quantities), self._middle, quantities.clip(self._low, self._high))

    def _plain(self, rows: Rows) -> np.ndarray:
        quantities, categories = known_columns(rows)
        filled, missing = self._filled(quantities), np.isnan(quantities[:, self._gappy])
        ranks = [np.interp(filled[:, n], *knots) for n, knots in self._ranks.items()]
        flags = categories[:, self._levels[:, 0]] == self._levels[:, 1]
        return np.column_stack([filled, *ranks, missing, flags, rows.allowed[:, :MAX_MASK_FLAGS]])

    def _many_valued(self, rows: Rows) -> list[np.ndarray]:
        quantities, categories = known_columns(rows)
        columns = list(categories.T[self._wide])
        for n, levels in self._ids.items():
            values = quantities[:, n]
            columns.append(
                np.where(np.isin(values, levels), levels.searchsorted(values), len(levels))
            )
        return columns

    def _learn_means(self, rows: Rows) -> list[np.ndarray]:
        """Returns the rows' own columns. Each row's come from the other inner folds, or the trees
        would learn to read its outcome in them."""
        known, inner = rows.complete, inner_folds(rows)
        commonest = np.argsort(-np.bincount(rows.action[known]), stable=True)[:ENCODED_ACTIONS]
        encoded = commonest[: 1 if len(commonest) == 2 else None]
        outcomes = [rows.reward, returns_to_go(rows)] if rows.linked.any() else [rows.reward]
        targets = np.column_stack([rows.action[:, None] == encoded, *outcomes])
        self._means: list[np.ndarray] = []
        columns = []
        for codes in self._many_valued(rows):
            size = codes.max() + 2  # The last entry serves every value that was not seen.
            self._means.append(level_means(codes[known], targets[known], size))
            columns.append(np.zeros(targets.shape))
            for fold in range(INNER_FOLDS):
                own, others = inner == fold, known & (inner != fold)
                columns[-1][own] = level_means(codes[others], targets[others], size)[codes[own]]
        return columns


def _acts_as_id(values: np.ndarray, rows: Rows) -> bool:
    """Whether neighbouring numbers differ in their actions beyond chance, as shops' numbers do."""
    known = rows.complete & ~np.isnan(values)
    levels, codes, counts = np.unique(values[known], return_inverse=True, return_counts=True)
    if not FEW_LEVELS < len(levels) <= len(codes) / 2:
        return False
    excess = []
    for action in np.argsort(-np.bincount(rows.action[known]), stable=True)[:ENCODED_ACTIONS]:
        taken = rows.action[known] == action
        steps = np.diff(np.bincount(codes, taken) / counts) ** 2
        excess.append(
            np.mean(steps / (1 / counts[1:] + 1 / counts[:-1])) / (taken.var() + 1e-9) - 1
        )
    return max(excess) > ID_Z * np.sqrt(3 / len(levels))


def _quantiles(values: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """(shares, columns), leaving out NaN."""
    places = np.outer(shares, (~np.isnan(values)).sum(axis=0) - 1).round().astype(int)
    return np.take_along_axis(np.sort(values, axis=0), places, axis=0)


def _grid(values: np.ndarray) -> np.ndarray:
    """Values to round a column to, or none if it has few. Each fit would otherwise bin it anew."""
    ordered = np.sort(values)
    if np.count_nonzero(np.diff(ordered)) < GRID_POINTS:
        return np.zeros(0)
    return np.unique(ordered[np.linspace(0, len(values) - 1, GRID_POINTS).astype(int)])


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


def level_means(codes: np.ndarray, targets: np.ndarray, size: int) -> np.ndarray:
    """(size, targets): each level's departure from the mean, shrunk by empirical Bayes."""
    counts = np.bincount(codes, minlength=size)[:, None]
    levels = np.count_nonzero(counts)
    if len(codes) <= levels:
        return np.zeros((size, targets.shape[1]))
    centred = targets - targets.mean(axis=0)
    sums = np.column_stack([np.bincount(codes, target, size) for target in centred.T])
    explained = (sums**2 / np.maximum(counts, 1)).sum(axis=0)
    within = np.maximum((centred**2).sum(axis=0) - explained, 0) / (len(codes) - levels)
    between = np.maximum((explained - levels * within) / len(codes), 1e-3 * within)
    return sums / (counts + (within + 1e-300) / (between + 1e-300) + 1e-9)
