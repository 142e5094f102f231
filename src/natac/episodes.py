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
PIECES = 15
"""The decisions that one row counts are dealt into so many: three folds, by five inner ones."""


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


class Outcome(NamedTuple):
    """A column that follows the decision, with the range of its cells."""

    name: str
    low: float
    high: float


@dataclass(frozen=True)
class Rows:
    """Episodes end to end. The arrays that a log may lack have no columns if it does."""

    quantities: np.ndarray
    categories: np.ndarray
    allowed: np.ndarray
    action: np.ndarray
    """`NO_ACTION` in the closing observation of an episode that was cut short."""
    amount: np.ndarray
    """(rows, amounts), exactly. One has its level as the action, and several all have action 0. NaN
    where there is no action."""
    reward: np.ndarray
    """Higher is better, and any cost is taken off."""
    outcomes: np.ndarray
    """(rows, outcomes), in the user's own sign."""
    propensity: np.ndarray
    partial_propensity: np.ndarray
    """(rows, 1), in place of `propensity` where only some rows have one. NaN in the others."""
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
    weight: np.ndarray
    """(rows, 1): the sampling weight, scaled to add up to the effective number of decisions."""
    count: np.ndarray
    """(rows, 1): how many identical, independent decisions the row stands for."""
    segment: np.ndarray
    """(rows, 1): the code of the episode's group under --by."""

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
    def decided(self) -> list[np.ndarray]:
        """The columns that tell one decision from another."""
        return list(self.amount.T) if self.amount.shape[1] > 1 else [self.action]

    @property
    def complete(self) -> np.ndarray:
        """The rows whose outcome is known, which a critic can learn from."""
        return self.terminal | self.linked

    @property
    def fold(self) -> np.ndarray:
        return self.group % FOLDS

    @property
    def inner_group(self) -> np.ndarray:
        """What is held out as one within a fold."""
        return (self.group % PIECES if self.count.size else self.group) // FOLDS

    @property
    def is_explored(self) -> np.ndarray:
        """The rows that have a propensity, in a log whose other rows lack one."""
        return ~np.isnan(self.partial_propensity).all(axis=1)

    @property
    def mass(self) -> np.ndarray:
        """How much each row counts in any mean or fit."""
        return self.weight.prod(axis=1) * self.count.prod(axis=1)

    @property
    def noise_weight(self) -> np.ndarray:
        """How much it counts in a group's noise. The sum of n independent decisions strays by √n
        of one's distance from the mean, in either direction."""
        if not self.count.size:
            return self.mass
        signs = 1 - 2.0 * (hashed([self.position, self.group]) >> np.uint64(63))
        return signs * self.mass / np.sqrt(self.count[:, 0])

    @property
    def has_horizon(self) -> bool:
        """Whether many episodes end because their steps have run out, so that the step is state."""
        last = self.step.max(initial=0)
        run_out = np.sum(self.terminal & (self.step == last))
        return bool(last > 0 and run_out > max(2, 0.1 * np.sum(self.step == 0)))

    def returns_to_go(self, gamma: float = 0.9, horizon: float = 10.0) -> np.ndarray:
        """Each row's discounted future. A cut pays the mean reward, for `horizon` steps."""
        known = self.complete
        returns = np.where(known, self.reward, self.reward @ known / max(known.sum(), 1) * horizon)
        carry, reach = gamma * self.linked, 1
        while carry.max(initial=0) > 1e-3:  # Each round doubles how far the sums look.
            returns = returns + carry * np.roll(returns, -reach)
            carry, reach = carry * np.roll(carry, -reach), 2 * reach
        return returns

    def sums_by_group(self, values: np.ndarray, groups: np.ndarray | None = None) -> np.ndarray:
        """(columns, MAX_GROUPS) from (columns, rows): Σ mass·value. Counted decisions are summed as
        if each had been dealt into a group by itself."""
        groups, weights = self.group if groups is None else groups, self.noise_weight
        sums = np.array([np.bincount(groups, weights * x, MAX_GROUPS) for x in values])
        if self.count.size:
            sums += (values @ self.mass - sums.sum(axis=1))[:, None] / MAX_GROUPS
        return sums

    def groups_in_use(self, chosen: Any = slice(None), groups: np.ndarray | None = None) -> Any:
        """Flags for the groups whose sums the chosen rows bear on."""
        groups = self.group if groups is None else groups
        return (np.bincount(groups[chosen], minlength=MAX_GROUPS) > 0) | bool(self.count.size)

    def resampled(self, size: int) -> Self:
        """Rows that count alike: these if they do, or a systematic resample in a shuffled order."""
        if not (self.weight.size or self.count.size):
            return self
        order = np.lexsort([self.action, *self.quantities.T, *self.categories.T])
        reached = self.mass[order].cumsum()
        drawn = order[reached.searchsorted((np.arange(size) + 0.5) / size * reached[-1])]
        rows = self.take(drawn[np.argsort(hashed([np.arange(size)]))])
        return replace(rows, weight=rows.weight[:, :0], count=rows.count[:, :0])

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

    def complete_in(self, folds: Sequence[int]) -> "Chunk":
        own = np.flatnonzero(np.isin(self.rows.fold, folds) & self.rows.complete)
        return Chunk(self.rows.take(own), self.following.take(own))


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
    randomised: bool = False
    """Whether the propensities are the actions' shares, on the user's word."""
    outcomes: Sequence[Outcome] = ()
    parts: np.ndarray | None = None
    """Where an action is several decisions: (actions, decisions) of each one's codes."""
    pieces: int | None = None
    """Where rows have counts: how many rows hold the decisions."""
    has_several_amounts: bool = False

    @property
    def stored_rows(self) -> int:
        return self.pieces or self.rows

    def decisions_in(self, rows: Rows) -> np.ndarray:
        """How many each row stands for. A unit's counts are kept as weights."""
        return rows.mass if self.pieces and not rows.count.size else rows.count.prod(axis=1)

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
            chosen = rng.random(len(shard)) * self.stored_rows < size
            index = np.flatnonzero(chosen & (shard.action != NO_ACTION))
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
