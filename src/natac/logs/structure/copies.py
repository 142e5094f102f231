"""Rows or episodes that are in the log more than once, as after a join.

A copy in another fold would let a policy be scored on a row that it learned from.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from natac.episodes import MAX_GROUPS, Log, Rows, hashed
from natac.logs.structure.amend import Finding, amended, episode_sums

SAMPLE_ROWS = 100_000
FEWEST_COPIES = 0.005
"""As a share of the episodes."""
BEYOND_CHANCE = 10
MOST_COPIES = 10
"""On average. With more, the rows are rather visits to a few states."""

Key = Callable[[Rows], list[np.ndarray]]


def _state(rows: Rows) -> list[np.ndarray]:
    return [*rows.quantities.T, *rows.categories.T, np.zeros(len(rows))]


def _content(rows: Rows) -> list[np.ndarray]:
    return [*_state(rows), *rows.decided, rows.reward]


def copies(log: Log, rng: np.random.Generator) -> Finding | None:
    """They are told by a key that repeats far more often than its columns would by chance. The key
    is the first state if that is rich enough, since it keeps the folds blind to the outcome."""
    for key in (_state, _content)[: 1 + log.one_step]:
        starts, contents = _sample(log, key)
        repeated, distinct = _repeats(contents), len(starts) - _repeats(hashed(key(starts)))
        if repeated <= FEWEST_COPIES * len(starts) or distinct * MOST_COPIES < len(starts):
            continue
        by_chance = _repeats(hashed([rng.permutation(x) for x in key(starts)]))
        is_copied = by_chance * BEYOND_CHANCE < repeated
        if key is _content:
            # Beside few other columns a copied reward repeats the row by chance too. But then
            # chance leaves many equal rewards on rows that differ, and copying leaves none.
            rewards = _repeats(hashed([starts.reward]))
            is_copied |= (rewards - repeated + 1) * BEYOND_CHANCE < rewards - by_chance
            # A reward that the state and the action settle repeats with no copying.
            pairs = len(starts) - _repeats(hashed([*_state(starts), *starts.decided]))
            is_copied &= distinct > 2 * pairs
        if is_copied:
            note = (
                f"{repeated / len(starts):.0%} of the {'rows' if log.one_step else 'episodes'} are "
                "copies of others, so each counts as one with its original."
            )
            return Finding(_grouped(log, key), "copies", note)
    return None


def _sample(log: Log, key: Key) -> tuple[Rows, np.ndarray]:
    """Episodes' first rows, and a hash of all that each holds. Equal keys are sampled together."""
    starts, contents = [], []
    for shard in log.shards:
        first = shard.take(shard.step == 0)
        chosen = hashed(key(first)) % (log.episodes // SAMPLE_ROWS + 1) == 0
        starts.append(first.take(chosen))
        contents.append(episode_sums(shard, hashed([*_content(shard), shard.step]))[chosen])
    return Rows.join(starts), np.concatenate(contents)


def _repeats(hashes: np.ndarray) -> int:
    return len(hashes) - len(np.unique(hashes))


def _grouped(log: Log, key: Key) -> Log:
    def buckets(rows: Rows) -> np.ndarray:
        return (hashed(key(rows)) % MAX_GROUPS)[np.arange(len(rows)) - rows.step]

    used = np.unique(np.concatenate([np.unique(buckets(shard)) for shard in log.shards]))
    return amended(
        log,
        lambda x: replace(x, group=used.searchsorted(buckets(x)).astype(np.int16)),
        groups=len(used),
    )
