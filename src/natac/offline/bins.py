"""A table's columns in bins, and the questions that a readable tree may ask of them."""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse

from natac.episodes import States
from natac.policies.tables.features.tree import Question

BINS = 128
REST = BINS - 1
"""The bin of empty cells, and of labels too rare to have their own."""
EDGES = np.arange(BINS)


class Options(NamedTuple):
    """Questions about one column."""

    tables: np.ndarray
    """(questions, bins): True where the answer is yes"""
    clutter: np.ndarray
    """How hard each is to read, in about the digits that it takes."""


class QuantityBins:
    def __init__(self, cells: np.ndarray) -> None:
        present = np.sort(cells[~np.isnan(cells)])
        self._gappy = len(present) < len(cells)
        self._median = present[len(present) // 2] if len(present) else 0.0
        edges = np.unique(present)
        if len(edges) > REST:
            edges = np.unique(present[np.linspace(0, len(present) - 1, REST).astype(int)])
        self._cuts, digits = roundest(edges[:-1], edges[1:])
        self._clutter = digits - digits.min(initial=np.inf)
        self.codes = np.where(np.isnan(cells), REST, self._cuts.searchsorted(cells, "right"))

    @cached_property
    def _options(self) -> Options:
        tables = np.arange(len(self._cuts))[:, None] >= EDGES
        if not self._gappy:
            return Options(tables, self._clutter)
        tables = np.vstack([tables, tables | (EDGES == REST), EDGES < REST])
        return Options(tables, np.concatenate([self._clutter, self._clutter, [0]]))

    def options(self, sums: np.ndarray, counts: np.ndarray) -> Options:
        return self._options

    def question(self, column: int, table: np.ndarray, counts: np.ndarray) -> tuple[Question, bool]:
        """The table as a question, and whether that has its answers the other way round."""
        below = float(np.append(self._cuts, np.inf)[min(table[:REST].sum() - 1, len(self._cuts))])
        return Question(
            column, below, bool(table[REST] if self._gappy else self._median < below)
        ), False


class CategoryBins:
    def __init__(self, cells: np.ndarray, missing_code: int) -> None:
        levels, codes, counts = np.unique(cells, return_inverse=True, return_counts=True)
        order = np.argsort(-counts, stable=True)
        order = order[levels[order] != missing_code][:REST]
        bins = np.full(len(levels), REST)
        bins[order] = np.arange(len(order))
        self._levels, self.codes = levels[order], bins[codes]

    def options(self, sums: np.ndarray, counts: np.ndarray) -> Options:
        """Each label alone, and each cut of the labels as ranked along the line that their mean
        values spread over most. With two actions, the best of all sets is among those cuts."""
        used = np.flatnonzero(counts)
        means = sums[used] / counts[used, None] - sums.sum(axis=0) / counts.sum()
        means -= means.mean(axis=1, keepdims=True)
        line = np.linalg.svd(means * np.sqrt(counts[used, None]), full_matrices=False)[2][0]
        ranks = np.full(BINS, BINS)
        ranks[used[np.argsort(means @ line, stable=True)]] = np.arange(len(used))
        tables = np.vstack([ranks < np.arange(2, len(used) - 1)[:, None], used[:, None] == EDGES])
        sizes = tables.sum(axis=1)
        return Options(tables, np.log2(np.minimum(sizes, len(used) - sizes).clip(1)))

    def question(self, column: int, table: np.ndarray, counts: np.ndarray) -> tuple[Question, bool]:
        """It names the side without the empty cells, or else the shorter, or else the smaller."""
        sides = [np.flatnonzero(side & (counts > 0)) for side in (table, ~table)]
        yes, no = ((REST in side, len(side), counts[side].sum()) for side in sides)
        codes = np.sort(self._levels[sides[bool(no < yes)]])
        return Question(column, codes=tuple(codes.tolist())), bool(no < yes)


class Binned:
    def __init__(self, states: States, missing_codes: Sequence[int]) -> None:
        self.columns: list[QuantityBins | CategoryBins] = [
            *map(QuantityBins, states.quantities.T),
            *map(CategoryBins, states.categories.T, missing_codes),
        ]
        (self.rows, self.quantities), width = states.quantities.shape, len(self.columns)
        places = np.array([n * BINS + x.codes for n, x in enumerate(self.columns)], np.int32)
        entries = np.ones(places.size), places.T.ravel(), np.arange(self.rows + 1) * width
        self._flags = sparse.csr_array(entries, shape=(self.rows, width * BINS))

    def sums(self, rows: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """These rows' values summed as (columns, bins, values), and counted as (columns, bins)."""
        counted = np.column_stack([values, np.ones(len(rows))])
        sums = (self._flags[rows].T @ counted).reshape(len(self.columns), BINS, counted.shape[1])
        return sums[..., :-1], sums[..., -1]


def roundest(above: np.ndarray, up_to: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The roundest number in each interval (above, up_to], and the decimal places that it takes.
    A last digit of 5 counts as half a place."""
    numbers, places = up_to.astype(float), np.full(len(up_to), np.inf)
    coarsest = -int(np.ceil(np.log10(abs(np.append(above, up_to)).max(initial=1e-200)))) - 1
    for digits in range(coarsest, coarsest + 18):
        for parts in (1, 2):
            scale = parts * 10.0**digits
            # Rounded as text, since 3 × 0.1 is not the 0.3 that a table holds.
            open_ = np.flatnonzero(np.isinf(places))
            steps = np.floor(up_to[open_] * scale * (1 + 1e-15 * np.sign(up_to[open_]))) / scale
            tried = np.array([float(f"{step:.15g}") for step in steps])
            fits = (above[open_] < tried) & (tried <= up_to[open_])
            numbers[open_[fits]], places[open_[fits]] = tried[fits], digits + (parts - 1) / 2
        if np.isfinite(places).all():
            break
    return numbers + 0.0, np.minimum(places, coarsest + 18)
