"""A sample of a log's steps, as the float32 arrays that networks learn from."""

from typing import Any, NamedTuple

import numpy as np

from natac.episodes import CHUNK_ROWS, Log, Rows
from natac.logs.structure.carry_over import PAST_ACTIONS
from natac.logs.structure.drift import ROW_ORDER
from natac.models.design import Design, Scaling
from natac.policies.tables.features import Radial

MOST_ROWS, MOST_CELLS = 400_000, 25_000_000
"""Learning reads about 3 million rows in all, so more would add little but memory."""


class Transitions(NamedTuple):
    states: Any
    """What the policy may see."""
    context: Any
    """What only the critic may: other causes of the action, and the step where it counts."""
    next_states: Any
    next_context: Any
    actions: Any
    """Standardised amounts, or a flag for each label."""
    allowed: Any
    rewards: Any
    goes_on: Any
    returns: Any
    """Discounted, from here to the episode's end."""
    group: Any
    mass: Any
    step: Any
    episode: Any


def transitions(
    log: Log, sample: Rows, features: Radial, gamma: float, rng: np.random.Generator
) -> Transitions:
    """The `sample` sets the scales."""
    share = min(MOST_ROWS, MOST_CELLS // (features.size + log.actions)) / log.stored_rows
    context, parts = Context(log, sample), []
    centre, spread = amounts_scale(sample)
    for shard in log.shards:
        returns = shard.returns_to_go(gamma, log.horizon(gamma))
        chosen = np.flatnonzero(shard.complete & (rng.random(len(shard)) < share))
        for start in range(0, len(chosen), CHUNK_ROWS):
            own = chosen[start : start + CHUNK_ROWS]
            rows, following = shard.take(own), shard.take(own + shard.linked[own])
            actions = rows.action[:, None] == range(log.actions)
            part = Transitions(
                features(rows.states),
                context(rows),
                features(following.states)[:, : 0 if log.one_step else None],
                context(following),
                (rows.amount - centre) / spread if log.has_several_amounts else actions,
                rows.allowed,
                rows.reward,
                rows.linked,
                returns[own],
                rows.group,
                rows.mass,
                rows.step,
                rows.position,
            )
            parts.append([x.astype(np.float32) if x.dtype.kind == "f" else x for x in part])
    return Transitions(*map(np.concatenate, zip(*parts, strict=True)))


def amounts_scale(sample: Rows) -> tuple[np.ndarray, np.ndarray]:
    spread = sample.amount.std(axis=0)
    return sample.amount.mean(axis=0), np.where(spread > 0, spread, 1)


class Context:
    """In episodes, the rows' order and the past actions mostly tell how skilled a policy was
    running. Adjusting for that would hide the very episodes to learn from, so they are left out."""

    def __init__(self, log: Log, sample: Rows) -> None:
        names = log.names.quantities[sample.quantities.shape[1] :]
        self._kept = [log.one_step or name not in (ROW_ORDER, PAST_ACTIONS) for name in names]
        self._design = Design(*self._raw(sample), np.zeros((len(sample), 0)), sample.fold)
        self._step = Scaling(sample.step[:, None] * sample.has_horizon)

    def _raw(self, rows: Rows) -> tuple[np.ndarray, np.ndarray]:
        return rows.context_quantities[:, np.flatnonzero(self._kept)], rows.context_categories

    def __call__(self, rows: Rows) -> np.ndarray:
        design = self._design(*self._raw(rows), rows.fold)[:, 1:]
        return np.hstack([design, self._step(rows.step[:, None])])
