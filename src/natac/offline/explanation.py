"""A small tree that does much as a policy does."""

from collections.abc import Sequence

import numpy as np

from natac.episodes import States
from natac.offline.bins import Binned
from natac.offline.tree_search import Search
from natac.policies.tables.features.tree import Tree

DEPTH = 3
SEARCH_ROWS = 10_000
SEARCH_CELLS = 500_000
LEAF_COST = 0.01
"""The share of the rows that one more leaf must get right."""
NOTABLE_SHARE = 0.02
EMPHASIS = 3.0
"""With this weight, an action gets a leaf if it takes a quarter of that leaf's rows."""
EXPLAINED_ACTIONS = 30


def explaining_tree(
    states: States,
    probabilities: np.ndarray,
    missing_codes: Sequence[int],
    amounts: np.ndarray | None,
) -> Tree:
    """For a policy that has these probabilities in these states, which are in random order."""
    rows = slice(min(SEARCH_ROWS, SEARCH_CELLS // max(sum(x.shape[1] for x in states), 1)))
    binned, probabilities = Binned(states.take(rows), missing_codes), probabilities[rows]
    if amounts is not None:
        values = -abs(amounts - (probabilities @ amounts)[:, None])
        # A policy that hardly varies its amount should not have its wobbles explained.
        stake = max(-values.mean(axis=0).max(), np.ptp(amounts) / len(amounts))
        search = Search(binned, values, 2 * LEAF_COST * stake * len(probabilities))
        return search.as_tree(search.best(DEPTH))

    probabilities = probabilities[
        :, np.argsort(-probabilities.sum(axis=0), stable=True)[:EXPLAINED_ACTIONS]
    ]
    search = Search(binned, probabilities, LEAF_COST * len(probabilities))
    node = search.best(DEPTH)
    # Readers ask who gets the rarer actions, even where no simple group mostly gets one.
    named = np.isin(range(probabilities.shape[1]), search.actions(node, search.everyone))
    overlooked = ~named & (probabilities.mean(axis=0) > NOTABLE_SHARE)
    if overlooked.any() and named.sum() <= 2:
        search = search._replace(values=probabilities * np.where(overlooked, EMPHASIS, 1))
        node = search.best(DEPTH)
    return search.as_tree(node)
