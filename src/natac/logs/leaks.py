"""Finding the columns that follow the decision, which no policy can know when it acts.

A cause of the action can look just like its copy, and a good predictor of the reward like its
ingredient. So a column is left out only when it must follow. Where it may, and the answer depends
on that, the user has to say.
"""

import re
from collections.abc import Mapping
from contextlib import suppress
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import polars as pl

from natac.errors import NatacError, typed
from natac.logs.cells import Numbers, number_share
from natac.logs.labels import FLAGS
from natac.logs.tables import Table, same_name

FEWEST_ROWS = 20
SAMPLE_CELLS = 500_000
MANY_ACTIONS = 500
MOST_COPIES = 10
NEARLY = 0.9
"""Of `_told`: about 39 rows in 40, where there are two values."""
BY_NAME = {
    r"^next_|_next(_\d+)?$|^(new_|next)(obs|observations?|states?)(_|$)": "hold the next state",
    r"^action_(logp|prob|dist_inputs)(_\d+)?$": "hold the action's chance (see --propensity)",
    r"^(vf_preds|value_targets|advantages)$": "hold a learner's estimates",
}
END_FLAG = r"(is_)?(done|terminal|timeout|terminated|truncated)s?"
OBSERVATION = r"(obs|observations?|state)(_.*)?"
MOVED_Z, MOVED_SOMEWHERE_Z = 3.0, 4.5
"""For a column's mean by action; and for its spread, and its slopes on the other columns."""
TESTED_ACTIONS, TESTED_COLUMNS = 8, 30


class Leak(NamedTuple):
    reason: str
    certain: bool
    matters: bool = False
    """It is not certain, and the answer is not the same with it and without it."""


def refuse_two_readings(leaks: Mapping[str, Leak], may_be_state: bool) -> None:
    if names := [name for name, leak in leaks.items() if leak.matters]:
        listed, others = ",".join(names), ", ".join(map(repr, names[1:]))
        cause = f"Column {names[0]!r} {leaks[names[0]].reason}" + f" (see also {others})" * bool(
            others
        )
        raise NatacError(
            f"{cause}, and the answer depends on when it was recorded: if after the decision, say "
            f"{typed('--ignore', listed)}; if before, say {typed('--adjust', listed)}"
            f"{', or list it in --state for the policy to use' * may_be_state}."
        )


def leak_by_name(column: pl.Series) -> Leak | None:
    name = same_name(column.name)
    if re.fullmatch(END_FLAG, name) and column.drop_nulls().n_unique() <= 2:
        return Leak("seems to flag an episode's end (see --terminated and --truncated)", True)
    found = (what for pattern, what in BY_NAME.items() if re.search(pattern, name))
    return next((Leak(f"seems to {what}", True) for what in found), None)


class Decisions:
    """A sample of the rows with a reward, in random order. It has none if they are too few."""

    def __init__(
        self, table: Table, roles: dict[str, str], numbers: Numbers, width: int, randomised: bool
    ) -> None:
        reward = numbers.read(table, roles["reward"], "mend the cell", FLAGS)
        # Among a few copies of each row, every column would seem to tell the reward.
        _, first, kind, counts = np.unique(reward, True, True, True)
        is_copy = (counts[kind] <= MOST_COPIES) & (first[kind] != np.arange(len(reward)))
        decided = np.flatnonzero(~np.isnan(reward) & ~is_copy)
        size = max(SAMPLE_CELLS // max(width, 25), 2000) * (len(decided) >= FEWEST_ROWS)
        self.places = np.random.default_rng(0).permutation(decided)[:size]
        self.table, self.reward = Table(table.frame[self.places]), reward[self.places]
        self._roles, self._numbers, self._randomised = roles, numbers, randomised

    def values(self, name: str) -> np.ndarray:
        return _values(self.table, name, self._numbers)

    @cached_property
    def action(self) -> np.ndarray:
        action = _ranks(self.table.frame[self._roles["action"]])
        if action.max() > min(MANY_ACTIONS, len(action) / 5):  # Amounts: their tenths stand in.
            action = self.values(self._roles["action"])
            action = np.quantile(action, np.arange(1, 10) / 10).searchsorted(action)
        return action

    @cached_property
    def propensity(self) -> np.ndarray:
        """NaN if the log has none."""
        name = self._roles.get("propensity")
        if self._randomised and not name:
            _, codes, counts = np.unique(self.action, return_inverse=True, return_counts=True)
            return counts[codes] / len(codes)
        return self.values(name) if name else np.full(len(self.reward), np.nan)

    @cached_property
    def is_randomised(self) -> bool:
        """Each action had one probability in every row, as the log's frequencies bear out."""
        rows = self.action == np.unique(self.action)[:, None]
        is_fixed = all(np.ptp(self.propensity[own]) < 1e-6 for own in rows)
        return is_fixed and abs(self.propensity[rows.argmax(axis=1)].sum() - 1) < 0.05

    def moves(self, values: np.ndarray, others: list[np.ndarray]) -> bool:
        """Whether the column differs by action, among rows that are alike in the other columns."""
        known = [_standard_ranks(x) for x in others[:TESTED_COLUMNS]]
        matrix, own = np.column_stack([np.ones(len(values)), *known]), _standard_ranks(values)
        levels, counts = np.unique(self.action, return_counts=True)
        taken = 1.0 * (self.action[:, None] == levels[np.argsort(-counts)[:TESTED_ACTIONS]])
        if (self.propensity > 0).all():
            taken /= self.propensity[:, None]
        both = np.column_stack([own, own**2, taken])
        residuals, taken = np.hsplit(both - matrix @ np.linalg.lstsq(matrix, both)[0], [2])
        by_row = (residuals[:, :, None] * taken[:, None]).reshape(len(own), -1)
        z = abs(matrix.T @ by_row) / (np.sqrt(matrix.T**2 @ by_row**2) + 1e-6)
        return bool(z[0, : taken.shape[1]].max() > MOVED_Z or z.max() > MOVED_SOMEWHERE_Z)

    def tells_reward(self, values: np.ndarray) -> bool:
        """Among the rows of one action."""
        codes = np.unique(self.action, return_inverse=True)[1]
        own, reward = (
            x - (np.bincount(codes, x) / np.bincount(codes))[codes]
            for x in map(_standard_ranks, (values, self.reward))
        )
        return bool(abs(own @ reward) > MOVED_Z * np.linalg.norm(own * reward) + 1e-6)

    def is_multiple_of_action(self, values: np.ndarray) -> bool:
        """As a price with tax is of the price."""
        amounts = self.values(self._roles["action"])
        return bool(
            abs(amounts @ values) > 0.99999 * np.linalg.norm(amounts) * np.linalg.norm(values)
        )

    def moved(self, reason: str) -> Leak:
        """The leak of a column that differs by action."""
        if self.is_randomised:
            return Leak(f"{reason} and differs by action, which was drawn at random", True)
        return Leak(f"{reason} and differs by action", False, matters=True)


def leaks_by_content(sample: Decisions, names: list[str], one_step: bool) -> dict[str, Leak]:
    if not (len(sample.reward) and names):
        return {}
    action, reward, propensity = sample.action, sample.reward, sample.propensity.mean()
    columns = {name: sample.values(name) for name in names}
    amounts = {
        x: np.nan_to_num(columns[x]) for x in names if number_share(sample.table.frame[x]) == 1
    }
    by_action = [action == x for x in np.unique(action)]
    by_action.sort(key=lambda rows: -rows.sum() * reward[rows].var())
    suspects = dict.fromkeys(_ingredients(amounts, by_action[0], reward, 0.01), "gives the reward")
    found: dict[str, Leak] = {}
    for name, values in columns.items():
        values = np.nan_to_num(values, nan=np.inf)
        levels, counts = np.unique(values, return_counts=True)
        usual = values == levels[counts.argmax()]
        # Within episodes the reward may well be a function of the state, such as a stock's cost.
        if (name in amounts and _is_linear(values, reward)) or (
            one_step and _is_copy(values, reward)
        ):
            found[name] = Leak("is a copy of the reward", True)
        elif propensity < 0.75 and _told(action, values) == 1:
            found[name] = Leak("repeats the action, which the propensities say was random", True)
        elif not propensity > NEARLY and max(_told(action, values), _told(usual, action)) > NEARLY:
            suspects[name] = "goes with the action in nearly every row"
            if _is_cutoff(values, action) and not sample.is_multiple_of_action(values):
                found[name] = Leak(suspects.pop(name), False)
        elif max(_told(reward, values), _told(usual, reward)) > NEARLY:
            suspects[name] = "goes with the reward in nearly every row"

    others = [values for name, values in columns.items() if name not in {*suspects, *found}]
    # A sum that is exact under every action leaves no noise, so even a shift too small to see
    # would decide the verdict, unless the rewards show the effect without it.
    exact = [
        _ingredients(amounts, x, reward, 1e-4) for x in by_action[: 2 * one_step * bool(suspects)]
    ]
    for name, reason in suspects.items():
        if name in found or re.fullmatch(OBSERVATION, same_name(name)):
            continue
        if sample.moves(columns[name], others):
            found[name] = sample.moved(reason)
        else:
            is_exact = len(exact) > 1 and all(name in x for x in exact)
            found[name] = Leak(reason, False, is_exact and not sample.moves(reward, others))
    return found


def _is_cutoff(values: np.ndarray, action: np.ndarray) -> bool:
    """A quantity that runs smoothly through the point where the action changes is a rule's input.
    What an action leaves behind jumps there."""
    if not np.isfinite(values).all() or len(np.unique(values)) <= FEWEST_ROWS:
        return False
    groups = sorted((values[action == x] for x in np.unique(action)), key=np.median)
    for lower, upper in pairwise(groups):
        below, above = np.quantile(lower, [0.7, 0.95]), np.quantile(upper, [0.05, 0.3])
        spans = np.ptp(below), np.ptp(above)
        if min(spans) == 0 or above[0] - below[1] > sum(spans):
            return False
    return True


def _standard_ranks(values: np.ndarray) -> np.ndarray:
    ranks = pl.Series(np.nan_to_num(values, nan=np.inf)).rank().to_numpy()
    return (ranks - ranks.mean()) / (ranks.std() or 1)


def _values(sample: Table, name: str, numbers: Numbers) -> np.ndarray:
    if number_share(sample.frame[name]) == 1:
        with suppress(NatacError):  # Labels, or a fault that is named later with its first line.
            return numbers.read(sample, name)
    return _ranks(sample.frame[name])


def _ranks(column: pl.Series) -> np.ndarray:
    labels = column.cast(pl.String).str.to_lowercase() if column.dtype == pl.String else column
    return labels.rank("dense").fill_null(0).cast(pl.Float64).to_numpy()


def _told(target: np.ndarray, by: np.ndarray) -> float:
    """Sort shuffled rows by `by`: 1 if each value of `target` then lies in one run, and 0 if
    neighbours differ as often as by chance."""
    frequencies = np.unique(target, return_counts=True)[1] / len(target)
    by_chance = len(target) * (1 - frequencies @ frequencies) - (len(frequencies) - 1)
    changes = np.count_nonzero((run := target[by.argsort(stable=True)])[1:] != run[:-1])
    changes -= len(frequencies) - 1
    # An id, or anything else that is one customer's own, tells whatever that customer repeats.
    is_id = (distinct := len(np.unique(by))) > 20 and changes > distinct / 5
    return 0.0 if is_id or by_chance < FEWEST_ROWS / 2 else float(1 - changes / by_chance)


def _is_linear(values: np.ndarray, reward: np.ndarray) -> bool:
    known = np.isfinite(values)
    values, reward = values[known], reward[known]
    varied = len(values) >= FEWEST_ROWS and np.ptp(values) > 0 and np.ptp(reward) > 0
    return bool(varied and abs(np.corrcoef(values, reward)[0, 1]) > 1 - 1e-9)


def _is_copy(values: np.ndarray, reward: np.ndarray) -> bool:
    """The same order of rows, or the same few classes of them under other names."""
    own, theirs = (np.unique(x, return_inverse=True)[1] for x in (values, reward))
    pairs = len(np.unique(own * len(own) + theirs))
    renamed = 1 < pairs == own.max() + 1 == theirs.max() + 1 <= len(own) / 4
    return bool(renamed) or _is_linear(own, theirs)


def _ingredients(
    amounts: dict[str, np.ndarray], rows: np.ndarray, reward: np.ndarray, slack: float
) -> list[str]:
    """Columns whose sum or product is these rows' reward, as revenue less a cost is, but for a
    share `slack` of its variance."""
    amounts = {name: x[rows] for name, x in amounts.items() if len(np.unique(x[rows])) > 2}
    if not amounts or rows.sum() < FEWEST_ROWS + 2 * len(amounts) or not np.ptp(reward[rows]):
        return []
    names, raw = np.array(list(amounts)), np.column_stack(list(amounts.values()))
    target = (reward[rows] - reward[rows].mean()) / reward[rows].std()
    standard = (raw - raw.mean(axis=0)) / raw.std(axis=0)
    weights = np.linalg.lstsq(standard, target)[0]
    if (target - standard @ weights).var() < slack:
        return names[abs(weights) > 0.1].tolist()
    count = len(target)
    spread = (raw**2).T @ raw**2 / count - (raw.T @ raw / count) ** 2
    explained = ((raw.T * target) @ raw / count) ** 2
    return names[((explained > (1 - slack / 10) * spread) & (spread > 0)).any(axis=0)].tolist()
