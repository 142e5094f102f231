"""A log's propensities: those of a trial with fixed ones, and whether given ones can be true."""

from dataclasses import replace

import numpy as np

from natac.episodes import MAX_GROUPS, NO_ACTION, Log, Rows
from natac.errors import warn
from natac.logs.labels import Labels
from natac.logs.structure.amend import amended

SCALINGS = 50


def as_randomised(log: Log) -> Log:
    """The rows that lack a propensity get their action's share of such rows. Where actions may be
    closed, the open ones' odds are fixed, and are found by iterative scaling."""
    taken = np.zeros(log.actions)
    masks: list[np.ndarray] = []
    offered: list[float] = []
    for shard in log.shards:
        rows = shard.take((shard.action != NO_ACTION) & ~shard.is_explored)
        taken += np.bincount(rows.action, rows.mass, log.actions)
        if rows.allowed.size:
            kinds, kind = np.unique(rows.allowed, axis=0, return_inverse=True)
            masks, offered = [*masks, *kinds], [*offered, *np.bincount(kind.ravel(), rows.mass)]
    odds, is_open = taken + 1e-9, np.array(masks)
    for _ in range(SCALINGS if masks else 0):
        odds = (taken + 1e-9) / (np.array(offered) / (is_open @ odds) @ is_open + 1e-300)

    def change(rows: Rows) -> Rows:
        table = odds * (rows.allowed if rows.allowed.size else np.ones((len(rows), 1)))
        table /= table.sum(axis=1, keepdims=True)
        own = np.where(rows.action == NO_ACTION, 1, table[np.arange(len(rows)), rows.action])
        if not rows.partial_propensity.size:
            return replace(rows, propensity=own[:, None], distribution=table)
        own = np.where(rows.is_explored, rows.partial_propensity[:, 0], own)
        return replace(rows, propensity=own[:, None], partial_propensity=table[:, :0])

    return amended(log, change, randomised=True)


def disagreement(log: Log, actions: Labels) -> str | None:
    """With true propensities, 1/p over one action's rows sums to the rows where it was open."""
    # First each sum, and then its noise by group, since a whole unit may have been drawn at once.
    totals, offered = np.zeros((2, 2, MAX_GROUPS, log.actions))
    variance, certain = np.zeros(log.actions), False
    for shard in log.shards:
        if not (shard.propensity.size or shard.partial_propensity.size):
            return None
        rows = shard.take(
            (shard.action != NO_ACTION) & (shard.is_explored | (shard.propensity.size > 0))
        )
        given = np.hstack([rows.propensity, rows.partial_propensity])[:, 0]
        # Capped, or one very rare row would hide everything else in its variance.
        inverse = np.minimum(1 / given, 20 * log.actions)
        for side, weights in enumerate([rows.mass, rows.noise_weight]):
            np.add.at(totals[side], (rows.group, rows.action), weights * inverse)
            if rows.allowed.size:
                np.add.at(offered[side], rows.group, weights[:, None] * rows.allowed)
            else:
                offered[side] += np.bincount(rows.group, weights, MAX_GROUPS)[:, None]
        noise = rows.noise_weight**2 * inverse * (inverse - 1)
        variance += np.bincount(rows.action, noise, log.actions)
        certain |= bool((inverse < 1.02).any())
    size = np.maximum(offered[0].sum(axis=0), 1)
    ratio = totals[0].sum(axis=0) / size
    # A few groups can agree by chance, so the error is at least that of independent draws.
    by_group = np.linalg.norm(totals[1] - ratio * offered[1], axis=0)
    error = np.maximum(by_group, np.sqrt(variance)) / size
    # A shortfall is also what an action that is ruled out in some states gives.
    short = (ratio < 0.9 - 4 * error) & (log.actions == 2 and not certain)
    for action in np.flatnonzero((ratio > 1.1 + 4 * error) | short)[:1]:
        cause = f"propensities disagree with how often action {actions.labels[action]!r} occurs"
        warn(f"The {cause}: each must be the probability of the action in its own row.")
        return f"the {cause}: mend their column, or --ignore it to have them estimated"
    return None
