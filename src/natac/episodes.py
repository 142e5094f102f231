"""Logged decisions as arrays, in shards that each fit in memory."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, NamedTuple, Self

import numpy as np

NO_ACTION = -1
FOLDS = 3
MAX_GROUPS = 3000
CHUNK_ROWS = 20_000
MOST_MASK_FLAGS = 50


class States(NamedTuple):
    quantities: np.ndarray
    """(rows, columns), NaN where missing"""
    categories: np.ndarray
    """(rows, columns) of codes from 0"""

    def take(self, rows: Any) -> "States":
        return States(self.quantities[rows], self.categories[rows])


class ColumnNames(NamedTuple):
    """The user's names for the state's columns followed by the context's, and for the ids."""

    quantities: list[str]
    categories: list[str]
    ids: list[str]
    unit: str | None


@dataclass(frozen=True)
class Rows:
    """Episodes end to end. The arrays that a log may lack have no columns if it does."""

    quantities: np.ndarray
    categories: np.ndarray
    allowed: np.ndarray
    action: np.ndarray
    """`NO_ACTION` in the closing observation of an episode that was cut short."""
    amount: np.ndarray
    """(rows, 1): the exact amount, where the action is its level. NaN where there is no action."""
    reward: np.ndarray
    propensity: np.ndarray
    distribution: np.ndarray
    step: np.ndarray
    """From 0 within the episode."""
    terminal: np.ndarray
    linked: np.ndarray
    """Whether the next row holds the state that this one led to."""
    group: np.ndarray
    """Whole units, episodes, or blocks of one long trajectory, that are held out as one."""
    context_quantities: np.ndarray
    context_categories: np.ndarray
    """Known when the decision was made, but not to the policy. A proposed action comes last:
    among the quantities if it is an amount."""
    ids: np.ndarray
    """(rows, columns): hashes of the ids that repeat and were not named as the unit."""
    unit: np.ndarray
    """(rows, 1): a hash of the named unit. No columns if there is none."""
    position: np.ndarray
    """In the file, of the episode's first row. In one long trajectory, of the row itself."""

    def __len__(self) -> int:
        return len(self.action)

    @property
    def states(self) -> States:
        return States(self.quantities, self.categories)

    @property
    def covariates(self) -> States:
        """All that was known at each decision, in the order of the log's `names`. Flags for the
        open actions follow the quantities."""
        return States(
            np.hstack(
                [self.quantities, self.context_quantities, self.allowed[:, :MOST_MASK_FLAGS]]
            ),
            np.hstack([self.categories, self.context_categories]),
        )

    @property
    def complete(self) -> np.ndarray:
        """The rows whose outcome is known, which a critic can learn from."""
        return self.terminal | self.linked

    @property
    def fold(self) -> np.ndarray:
        return self.group % FOLDS

    def arrays(self) -> dict[str, np.ndarray]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def take(self, rows: Any) -> Self:
        return replace(self, **{name: array[rows] for name, array in self.arrays().items()})

    @staticmethod
    def join(parts: Sequence["Rows"]) -> "Rows":
        names = parts[0].arrays()
        return Rows(**{name: np.concatenate([getattr(x, name) for x in parts]) for name in names})


class Chunk(NamedTuple):
    """Some rows of one fold, and the row after each (itself, where it has no successor)."""

    rows: Rows
    following: Rows


@dataclass(frozen=True)
class Log:
    shards: Sequence[Rows]
    actions: int
    rows: int
    episodes: int
    groups: int
    continuing: bool
    one_step: bool
    reward_range: tuple[float, float]
    names: ColumnNames
    proposed: bool
    """Whether the context ends with a proposed action."""
    amounts: np.ndarray | None = None
    """Where the action is an amount: the one that each action's code stands for, rising."""
    carries_over: bool = False
    """Whether the context holds counts of past actions."""

    @property
    def folds(self) -> range:
        return range(min(FOLDS, self.groups))

    def horizon(self, gamma: float) -> float:
        """How many steps ahead count: an episode's mean length, or fewer under the discount."""
        return min(self.rows / self.episodes, 1 / max(1 - gamma, 1e-9))

    def chunks(self) -> Iterator[tuple[int, Chunk]]:
        for shard in self.shards:
            folds = shard.fold
            for fold in self.folds:
                members = np.flatnonzero((folds == fold) & (shard.action != NO_ACTION))
                for start in range(0, len(members), CHUNK_ROWS):
                    index = members[start : start + CHUNK_ROWS]
                    yield fold, Chunk(shard.take(index), shard.take(index + shard.linked[index]))

    def sample(self, size: int, rng: np.random.Generator) -> Chunk:
        """About `size` decisions from all over the log, in random order."""
        parts = []
        for shard in self.shards:
            chosen = (shard.action != NO_ACTION) & (rng.random(len(shard)) * self.rows < size)
            index = np.flatnonzero(chosen)
            parts.append((shard.take(index), shard.take(index + shard.linked[index])))
        rows, following = (Rows.join(side) for side in zip(*parts, strict=True))
        order = rng.permutation(len(rows))
        return Chunk(rows.take(order), following.take(order))


def smallest_propensities(counts: np.ndarray) -> np.ndarray:
    """From the rows that each action has. Where its propensity is estimated below this, the log
    does not cover it: 1%, or for a rare action a tenth of its share."""
    return np.minimum(0.01, np.maximum(counts / 10, 3) / max(counts.sum(), 1))


def hashed(columns: Sequence[np.ndarray]) -> np.ndarray:
    """A 64-bit hash for each row. Equal numbers hash alike, whatever their type."""
    hashes = np.zeros(len(columns[0]), np.uint64)
    for column in columns:
        bits = np.nan_to_num(np.add(column, 0, dtype=float), nan=np.inf).view(np.uint64)
        hashes = (hashes ^ bits ^ (bits >> np.uint64(32))) * np.uint64(0x9E3779B97F4A7C15)
        hashes ^= hashes >> np.uint64(29)
    return hashes


def assign_groups(units: np.ndarray, earlier_units: int, rng: np.random.Generator) -> np.ndarray:
    """Deal a shard's episodes or blocks, numbered from 0, at random into the log's groups."""
    return ((rng.permutation(units[-1] + 1) + earlier_units) % MAX_GROUPS).astype(np.int16)[units]
