"""Does any column still predict the action, once rows are weighted by their propensities?"""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
from scipy import sparse

from natac.episodes import ColumnNames, Rows

BINS = 10
ROWS_PER_LEVEL = 3
CHECKED_ACTIONS = 8


class Imbalance(NamedTuple):
    column: str
    size: float
    """The root mean square, over the column's bins, of the weighted rows' relative excess."""
    z: float
    """How far that is from chance, in standard errors."""


def binned_columns(rows: Rows, names: ColumnNames) -> Iterator[tuple[str, np.ndarray]]:
    """Each column as codes from 0: its deciles, and its levels if they repeat. The step is one."""
    quantities, categories = rows.covariates
    for name, codes in zip(names.categories, categories.T, strict=True):
        yield name, np.unique(codes, return_inverse=True)[1]
    steps = [("step", rows.step)] if rows.step.any() else []
    for name, values in [*zip(names.quantities, quantities.T, strict=False), *steps]:
        present = values[~np.isnan(values)]
        if len(present):
            edges = np.unique(np.quantile(present, np.arange(1, BINS + 1) / BINS, method="lower"))
            yield name, edges.searchsorted(values)
            levels, codes = np.unique(values, return_inverse=True)
            if BINS < len(levels) <= len(values) / ROWS_PER_LEVEL:  # It may be an id.
                yield name, codes


def imbalances(
    columns: Iterable[tuple[str, np.ndarray]],
    rows: Rows,
    wanted: np.ndarray,
    got: np.ndarray,
) -> list[Imbalance]:
    """Largest first. Both tables are (rows, actions): each action's weight as it should be on
    average, and as the logged action made it. Rows of different groups are independent."""
    checked = np.argsort(-wanted.sum(axis=0), stable=True)[:CHECKED_ACTIONS]
    wanted, excess = (
        rows.weight.prod(axis=1)[:, None] * x[:, checked] for x in (wanted, got - wanted)
    )
    found = [Imbalance(name, *_compare(codes, rows, wanted, excess)) for name, codes in columns]
    return sorted(found, key=lambda imbalance: -imbalance.size)


def _compare(
    codes: np.ndarray, sample: Rows, wanted: np.ndarray, excess: np.ndarray
) -> tuple[float, float]:
    """Only products of two different groups' excess count, so chance alone gives 0 on average."""
    size, counts = codes.max() + 1, sample.count.prod(axis=1)
    by_row = _summing(codes, size, counts)
    if sample.count.size:  # Each decision is a group.
        by_group, to_bin = excess, by_row
    else:
        cells, cell = np.unique(sample.group.astype(np.int64) * size + codes, return_inverse=True)
        by_group = _summing(cell, len(cells), counts) @ excess
        to_bin = _summing(cells % size, size, np.ones(len(cells)))
    rows = np.maximum(np.bincount(codes, counts), 1)[:, None]
    squares = to_bin @ by_group**2
    products = np.sum(((to_bin @ by_group) ** 2 - squares) / rows)
    variance = 2 * np.sum((squares**2 - to_bin @ by_group**4) / rows**2)
    scale = np.sum((by_row @ wanted) ** 2 / rows)
    return np.sqrt(max(products, 0) / max(scale, 1e-300)), products / np.sqrt(max(variance, 1e-12))


def _summing(codes: np.ndarray, size: int, counts: np.ndarray) -> sparse.csc_array:
    """(size, rows): adds up the rows of each code."""
    entries = counts, codes, np.arange(len(codes) + 1)
    return sparse.csc_array(entries, shape=(size, len(codes)))
