"""The small tree whose leaves' actions add up to the most value.

Each question is chosen together with the two below it, exactly, among a few hundred candidates.
Then each is chosen again among all the bins, with the trees below it held fixed, as in
Carreira-Perpiñán and Tavallali's alternating optimisation.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from natac.offline.bins import BINS, Binned
from natac.policies.tables.features.tree import Question, Tree

LOOKAHEAD_ROWS = 4000
LOOKAHEAD_ACTIONS = 12
QUESTIONS_BY_COLUMN = [15] * 8 + [3] * 52
"""How many candidates each column gets, from the one that tells the most by itself."""
PASSES = 2
DIGIT_COST = 0.25
"""Of a leaf's cost: what one more digit in a threshold must earn."""


class Split(NamedTuple):
    column: int
    table: np.ndarray
    """The answer for each bin."""
    yes: "Node"
    no: "Node"


Node = Split | int
"""A leaf is its action."""


def count_leaves(node: Node) -> int:
    return count_leaves(node.yes) + count_leaves(node.no) if isinstance(node, Split) else 1


class Search(NamedTuple):
    binned: Binned
    values: np.ndarray
    """(rows, actions), with the rows in random order"""
    leaf_cost: float
    """What one more leaf must add to the sum of the values."""

    @property
    def everyone(self) -> np.ndarray:
        return np.arange(len(self.values))

    def best(self, depth: int) -> Node:
        node = self._grow(self.everyone, depth)
        for _ in range(PASSES):
            node = self._refine(node, self.everyone)
        return self._prune(node, self.everyone)

    def extended(self, root: Node, chosen: np.ndarray, depth: int) -> Node:
        """With one more question in each leaf that has `chosen` rows, if the depth allows."""

        def extend(node: Node, rows: np.ndarray, depth: int) -> Node:
            if not isinstance(node, Split):
                return self._grow(rows, min(depth, 1)) if chosen[rows].any() else node
            yes = self.answers(node, rows)
            sides = extend(node.yes, rows[yes], depth - 1), extend(node.no, rows[~yes], depth - 1)
            return Split(node.column, node.table, *sides)

        return extend(root, self.everyone, depth)

    def actions(self, node: Node, rows: np.ndarray) -> np.ndarray:
        if not isinstance(node, Split):
            return np.full(len(rows), node)
        yes, chosen = self.answers(node, rows), np.empty(len(rows), int)
        chosen[yes], chosen[~yes] = (
            self.actions(node.yes, rows[yes]),
            self.actions(node.no, rows[~yes]),
        )
        return chosen

    def answers(self, split: Split, rows: np.ndarray) -> np.ndarray:
        return split.table[self.binned.columns[split.column].codes[rows]]

    def as_tree(self, node: Node) -> Tree:
        questions: list[Question] = []

        def paths(node: Node, rows: np.ndarray) -> Iterator[dict[int, int]]:
            if not isinstance(node, Split):
                yield {}
                return
            bins = self.binned.columns[node.column]
            place = len(questions)
            yes = self.answers(node, rows)
            counts = np.bincount(bins.codes[rows], minlength=BINS)
            if yes.all() or not yes.any():
                yield from paths(node.yes if yes.any() else node.no, rows)
                return
            question, turned = bins.question(node.column, node.table, counts)
            questions.append(question)
            sides = [(node.yes, rows[yes]), (node.no, rows[~yes])][:: -1 if turned else 1]
            for answer, side in zip((1, -1), sides, strict=True):
                yield from (path | {place: answer} for path in paths(*side))

        found = list(paths(node, self.everyone))
        table = [[path.get(place, 0) for place in range(len(questions))] for path in found]
        return Tree(questions, np.array(table, np.int8), self.binned.quantities)

    def _leaf(self, rows: np.ndarray) -> int:
        return int(self.values[rows].sum(axis=0).argmax())

    def _earned(self, node: Node, rows: np.ndarray) -> np.ndarray:
        return self.values[rows, self.actions(node, rows)]

    def _grow(self, rows: np.ndarray, depth: int) -> Node:
        leaf = self._leaf(rows)
        at_stake = self.values[rows].max(axis=1).sum() - self._earned(leaf, rows).sum()
        if depth == 0 or at_stake <= self.leaf_cost:
            return leaf
        split = self._stump(rows, self.values[rows]) if depth == 1 else self._look_ahead(rows)
        if split is None:
            return leaf
        yes = self.answers(split, rows)
        return split._replace(
            yes=self._grow(rows[yes], depth - 1), no=self._grow(rows[~yes], depth - 1)
        )

    def _stump(self, rows: np.ndarray, values: np.ndarray) -> Split | None:
        """The best single question, whose leaves are columns of these rows' `values`."""
        best, found = -np.inf, None
        for column, (sums, counts) in enumerate(zip(*self.binned.sums(rows, values), strict=True)):
            tables, clutter = self.binned.columns[column].options(sums, counts)
            yes, sizes = tables @ sums, tables @ counts
            no = sums.sum(axis=0) - yes
            scores = yes.max(axis=1) + no.max(axis=1) - DIGIT_COST * self.leaf_cost * clutter
            scores[(sizes == 0) | (sizes == len(rows))] = -np.inf
            if scores.max(initial=-np.inf) > best:
                best, n = scores.max(), scores.argmax()
                found = Split(column, tables[n], int(yes[n].argmax()), int(no[n].argmax()))
        return found

    def _candidates(self, rows: np.ndarray, values: np.ndarray) -> Iterator[Split]:
        """From each column, questions that cut the rows at evenly spread quantiles."""
        sums, counts = self.binned.sums(rows, values - values.mean(axis=0))
        by_chance = np.count_nonzero(counts, axis=1) * values.var(axis=0).sum()
        told = ((sums**2).sum(axis=2) / np.maximum(counts, 1)).sum(axis=1) - by_chance
        for column, most in zip(np.argsort(-told, stable=True), QUESTIONS_BY_COLUMN, strict=False):
            tables = self.binned.columns[column].options(sums[column], counts[column]).tables
            sizes = tables @ counts[column]
            order = np.argsort(sizes, stable=True)
            order = order[(sizes[order] > 0) & (sizes[order] < len(rows))]
            if len(order) > most:
                order = order[np.linspace(0, len(order), most + 2)[1:-1].astype(int)]
            yield from (Split(int(column), tables[n], 0, 0) for n in order)

    def _look_ahead(self, rows: np.ndarray) -> Split | None:
        """The root of the best tree of two levels."""
        values = self.values[rows] - self.values[rows].mean(axis=1, keepdims=True)
        wins = np.bincount(values.argmax(axis=1), minlength=values.shape[1])
        values = values[:, np.argsort(-wins, stable=True)[:LOOKAHEAD_ACTIONS]]
        candidates = list(self._candidates(rows, values))
        if not candidates:
            return None
        rows, values = rows[:LOOKAHEAD_ROWS], values[:LOOKAHEAD_ROWS]
        values = (values / (abs(values).max() or 1)).astype(np.float32)
        flags = np.array([self.answers(split, rows) for split in candidates], np.float32)
        # Sums of each action's values, as (actions, upper question, lower question).
        both = np.array([(flags * column) @ flags.T for column in values.T])
        upper = (flags @ values).T[:, :, None]
        lower, total = upper.swapaxes(1, 2), values.sum(axis=0)[:, None, None]
        below_yes = both.max(axis=0) + (upper - both).max(axis=0)
        below_no = (lower - both).max(axis=0) + (total - upper - lower + both).max(axis=0)
        # Of equal trees, the one whose root does most by itself tends to need the fewest leaves.
        alone = (upper.max(axis=0) + (total - upper).max(axis=0))[:, 0]
        return candidates[np.argmax(below_yes.max(axis=1) + below_no.max(axis=1) + 0.01 * alone)]

    def _refine(self, node: Node, rows: np.ndarray) -> Node:
        if not len(rows):
            return node
        if not isinstance(node, Split):
            return self._leaf(rows)
        if count_leaves(node) == 2:
            return self._grow(rows, 1)
        sides = node.yes, node.no
        split = self._stump(rows, np.column_stack([self._earned(side, rows) for side in sides]))
        if split:
            node = split._replace(yes=sides[split.yes == 1], no=sides[split.no == 1])
        yes = self.answers(node, rows)
        return node._replace(
            yes=self._refine(node.yes, rows[yes]), no=self._refine(node.no, rows[~yes])
        )

    def _prune(self, node: Node, rows: np.ndarray) -> Node:
        """A split that does not earn its leaves gives way to a leaf, or to one of its sides."""
        if not isinstance(node, Split):
            return node
        yes = self.answers(node, rows)
        node = node._replace(
            yes=self._prune(node.yes, rows[yes]), no=self._prune(node.no, rows[~yes])
        )
        return max(
            (self._leaf(rows), node.yes, node.no, node),
            key=lambda x: self._earned(x, rows).sum() - self.leaf_cost * count_leaves(x),
        )
