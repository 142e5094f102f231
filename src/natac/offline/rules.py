"""A fitted policy cut down to a decision tree, within any limits and budgets."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, cast

import numpy as np

from natac.episodes import Rows
from natac.offline.bins import Binned
from natac.offline.limits import Budget, Limits, as_bounds
from natac.offline.preferences import SHARPNESS, open_actions, preferences
from natac.offline.prices import NEVER, TOLERANCE, Bound, charges, excess, prices
from natac.offline.thresholds import doubly_robust, polished
from natac.offline.tree_search import Node, Search, Split
from natac.policies.sampling import masked, softmax
from natac.policies.tables.features.base import Heads, Linear
from natac.policies.tables.features.tree import Tree
from natac.policies.tables.linear_softmax import LinearSoftmax

MAX_DEPTH = 8
SEARCH_ROWS = 30_000
SEARCH_CELLS = 1_500_000
LEAF_COST = 0.003
"""What one more rule must add, as a share of the full policy's gain. Like the constants below, it
was set by reading the trees of examples/calls_on_a_budget.py and the tests, not by a benchmark."""
LEAST_GAIN = 0.1
"""In typical gaps. A policy that has hardly left π_b has only noise to split on."""
OUT_OF_RANGE = 3.0
"""An amount that the log does not cover counts as this many typical gaps below a row's worst."""
PRICE_ROUNDS = 4
COIN_COST, COIN_COST_UNDER_BUDGETS = 3, 15
"""A rule that tosses a coin is as unwelcome as this many more rules. A budget is only estimated, so
filling it to the brim is worth less."""
SPARE_SHARE = 0.005
"""So much of a limit may go unused for the sake of rules that toss no coin."""
CERTAINTY = 1e7
"""A leaf's logits are its values times this, so it mixes actions only where a price ties them."""


class Draft(NamedTuple):
    node: Node
    policy: LinearSoftmax
    prices: np.ndarray
    worth: tuple[float, float]
    """Less any excess over the bounds, and then the value less the cost of the rules."""


def as_tree(
    model: LinearSoftmax,
    rows: Rows,
    missing_codes: Sequence[int],
    depth: int,
    limits: Limits,
    budgets: Sequence[Budget] = (),
) -> LinearSoftmax:
    """The tree that gets most of what the model prefers. The rows are in random order."""
    drafter = Drafter(model, rows, missing_codes, limits, budgets)
    if not (limits or budgets):
        free = drafter.search_at(np.zeros(0))
        return drafter.polish(
            next(drafter.drafts(free, free.search.best(depth))).policy, free.taken
        )
    best = max(drafter.at_several_prices(depth), key=lambda draft: draft.worth)
    for _ in range(depth - 1):
        best = max([best, *drafter.with_coins_split(best, depth)], key=lambda draft: draft.worth)
    return best.policy


class Priced(NamedTuple):
    """A search in which each action's values are less the prices of what it uses."""

    search: Search
    prices: np.ndarray
    taken: np.ndarray
    """(rows, actions): each action or, where it is closed, the one that stands in for it"""


class Drafter:
    def __init__(
        self,
        model: LinearSoftmax,
        rows: Rows,
        missing_codes: Sequence[int],
        limits: Limits,
        budgets: Sequence[Budget],
    ) -> None:
        columns = max(sum(x.shape[1] for x in rows.states), 1)
        self._model, self._all, self._has_budgets = model, rows, bool(budgets)
        self._few = few = rows.take(slice(min(SEARCH_ROWS, SEARCH_CELLS // columns)))
        self._mask_kinds = np.unique(rows.allowed, axis=0, return_inverse=True)[1].ravel()
        self._binned, encoded = Binned(few.states, missing_codes), model.features(few.states)
        self._bounds = as_bounds(model.heads, encoded, few.allowed, limits, budgets)[0]
        self.values, logged = _values(model, encoded, few)
        gains = masked(self.values, few.allowed).max(axis=1) - np.vecdot(logged, self.values)
        self._leaf_cost = LEAF_COST * max(gains.mean(), LEAST_GAIN) * len(few)

    def search_at(self, charged: np.ndarray) -> Priced:
        values = self.values - charges(self._bounds, charged)
        taken = _taken(values, self._few.allowed)
        table = np.take_along_axis(values, taken, axis=1)
        table -= 1e-6 * (taken != np.arange(table.shape[1]))  # So that an open action wins a tie.
        return Priced(Search(self._binned, table, self._leaf_cost), charged, taken)

    def drafts(self, priced: Priced, node: Node) -> Iterator[Draft]:
        """The tree's questions, with the actions that the bounds leave its leaves."""
        tree = priced.search.as_tree(node)
        flags = tree(self._few.states)
        averaging = (flags / flags.sum(axis=0)).T
        by_leaf = [
            x._replace(usage=averaging @ x.usage) if x.usage.ndim > 1 else x for x in self._bounds
        ]
        means = averaging @ priced.search.values + charges(by_leaf, priced.prices)
        ranks = np.argsort(np.argsort(-means, axis=1, stable=True), axis=1)
        logits = CERTAINTY * (means - means.max(axis=1, keepdims=True)) - NEVER * ranks
        for charged, over in self._leaf_prices(tree, logits, by_leaf):
            head = Linear(np.zeros(means.shape[1]), logits - charges(by_leaf, charged))
            probabilities = softmax(head.logits(flags), self._few.allowed)
            coin = COIN_COST_UNDER_BUDGETS if self._has_budgets else COIN_COST
            size = tree.size + coin * (probabilities.max(axis=1).min() < 1)
            worth = np.vecdot(probabilities, self.values).sum() - self._leaf_cost * size
            policy = LinearSoftmax(tree, Heads(head, head))
            yield Draft(node, policy, charged / CERTAINTY, (-over, worth))

    def _leaf_prices(
        self, tree: Tree, logits: np.ndarray, by_leaf: list[Bound]
    ) -> Iterator[tuple[np.ndarray, float]]:
        """With the excess that they leave. The best leaves get a scarce thing first. The last of
        them gets it by a coin, or goes without."""
        if not by_leaf:
            yield np.zeros(0), 0.0
            return
        leaves = tree(self._all.states).argmax(axis=1)
        kinds = self._mask_kinds * tree.size + leaves
        _, first, counts = np.unique(kinds, return_index=True, return_counts=True)
        table = masked(logits[leaves[first]], self._all.allowed[first])
        bounds = [
            x._replace(usage=x.usage[leaves[first]]) if x.usage.ndim > 1 else x for x in by_leaf
        ]
        exact = prices(table, bounds, counts)
        firm = exact + NEVER * (exact > 0)
        fullest, without = (
            excess(softmax(table - charges(bounds, x)), bounds, counts / counts.sum())
            for x in (exact, firm)
        )
        is_nearly_full = (fullest - without).max() <= SPARE_SHARE and not _notable(without)
        if is_nearly_full or self._has_budgets:
            yield firm, _notable(without)
        if not is_nearly_full:
            yield exact, _notable(fullest)

    def polish(self, policy: LinearSoftmax, taken: np.ndarray) -> LinearSoftmax:
        """Only where each row stands alone, and so its own reward bears on its threshold."""
        tree, rows, heads = cast(Tree, policy.features), self._few, self._model.heads
        has_thresholds = not all(question.codes for question in tree.questions)
        if not (has_thresholds and rows.terminal.all() and heads.critic) or heads.reach:
            return policy
        encoded = self._model.features(rows.states)
        q = heads.critic.logits(encoded)
        logged = softmax(heads.behaviour.logits(encoded), rows.allowed)
        scores = np.take_along_axis(doubly_robust(rows, q, logged), taken, axis=1)
        actions = policy.heads.learned.weights.argmax(axis=1)
        return policy._replace(features=polished(tree, actions, rows.states, scores))

    def _fitted(self, priced: Priced, node: Node) -> Iterator[Draft]:
        """The drafts of this tree, and of one whose thresholds have moved to fit the bounds."""
        yield from self.drafts(priced, node)
        # Rows that the search did not see may tip a leaf over a limit that it just meets.
        margin = SPARE_SHARE / 2 * (len(self._few) < len(self._all))
        room = [x._replace(cap=x.cap - margin * (x.cap > margin)) for x in self._bounds]
        for count in range(1, len(room) + 1):
            node = _within(priced, node, room[:count]) or node
        yield from self.drafts(priced, node)

    def at_several_prices(self, depth: int) -> Iterator[Draft]:
        """The rows' own prices are only a start, as a leaf's mean is less extreme than its rows."""
        charged = prices(masked(NEVER * self.values, self._few.allowed), self._bounds) / NEVER
        step, alike = np.maximum(charged, 0.2) / 2, np.full(len(self._few), 1 / len(self._few))
        for _ in range(PRICE_ROUNDS):
            search, _, taken = priced = self.search_at(charged)
            node = search.best(depth)
            yield from self._fitted(priced, node)
            chosen = taken[search.everyone, search.actions(node, search.everyone)]
            over = excess(np.eye(taken.shape[1])[chosen], self._bounds, alike)
            moves = np.where(abs(over) > SPARE_SHARE, np.sign(over), 0)
            charged, step = np.maximum(charged + step * moves, 0), step / 2
            if (charged == priced.prices).all():
                break

    def with_coins_split(self, draft: Draft, depth: int) -> Iterator[Draft]:
        """A leaf that tosses a coin may have levels to spare, to tell its better rows apart."""
        tossed = draft.policy(self._few.states, self._few.allowed).max(axis=1) < 1
        if tossed.any():
            priced = self.search_at(draft.prices)
            yield from self._fitted(priced, priced.search.extended(draft.node, tossed, depth))


def _notable(over: np.ndarray) -> float:
    return float(over[over > 10 * TOLERANCE].sum())


def _values(model: LinearSoftmax, encoded: Any, rows: Rows) -> tuple[np.ndarray, np.ndarray]:
    """The model's preferences, in typical gaps from best to worst; and the logged policy."""
    is_open = open_actions(model.heads, encoded, rows.allowed)
    values = masked(preferences(model.heads).logits(encoded), is_open)
    values -= values.max(axis=1, keepdims=True)
    worst = values.min(axis=1, keepdims=True, where=is_open, initial=0)
    gap = max(-worst.mean(), SHARPNESS)
    logged = softmax(model.heads.behaviour.logits(encoded), is_open)
    return np.where(is_open, values / gap, worst / gap - OUT_OF_RANGE), logged


def _taken(values: np.ndarray, allowed: np.ndarray) -> np.ndarray:
    """(rows, actions): each action or, where it is closed, the open one that is best overall."""
    own = np.broadcast_to(np.arange(values.shape[1]), values.shape)
    if not allowed.shape[1]:
        return own
    means = (values * allowed).sum(axis=0) / np.maximum(allowed.sum(axis=0), 1)
    return np.where(allowed, own, np.where(allowed, means, -np.inf).argmax(axis=1)[:, None])


def _within(priced: Priced, root: Node, bounds: Sequence[Bound]) -> Node | None:
    """The best tree within these first bounds with no coin, of those one question away."""
    search, taken, charged = priced.search, priced.taken, priced.prices[: len(bounds)]
    room = np.array([bound.cap for bound in bounds]) * len(taken)
    tables = [np.broadcast_to(bound.usage, taken.shape) for bound in bounds]

    def outcomes(node: Node, rows: np.ndarray) -> np.ndarray:
        """For each row, its value before these bounds' prices, and what it uses of each."""
        actions = search.actions(node, rows)
        used = np.column_stack([table[rows, taken[rows, actions]] for table in tables])
        return np.column_stack([search.values[rows, actions] + used @ charged, used])

    def changes(node: Node, rows: np.ndarray, others: np.ndarray) -> Iterator[tuple[float, Node]]:
        """`others` sums the outcomes of all the rows that do not come this way."""
        if not isinstance(node, Split) or not len(rows):
            return
        if_yes, if_no = outcomes(node.yes, rows), outcomes(node.no, rows)
        sums, counts = (x[node.column] for x in search.binned.sums(rows, if_yes - if_no))
        priced = sums[:, :1] - sums[:, 1:] @ charged[:, None]
        questions = (
            search.binned.columns[node.column].options(np.hstack([priced, -priced]), counts).tables
        )
        for yes, no, base, sign in ((node.yes, node.no, if_no, 1), (node.no, node.yes, if_yes, -1)):
            totals = others + base.sum(axis=0) + sign * (questions @ sums)
            for n in np.flatnonzero((totals[:, 1:] <= room).all(axis=1)):
                yield totals[n, 0], Split(node.column, questions[n], yes, no)
        answers = search.answers(node, rows)
        for value, side in changes(node.yes, rows[answers], others + if_no[~answers].sum(axis=0)):
            yield value, node._replace(yes=side)
        for value, side in changes(node.no, rows[~answers], others + if_yes[answers].sum(axis=0)):
            yield value, node._replace(no=side)

    found = changes(root, search.everyone, np.zeros(1 + len(bounds)))
    return max(found, key=lambda pair: pair[0], default=(0, None))[1]
