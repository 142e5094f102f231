"""Regression trees as plain arrays, summed into a few outputs."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

LEAVES = 16
"""A set of a tree's leaves is one uint16."""
ALL_LEAVES = np.uint16(2**LEAVES - 1)
BATCH_CELLS = 100_000
"""Of rows × trees, so that a batch stays in the processor's cache."""


class Lookup(NamedTuple):
    """For each stretch between a column's thresholds, the leaves that a row there can reach."""

    column: int
    thresholds: np.ndarray
    reachable: np.ndarray
    """(stretches, trees)"""


@dataclass(frozen=True)
class Forest:
    """A row goes left where its column is at most the threshold. The root is split 0, a split's
    children come after it, and the child ~n is leaf n. A split that is not used has column −1."""

    column: np.ndarray
    """(trees, splits)"""
    threshold: np.ndarray
    children: np.ndarray
    """(trees, splits, 2)"""
    value: np.ndarray
    """(trees, leaves)"""
    output: np.ndarray
    """(trees,): the output that each adds to"""

    @classmethod
    def blank(cls, trees: int = 0) -> "Forest":
        splits = trees, LEAVES - 1
        return cls(
            np.full(splits, -1, np.int16),
            np.zeros(splits),
            np.zeros((*splits, 2), np.int8),
            np.zeros((trees, LEAVES)),
            np.zeros(trees, np.int16),
        )

    @classmethod
    def join(cls, forests: Sequence["Forest"]) -> "Forest":
        parts = [forest.arrays().values() for forest in (cls.blank(), *forests)]
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    def arrays(self) -> dict[str, np.ndarray]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def __len__(self) -> int:
        return len(self.output)

    def scaled(self, factors: np.ndarray) -> "Forest":
        """By a factor for each output."""
        return replace(self, value=self.value * factors[self.output, None])

    def moved(self, outputs: int) -> "Forest":
        return replace(self, output=self.output + outputs)

    def __call__(self, matrix: np.ndarray, outputs: int) -> np.ndarray:
        """(rows, outputs). Each column rules out some leaves of every tree at once, and one leaf
        of each is left, as in Lucchese and others' QuickScorer. No tree is walked."""
        sums = np.zeros((len(matrix), outputs))
        if not len(self):
            return sums
        first_leaf, batch = LEAVES * np.arange(len(self)), max(1, BATCH_CELLS // len(self))
        runs = np.flatnonzero(np.diff(self.output, prepend=-1))
        stretches = [x.thresholds.searchsorted(matrix[:, x.column]) for x in self._lookups]
        for start in range(0, len(matrix), batch):
            part = slice(start, start + batch)
            left = np.full((len(sums[part]), len(self)), ALL_LEAVES)
            for lookup, stretch in zip(self._lookups, stretches, strict=True):
                left &= lookup.reachable.take(stretch[part], axis=0)
            values = self.value.take(first_leaf + np.bitwise_count((left & -left) - 1))
            np.add.at(sums[part].T, self.output[runs], np.add.reduceat(values, runs, axis=1).T)
        return sums

    @cached_property
    def _lookups(self) -> list[Lookup]:
        below, lookups, accumulate = self._leaves_below(), [], np.bitwise_and.accumulate
        for column in np.unique(self.column[self.column >= 0]):
            tree, split = np.nonzero(self.column == column)
            thresholds, place = np.unique(self.threshold[tree, split], return_inverse=True)
            if_under, if_over = np.full((2, len(thresholds) + 1, len(self)), ALL_LEAVES)
            np.bitwise_and.at(if_over, (place + 1, tree), ~below[tree, split, 0])
            np.bitwise_and.at(if_under, (place, tree), ~below[tree, split, 1])
            reachable = accumulate(if_over) & accumulate(if_under[::-1])[::-1]
            lookups.append(Lookup(int(column), thresholds, reachable))
        return lookups

    def _leaves_below(self) -> np.ndarray:
        """(trees, splits, 2): the set of leaves on each side."""
        below, trees = np.zeros(self.children.shape, np.uint16), np.arange(len(self))[:, None]
        for split in reversed(range(LEAVES - 1)):
            child = self.children[:, split].astype(int)
            inner = np.bitwise_or.reduce(below[trees, child.clip(0)], axis=2)
            below[:, split] = np.where(child < 0, 1 << (~child).clip(0), inner)
        return below
