"""Parts of a log that are small enough to work on: a sample to fit, and slices to score."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from natac.episodes import CHUNK_ROWS, NO_ACTION, Log, Rows

STRETCH = 200
"""Episodes longer than this are sampled and sliced in stretches of this many steps."""


def part(rows: Rows, chosen: np.ndarray) -> Rows:
    """The chosen rows. A next state that was not chosen comes along, as a closing observation."""
    kept = np.flatnonzero(chosen | np.roll(chosen & rows.linked, 1))
    own, taken = chosen[kept], rows.take(kept)
    return replace(
        taken,
        action=np.where(own, taken.action, NO_ACTION),
        terminal=own & taken.terminal,
        linked=own & taken.linked,
    )


def sample(log: Log, size: int, rng: np.random.Generator) -> Rows:
    """About `size` rows, in whole episodes."""
    parts = []
    for shard in log.shards:
        stretch = np.cumsum(shard.step % STRETCH == 0) - 1
        parts.append(part(shard, (rng.random(stretch[-1] + 1) * log.stored_rows < size)[stretch]))
    return Rows.join(parts)


def slices(log: Log) -> Iterator[tuple[int, Rows]]:
    """Every row once, with its fold."""
    for shard in log.shards:
        for fold in log.folds:
            rows = part(shard, shard.fold == fold)
            began = np.maximum.accumulate(np.arange(len(rows)) * (rows.step % STRETCH == 0))
            number = began // CHUNK_ROWS
            for current in np.unique(number):
                yield fold, part(rows, number == current)


def starts(log: Log, rows: Rows) -> np.ndarray:
    """The rows whose value is wanted: each episode's first, or all of one long trajectory."""
    return (log.continuing | (rows.step == 0)) & (rows.action != NO_ACTION)


def logged_visits(log: Log, rows: Rows, gamma: float) -> np.ndarray:
    """How much each row counts in the logged policy's own discounted return."""
    return np.full(len(rows), 1 / (1 - gamma)) if log.continuing else gamma**rows.step
