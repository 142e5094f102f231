"""Where states are few, a log is a table of counts."""

from collections.abc import Iterable
from functools import reduce
from operator import add
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from natac.episodes import Log, Rows, hashed
from natac.judge import parts

MAX_STATE_ACTIONS = 5_000_000


class Key(NamedTuple):
    """What tells two states apart, besides the policy's own columns and the open actions."""

    context: bool
    step: bool

    def __call__(self, rows: Rows) -> np.ndarray:
        """A 64-bit hash for each row."""
        columns = [*rows.quantities.T, *rows.categories.T, *np.packbits(rows.allowed, axis=1).T]
        if self.context:
            columns += [*rows.context_quantities.T, *rows.context_categories.T]
        return hashed([rows.step * self.step, *columns])


class States:
    """Every distinct state of a log, with one row that has it."""

    def __init__(self, key: Key, examples: Rows) -> None:
        self.key = key
        self._hashes, first = np.unique(key(examples), return_index=True)
        self.examples = examples.take(first)

    def __len__(self) -> int:
        return len(self._hashes)

    def index(self, rows: Rows) -> np.ndarray:
        return self._hashes.searchsorted(self.key(rows))

    @classmethod
    def of(cls, shards: Iterable[Rows], key: Key, limit: int) -> "States | None":
        found: list[Rows] = []
        for shard in shards:
            states = cls(key, Rows.join([*found, cls(key, shard).examples]))
            if len(states) > limit:
                return None
            found = [states.examples]
        return states


class Sums(NamedTuple):
    """Over rows whose outcome is known. The tables are (states, actions)."""

    rows: np.ndarray
    mass: np.ndarray
    weight: np.ndarray
    """Σw, where w is the row's mass, over its propensity if that is given."""
    reward: np.ndarray
    """Σw·r"""
    flow: Any
    """Σw by next state, sparse: (states·actions, states)"""
    starts: np.ndarray
    cuts: np.ndarray
    """The logged policy's discounted arrivals in each state with no outcome to follow."""
    cut_rows: float


def total(sums: Iterable[Sums]) -> Sums:
    return Sums(*(reduce(add, field) for field in zip(*sums, strict=True)))


def row_weights(rows: Rows) -> np.ndarray:
    return rows.complete / np.nanprod(np.hstack([rows.propensity, rows.partial_propensity]), axis=1)


def sums_by_fold(log: Log, states: States, gamma: float) -> list[Sums]:
    found: dict[int, list[Sums]] = {fold: [] for fold in log.folds}
    for fold, rows in parts.slices(log):
        found[fold] = [total([*found[fold], _count(log, rows, states, gamma)])]
    return [found[fold][0] for fold in log.folds]


def _count(log: Log, rows: Rows, states: States, gamma: float) -> Sums:
    state, size, weights = states.index(rows), len(states), row_weights(rows) * rows.mass
    pair = state * log.actions + np.maximum(rows.action, 0)

    def table(values: np.ndarray) -> np.ndarray:
        return np.bincount(pair, values, size * log.actions).reshape(size, log.actions)

    here = np.flatnonzero(rows.linked)
    links = weights[here], (pair[here], state[here + 1])
    cut = rows.mass * (~rows.complete & (not log.continuing))
    return Sums(
        rows=table(rows.complete * rows.count.prod(axis=1)),
        mass=table(rows.complete * rows.mass),
        weight=table(weights),
        reward=table(weights * rows.reward),
        flow=sparse.csr_array(links, shape=(size * log.actions, size)),
        starts=np.bincount(state, parts.starts(log, rows) * rows.mass, size),
        cuts=np.bincount(state, cut * gamma**rows.step, size),
        cut_rows=float(cut.sum()),
    )
