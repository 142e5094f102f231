"""Changing a log whose shards may be on disk."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from natac.episodes import FOLDS, MAX_GROUPS, NO_ACTION, Log, Rows


class Finding(NamedTuple):
    log: Log
    kind: str
    note: str


class Amended(Sequence[Rows]):
    """Each shard is changed as it is read."""

    def __init__(self, shards: Sequence[Any], change: Callable[[Any], Rows]) -> None:
        self._size, self._get = len(shards), lru_cache(1)(lambda index: change(shards[index]))

    def __len__(self) -> int:
        return self._size

    def __getitem__(self, index: Any) -> Any:
        return self._get(range(self._size)[index])


def amended(log: Log, change: Callable[[Rows], Rows], **fields: Any) -> Log:
    return replace(log, shards=Amended(log.shards, change), **fields)


def only(log: Log, chosen: Callable[[Rows], np.ndarray]) -> Log:
    """The chosen episodes, as a log of their own. Its groups are numbered afresh, each within its
    fold. If a fold is left empty, it has none."""
    places, used, sizes = [], [], np.zeros(3)
    for place, shard in enumerate(log.shards):
        rows = shard.take(chosen(shard) & (shard.action != NO_ACTION))
        places += [place] * bool(len(rows))
        used.append(np.unique(rows.group))
        sizes += len(rows), log.decisions_in(rows).sum().round(), np.sum(rows.step == 0)
    groups, (stored, decisions, episodes) = np.unique(np.concatenate(used)), map(int, sizes)
    numbers, by_fold = (
        np.zeros(MAX_GROUPS, np.int16),
        [groups[groups % FOLDS == x] for x in range(FOLDS)],
    )
    for fold, own in enumerate(by_fold):
        numbers[own] = fold + FOLDS * np.arange(len(own))

    def change(place: int) -> Rows:
        rows = (shard := log.shards[place]).take(chosen(shard))
        return rows if rows.count.size else replace(rows, group=numbers[rows.group])

    return replace(
        log,
        shards=Amended(places, change),
        rows=decisions,
        episodes=decisions if log.one_step else episodes,
        groups=len(groups) * all(map(len, by_fold)),
        pieces=log.pieces and stored,
    )


def with_covariates(log: Log, names: list[str], columns: Callable[[Rows], np.ndarray]) -> Log:
    """They lead the context's quantities."""
    place, known = log.shards[-1].quantities.shape[1], log.names.quantities

    def change(rows: Rows) -> Rows:
        return replace(rows, context_quantities=np.hstack([columns(rows), rows.context_quantities]))

    return amended(
        log, change, names=log.names._replace(quantities=[*known[:place], *names, *known[place:]])
    )


def episode_sums(rows: Rows, values: np.ndarray) -> np.ndarray:
    """(episodes, ...), for rows that hold whole episodes."""
    return np.add.reduceat(values, np.flatnonzero(rows.step == 0))
