"""Finding the columns that follow the decision, which no policy can know when it acts.

A cause of the action can look just like its copy, and a good predictor of the reward like its
ingredient. So a column is left out only when it must follow; the rest are kept, with a note.
"""

import re
from contextlib import suppress
from typing import NamedTuple

import numpy as np
import polars as pl

from natac.errors import NatacError
from natac.logs.cells import FLAGS, Numbers, number_share
from natac.logs.tables import Table, same_name

FEWEST_ROWS = 20
SAMPLE_CELLS = 500_000
MANY_ACTIONS = 500
NEARLY = 0.9
"""Of `_told`: about 39 rows in 40, where there are two values."""
BY_NAME = {
    r"^next_|_next(_\d+)?$|^(new_|next)(obs|observations?|states?)(_|$)": "hold the next state",
    r"^action_(logp|prob|dist_inputs)(_\d+)?$": "hold the action's chance (see --propensity)",
    r"^(vf_preds|value_targets|advantages)$": "hold a learner's estimates",
}
END_FLAG = r"(is_)?(done|terminal|timeout|terminated|truncated)s?"


class Leak(NamedTuple):
    reason: str
    certain: bool


def leak_by_name(column: pl.Series) -> Leak | None:
    name = same_name(column.name)
    if re.fullmatch(END_FLAG, name) and column.drop_nulls().n_unique() <= 2:
        return Leak("seems to flag an episode's end (see --terminated and --truncated)", True)
    found = (what for pattern, what in BY_NAME.items() if re.search(pattern, name))
    return next((Leak(f"seems to {what}", True) for what in found), None)


def leaks_by_content(
    table: Table, names: list[str], roles: dict[str, str], numbers: Numbers, one_step: bool
) -> dict[str, Leak]:
    reward = numbers.read(table, roles["reward"], "mend the cell", FLAGS)
    decided = np.flatnonzero(~np.isnan(reward))
    size = min(len(decided), max(SAMPLE_CELLS // max(len(names), 25), 2000))
    if size < FEWEST_ROWS or not names:
        return {}
    chosen = np.random.default_rng(0).permutation(decided)[:size]
    sample, reward = Table(table.frame[chosen]), reward[chosen]
    action = _ranks(sample.frame[roles["action"]])
    if action.max() > MANY_ACTIONS:  # They are amounts, and their tenths stand in for them.
        action = _values(sample, roles["action"], numbers)
        action = np.quantile(action, np.arange(1, 10) / 10).searchsorted(action)
    chance = (
        np.nanmean(_values(sample, roles["propensity"], numbers))
        if "propensity" in roles
        else np.nan
    )
    columns = {name: _values(sample, name, numbers) for name in names}
    amounts = {x: np.nan_to_num(columns[x]) for x in names if number_share(sample.frame[x]) == 1}
    found = dict.fromkeys(_ingredients(amounts, action, reward), Leak("gives the reward", False))
    for name, values in columns.items():
        values = np.nan_to_num(values, nan=np.inf)
        levels, counts = np.unique(values, return_counts=True)
        usual = values == levels[counts.argmax()]
        # Within episodes the reward may well be a function of the state, such as a stock's cost.
        if (name in amounts and _is_linear(values, reward)) or (
            one_step and _is_copy(values, reward)
        ):
            found[name] = Leak("is a copy of the reward", True)
        elif chance < 0.75 and _told(action, values) == 1:
            found[name] = Leak("repeats the action, which the propensities say was random", True)
        elif not chance > NEARLY and max(_told(action, values), _told(usual, action)) > NEARLY:
            found[name] = Leak("goes with the action in nearly every row", False)
        elif max(_told(reward, values), _told(usual, reward)) > NEARLY:
            found[name] = Leak("goes with the reward in nearly every row", False)
    return found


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
    shares = np.unique(target, return_counts=True)[1] / len(target)
    by_chance = len(target) * (1 - shares @ shares) - (len(shares) - 1)
    changes = np.count_nonzero((run := target[by.argsort(stable=True)])[1:] != run[:-1])
    changes -= len(shares) - 1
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
    amounts: dict[str, np.ndarray], action: np.ndarray, reward: np.ndarray
) -> list[str]:
    """Columns whose sum or product is one action's reward, as revenue less a cost is."""
    rows = max((action == x for x in np.unique(action)), key=lambda x: x.sum() * reward[x].var())
    amounts = {name: x[rows] for name, x in amounts.items() if len(np.unique(x[rows])) > 2}
    if not amounts or rows.sum() < FEWEST_ROWS + 2 * len(amounts) or not np.ptp(reward[rows]):
        return []
    names, raw = np.array(list(amounts)), np.column_stack(list(amounts.values()))
    target = (reward[rows] - reward[rows].mean()) / reward[rows].std()
    standard = (raw - raw.mean(axis=0)) / raw.std(axis=0)
    weights = np.linalg.lstsq(standard, target)[0]
    if (target - standard @ weights).var() < 0.01:
        return names[abs(weights) > 0.1].tolist()
    count = len(target)
    spread = (raw**2).T @ raw**2 / count - (raw.T @ raw / count) ** 2
    explained = ((raw.T * target) @ raw / count) ** 2
    return names[((explained > 0.999 * spread) & (spread > 0)).any(axis=0)].tolist()
