"""A fitted policy cut down to a decision tree, within any limits."""

from collections.abc import Iterator, Sequence

import numpy as np

from natac.episodes import Rows
from natac.offline.bins import Binned
from natac.offline.limits import NEVER, Limits, exceeded, prices
from natac.offline.preferences import open_actions, preferences
from natac.offline.tree_search import Node, Search, Split
from natac.policies.features.base import Heads, Linear
from natac.policies.linear_softmax import LinearSoftmax
from natac.policies.sampling import masked, softmax

MAX_DEPTH = 8
SEARCH_ROWS = 30_000
SEARCH_CELLS = 1_500_000
LEAF_COST = 0.003
"""What one more rule must add, as a share of the full policy's gain."""
OUT_OF_RANGE = 3.0
"""An amount that the log does not cover counts as this many typical gaps below a row's worst."""
PRICE_ROUNDS = 4
SPARE_SHARE = 0.005
"""So much of a limit may go unused for the sake of rules that toss no coin."""
CERTAINTY = 1e7
"""A leaf's logits are its values times this, so it mixes actions only where a price ties them."""


def as_tree(
    model: LinearSoftmax, rows: Rows, missing_codes: Sequence[int], depth: int, limits: Limits
) -> LinearSoftmax:
    """The tree that gets most of what the model prefers. The rows are in random order."""
    columns = max(sum(x.shape[1] for x in rows.states), 1)
    few = rows.take(slice(min(SEARCH_ROWS, SEARCH_CELLS // columns)))
    values, logged = _values(model, few)
    binned = Binned(few.states, missing_codes)
    stake = (masked(values, few.allowed).max(axis=1) - np.vecdot(logged, values)).sum()

    def search_at(charged: np.ndarray) -> tuple[Search, np.ndarray]:
        taken = _taken(values - charged, few.allowed)
        # A closed action is worth the one that stands in for it, less a little to break the tie.
        table = np.take_along_axis(values - charged, taken, axis=1)
        table -= 1e-6 * (taken != np.arange(taken.shape[1]))
        return Search(binned, table, LEAF_COST * stake + 1e-6), taken

    def finished(search: Search, node: Node, charged: np.ndarray) -> LinearSoftmax:
        tree = search.as_tree(node)
        flags = tree(few.states)
        means = flags.T @ search.values / flags.sum(axis=0)[:, None] + charged
        ranks = np.argsort(np.argsort(-means, axis=1, stable=True), axis=1)
        logits = CERTAINTY * (means - means.max(axis=1, keepdims=True)) - NEVER * ranks
        head = Linear(np.zeros(means.shape[1]), logits)
        policy = LinearSoftmax(tree, Heads(head, head))
        return _priced(policy, rows, limits) if limits else policy

    def worth(policy: LinearSoftmax) -> float:
        """A coin in a leaf costs as much as three more rules."""
        shares = policy(few.states, few.allowed)
        size = policy.features.size + 3 * (shares.max(axis=1).min() < 1)
        return np.vecdot(shares, values).sum() - LEAF_COST * stake * size

    charged = np.zeros(values.shape[1])
    if not limits:
        search = search_at(charged)[0]
        return finished(search, search.best(depth), charged)

    # The rows' own prices are only a start, since a leaf's mean is less extreme than its rows.
    caps = np.array([limits.get(code, 1.0) for code in range(len(charged))])
    charged = prices(masked(1e3 * values, few.allowed), limits) / 1e3
    found, step = [], np.maximum(charged, 0.2) / 2
    for _ in range(PRICE_ROUNDS):
        search, taken = search_at(charged)
        node = search.best(depth)
        fitted = _within(search, node, taken, charged, limits)
        found += [finished(search, x, charged) for x in (node, fitted) if x is not None]
        chosen = taken[search.everyone, search.actions(node, search.everyone)]
        excess = np.bincount(chosen, minlength=len(caps)) / len(few) - caps
        moves = np.where(abs(excess) > SPARE_SHARE, np.sign(excess), 0)
        before, charged, step = charged, np.maximum(charged + step * moves, 0), step / 2
        if (charged == before).all():
            break
    return max(found, key=worth)


def _values(model: LinearSoftmax, rows: Rows) -> tuple[np.ndarray, np.ndarray]:
    """The model's preferences, in typical gaps from best to worst; and the logged policy."""
    encoded, is_open = model.features(rows.states), open_actions(model, rows)
    values = masked(preferences(model.heads).logits(encoded), is_open)
    values -= values.max(axis=1, keepdims=True)
    worst = values.min(axis=1, keepdims=True, where=is_open, initial=0)
    gap = -worst.mean() or 1.0
    logged = softmax(model.heads.logger.logits(encoded), is_open)
    return np.where(is_open, values / gap, worst / gap - OUT_OF_RANGE), logged


def _taken(values: np.ndarray, allowed: np.ndarray) -> np.ndarray:
    """(rows, actions): each action or, where it is closed, the open one that is best overall."""
    own = np.broadcast_to(np.arange(values.shape[1]), values.shape)
    if not allowed.shape[1]:
        return own
    means = (values * allowed).sum(axis=0) / np.maximum(allowed.sum(axis=0), 1)
    return np.where(allowed, own, np.where(allowed, means, -np.inf).argmax(axis=1)[:, None])


def _priced(policy: LinearSoftmax, rows: Rows, limits: Limits) -> LinearSoftmax:
    """The best leaves get a limited action first, and the last of them may get it by chance."""
    head = policy.heads.learned
    logits = masked(head.logits(policy.features(rows.states)), rows.allowed)
    charged = prices(logits, limits)
    firm = charged + NEVER / 2 * (charged > 0)
    shares = softmax(logits - firm).mean(axis=0)
    unused = (softmax(logits - charged).mean(axis=0) - shares)[list(limits)]
    if unused.max() <= SPARE_SHARE and not exceeded(shares, limits):
        charged = firm
    head = head._replace(bias=-charged)
    return policy._replace(heads=Heads(head, head))


def _within(
    search: Search, root: Node, taken: np.ndarray, charged: np.ndarray, limits: Limits
) -> Node | None:
    """The best tree that keeps within the limits with no coin, of those one question away."""
    codes, room = np.array(list(limits)), np.array(list(limits.values())) * len(taken)

    def outcomes(node: Node, rows: np.ndarray) -> np.ndarray:
        """For each row, its value before any price, and a flag for each limited action."""
        actions = search.actions(node, rows)
        chosen = taken[rows, actions]
        return np.column_stack(
            [search.values[rows, actions] + charged[chosen], chosen[:, None] == codes]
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
