"""How much of a log's motion is chance, which decides between trees and networks.

Where a state and an action mostly settle the next state, an action's effect carries far, and the
critic must follow it there. Where they don't, noise is the larger error, and trees bear it better.
"""

import numpy as np

from natac.episodes import Chunk, Log
from natac.models.stack import Examples, inner_folds, regress
from natac.policies.tables.features import Radial

ROWS, FEWEST_ROWS = 8000, 200


def is_mostly_chance(log: Log, sample: Chunk, features: Radial) -> bool:
    """By the held-out share of each column's change that regressions leave, on average. It does not
    look at rewards, so all folds may share it."""
    own = np.flatnonzero(sample.rows.linked)[:ROWS]
    rows, states = sample.rows.take(own), features(sample.rows.states.take(own))
    changes = features(sample.following.states.take(own)) - states
    if len(own) < FEWEST_ROWS or not (is_moving := changes.std(axis=0) > 0).any():
        return True
    changes = changes[:, is_moving] / changes[:, is_moving].std(axis=0)
    actions = rows.amount if rows.amount.size else rows.action[:, None] == range(log.actions)
    examples = Examples.of(np.hstack([states, actions]), inner_folds(rows.group))
    held_out = changes[examples.held_out]
    residuals = held_out - examples.held_out_answers(regress(examples, changes))
    return bool(np.minimum(residuals.var(axis=0) / (held_out.var(axis=0) + 1e-9), 1).mean() > 0.5)
