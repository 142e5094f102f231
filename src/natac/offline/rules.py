"""A fitted policy cut down to a decision tree, within any limits."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple, cast

import numpy as np

from natac.episodes import Rows
from natac.offline.bins import Binned
from natac.offline.limits import NEVER, Limits, exceeded, prices
from natac.offline.preferences import SHARPNESS, open_actions, preferences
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
COIN_COST = 3
"""A rule that tosses a coin is as unwelcome as this many more rules."""
SPARE_SHARE = 0.005
"""So much of a limit may go unused for the sake of rules that toss no coin."""
CERTAINTY = 1e7
"""A leaf's logits are its values times this, so it mixes actions only where a price ties them."""


class Draft(NamedTuple):
    node: Node
    policy: LinearSoftmax
    worth: float


def as_tree(
    model: LinearSoftmax, rows: Rows, missing_codes: Sequence[int], depth: int, limits: Limits
) -> LinearSoftmax:
    """The tree that gets most of what the model prefers. The rows are in random order."""
    drafter = Drafter(model, rows, missing_codes, limits)
    if not limits:
        free = drafter.search_at(np.zeros(drafter.values.shape[1]))
        return drafter.polish(drafter.draft(free, free.search.best(depth)).policy, free.taken)
    best = max(drafter.at_several_prices(depth), key=lambda draft: draft.worth)
    for _ in range(depth - 1):
        best = max([best, *drafter.with_coins_split(best, depth)], key=lambda draft: draft.worth)
    return best.policy


class Priced(NamedTuple):
    """A search in which each action's values are less its price."""

    search: Search
    prices: np.ndarray
    taken: np.ndarray
    """(rows, actions): each action or, where it is closed, the one that stands in for it"""


class Drafter:
    def __init__(
        self, model: LinearSoftmax, rows: Rows, missing_codes: Sequence[int], limits: Limits
    ) -> None:
        columns = max(sum(x.shape[1] for x in rows.states), 1)
        self._model, self._all, self._limits = model, rows, limits
        self._few = few = rows.take(slice(min(SEARCH_ROWS, SEARCH_CELLS // columns)))
        self._mask_kinds = np.unique(rows.allowed, axis=0, return_inverse=True)[1].ravel()
        self._binned = Binned(few.states, missing_codes)
        self.values, logged = _values(model, few)
        gains = masked(self.values, few.allowed).max(axis=1) - np.vecdot(logged, self.values)
        self._leaf_cost = LEAF_COST * max(gains.mean(), LEAST_GAIN) * len(few)

    def search_at(self, charged: np.ndarray) -> Priced:
        taken = _taken(self.values - charged, self._few.allowed)
        table = np.take_along_axis(self.values - charged, taken, axis=1)
        table -= 1e-6 * (taken != np.arange(len(charged)))  # So that an open action wins a tie.
        return Priced(Search(self._binned, table, self._leaf_cost), charged, taken)

    def draft(self, priced: Priced, node: Node) -> Draft:
        tree = priced.search.as_tree(node)
        flags = tree(self._few.states)
        means = flags.T @ priced.search.values / flags.sum(axis=0)[:, None] + priced.prices
        ranks = np.argsort(np.argsort(-means, axis=1, stable=True), axis=1)
        logits = CERTAINTY * (means - means.max(axis=1, keepdims=True)) - NEVER * ranks
        head = Linear(np.zeros(means.shape[1]), logits)
        if self._limits:
            leaves = tree(self._all.states).argmax(axis=1)
            kinds = self._mask_kinds * tree.size + leaves
            _, first, counts = np.unique(kinds, return_index=True, return_counts=True)
            by_kind = masked(logits[leaves[first]], self._all.allowed[first])
            head = head._replace(bias=-_leaf_prices(by_kind, counts, self._limits))
        probabilities = softmax(head.logits(flags), self._few.allowed)
        size = tree.size + COIN_COST * (probabilities.max(axis=1).min() < 1)
        worth = np.vecdot(probabilities, self.values).sum() - self._leaf_cost * size
        return Draft(node, LinearSoftmax(tree, Heads(head, head)), worth)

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

    def _drafts(self, priced: Priced, node: Node) -> Iterator[Draft]:
        yield self.draft(priced, node)
        # Rows that the search did not see may tip a leaf over a limit that it just meets.
        margin = SPARE_SHARE / 2 * (len(self._few) < len(self._all))
        room: Limits = {}
        for code, limit in self._limits.items():
            room[code] = max(limit - margin, 0)
            node = _within_limits(priced, node, room) or node
        yield self.draft(priced, node)

    def at_several_prices(self, depth: int) -> Iterator[Draft]:
        """The rows' own prices are only a start, as a leaf's mean is less extreme than its rows."""
        charged = prices(masked(NEVER * self.values, self._few.allowed), self._limits) / NEVER
        caps = np.array([self._limits.get(code, 1.0) for code in range(len(charged))])
        step = np.maximum(charged, 0.2) / 2
        for _ in range(PRICE_ROUNDS):
            search, _, taken = priced = self.search_at(charged)
            node = search.best(depth)
            yield from self._drafts(priced, node)
            chosen = taken[search.everyone, search.actions(node, search.everyone)]
            excess = np.bincount(chosen, minlength=len(caps)) / len(chosen) - caps
            moves = np.where(abs(excess) > SPARE_SHARE, np.sign(excess), 0)
            charged, step = np.maximum(charged + step * moves, 0), step / 2
            if (charged == priced.prices).all():
                break

    def with_coins_split(self, draft: Draft, depth: int) -> Iterator[Draft]:
        """A leaf that tosses a coin may have levels to spare, to tell its better rows apart."""
        tossed = draft.policy(self._few.states, self._few.allowed).max(axis=1) < 1
        if tossed.any():
            priced = self.search_at(-draft.policy.heads.learned.bias / CERTAINTY)
            yield from self._drafts(priced, priced.search.extended(draft.node, tossed, depth))


def _values(model: LinearSoftmax, rows: Rows) -> tuple[np.ndarray, np.ndarray]:
    """The model's preferences, in typical gaps from best to worst; and the logged policy."""
    encoded = model.features(rows.states)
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


def _leaf_prices(logits: np.ndarray, counts: np.ndarray, limits: Limits) -> np.ndarray:
    """The best leaves get a limited action first. The last of them gets it by a coin, unless that
    is for so few rows that it can go without."""
    exact = prices(logits, limits, counts)
    firm = exact + NEVER * (exact > 0)
    probabilities, fullest = (counts @ softmax(logits - x) / counts.sum() for x in (firm, exact))
    unused = (fullest - probabilities)[list(limits)]
    return firm if unused.max() <= SPARE_SHARE and not exceeded(probabilities, limits) else exact


def _within_limits(priced: Priced, root: Node, limits: Limits) -> Node | None:
    """The best tree that keeps within the limits with no coin, of those one question away."""
    search, charged, taken = priced
    codes, room = np.array(list(limits)), np.array(list(limits.values())) * len(taken)

    def outcomes(node: Node, rows: np.ndarray) -> np.ndarray:
        """For each row, its value before these limits' prices, and a flag for each of them."""
        actions = search.actions(node, rows)
        chosen = taken[rows, actions]
        return np.column_stack(
            [
                search.values[rows, actions] + charged[chosen] * np.isin(chosen, codes),
                chosen[:, None] == codes,
            ]
        )

    def changes(node: Node, rows: np.ndarray, others: np.ndarray) -> Iterator[tuple[float, Node]]:
        """`others` sums the outcomes of all the rows that do not come this way."""
        if not isinstance(node, Split) or not len(rows):
            return
        if_yes, if_no = outcomes(node.yes, rows), outcomes(node.no, rows)
        sums, counts = (x[node.column] for x in search.binned.sums(rows, if_yes - if_no))
        priced = sums[:, :1] - sums[:, 1:] @ charged[codes, None]
        tables = (
            search.binned.columns[node.column].options(np.hstack([priced, -priced]), counts).tables
        )
        for yes, no, base, sign in ((node.yes, node.no, if_no, 1), (node.no, node.yes, if_yes, -1)):
            totals = others + base.sum(axis=0) + sign * (tables @ sums)
            for n in np.flatnonzero((totals[:, 1:] <= room).all(axis=1)):
                yield totals[n, 0], Split(node.column, tables[n], yes, no)
        answers = search.answers(node, rows)
        for value, side in changes(node.yes, rows[answers], others + if_no[~answers].sum(axis=0)):
            yield value, node._replace(yes=side)
        for value, side in changes(node.no, rows[~answers], others + if_yes[answers].sum(axis=0)):
            yield value, node._replace(no=side)

    found = changes(root, search.everyone, np.zeros(1 + len(codes)))
    return max(found, key=lambda pair: pair[0], default=(0, None))[1]
