"""Changing a log whose shards may be on disk."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from natac.episodes import Log, Rows


class Finding(NamedTuple):
    log: Log
    kind: str
    note: str


class Amended(Sequence[Rows]):
    """Each shard is changed as it is read."""

    def __init__(self, shards: Sequence[Rows], change: Callable[[Rows], Rows]) -> None:
        self._size, self._get = len(shards), lru_cache(1)(lambda index: change(shards[index]))

    def __len__(self) -> int:
        return self._size

    def __getitem__(self, index: Any) -> Any:
        return self._get(range(self._size)[index])


def amended(log: Log, change: Callable[[Rows], Rows], **fields: Any) -> Log:
    return replace(log, shards=Amended(log.shards, change), **fields)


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
