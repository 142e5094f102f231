"""Placing a tree's thresholds more finely than the search's bins, or the critic's, can."""

from dataclasses import replace

import numpy as np

from natac.episodes import Rows, States
from natac.offline.bins import BINS, roundest
from natac.policies.tables.features.tree import Question, Tree

SMALLEST_PROPENSITY = 0.02
CAUTION = 0.4
"""What a move must gain, in its standard errors; and a digit, in those of all the rows nearby.
Set on the tuning tasks of benchmarks/fit/decisions.py."""


def doubly_robust(rows: Rows, q: np.ndarray, logged: np.ndarray) -> np.ndarray:
    """(rows, actions) for one-step rows: Q, corrected by each row's own reward. Noisier than Q,
    but it does not blur a sharp edge."""
    from natac.models import boosting  # LightGBM takes a while to load.

    taken, cells = (np.arange(len(rows)), rows.action), np.nan_to_num(np.hstack(rows.states))
    q = q - np.vecdot(logged, q)[:, None]
    rest = rows.reward - q[taken]
    rest -= rest.mean()
    binned = boosting.Binned.of(cells, np.arange(cells.shape[1]))
    shared = boosting.boost(binned, rest, np.ones(len(rows)), taken[0] % 5 == 0, boosting.QUICK, 0)
    propensity = rows.propensity[:, 0] if rows.propensity.size else logged[taken]
    q[taken] += (rest - shared(cells, 1)[:, 0]) / propensity.clip(SMALLEST_PROPENSITY)
    return q


def polished(tree: Tree, actions: np.ndarray, states: States, scores: np.ndarray) -> Tree:
    """Each threshold may move to a better gap between rows, within two bins of where it is.
    `actions` are the leaves'."""
    rows = np.arange(len(scores))

    def moved(place: int, below: float) -> Tree:
        questions: list[Question] = list(tree.questions)
        questions[place] = questions[place]._replace(below=below)
        return replace(tree, questions=questions)

    for place, question in enumerate(tree.questions):
        if question.codes or np.isinf(question.below):
            continue
        cells = states.quantities[:, question.column]
        yes, no = (actions[moved(place, x)(states).argmax(axis=1)] for x in (np.inf, -np.inf))
        ordered, reach = np.sort(cells[~np.isnan(cells)]), 1 + 2 * len(cells) // BINS
        middle = int(ordered.searchsorted(question.below))
        window = ordered[max(middle - reach, 0) : middle + reach]
        near = (yes != no) & (window[0] <= cells) & (cells <= window[-1])
        levels, codes = np.unique(cells[near], return_inverse=True)
        here = levels.searchsorted(question.below) - 1
        if not 0 <= here < len(levels) - 1:
            continue
        stakes = (scores[rows, yes] - scores[rows, no])[near]
        earned, squares = (np.bincount(codes, x).cumsum()[:-1] for x in (stakes, stakes**2))
        cuts, digits = roundest(levels[:-1], levels[1:])
        standard_error = np.sqrt(abs(squares - squares[here])) + digits * np.sqrt(squares[-1])
        tree = moved(place, float(cuts[np.argmax(earned - CAUTION * standard_error)]))
    return tree
