"""Whether a log's propensities can be the ones that its actions were drawn with."""

import numpy as np

from natac.episodes import MAX_GROUPS, NO_ACTION, Log
from natac.errors import warn
from natac.logs.labels import Labels


def disagreement(log: Log, actions: Labels) -> str | None:
    """With true propensities, 1/p over one action's rows sums to the rows where it was open."""
    totals, offered = np.zeros((2, MAX_GROUPS, log.actions))
    certain = False
    for shard in log.shards:
        if not shard.propensity.shape[1]:
            return None
        rows = shard.take(shard.action != NO_ACTION)
        # Capped, or one very rare row would hide everything else in its variance.
        inverse = np.minimum(1 / rows.propensity[:, 0], 20 * log.actions)
        np.add.at(totals, (rows.group, rows.action), inverse)
        np.add.at(offered, rows.group, rows.allowed if rows.allowed.shape[1] else 1)
        certain |= bool((inverse < 1.02).any())
    # By group, since a whole unit may have been drawn at once.
    ratio = totals.sum(axis=0) / np.maximum(offered.sum(axis=0), 1)
    error = np.linalg.norm(totals - ratio * offered, axis=0) / np.maximum(offered.sum(axis=0), 1)
    # A shortfall is also what an action that is ruled out in some states gives.
    short = (ratio < 0.9 - 4 * error) & (log.actions == 2 and not certain)
    for action in np.flatnonzero((ratio > 1.1 + 4 * error) | short)[:1]:
        cause = f"propensities disagree with how often action {actions.labels[action]!r} occurs"
        warn(f"The {cause}: each must be the probability of the action in its own row.")
        return f"the {cause}: mend their column, or --ignore it to have them estimated"
    return None
