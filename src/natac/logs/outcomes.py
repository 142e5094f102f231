"""What followed each decision: the reward in the learner's sign, its cost, and further outcomes."""

from collections import Counter
from typing import Any

import numpy as np
import polars as pl

from natac.episodes import NO_ACTION, Outcome
from natac.errors import NatacError
from natac.logs.cells import CURRENCY, Numbers
from natac.logs.columns import Columns, Layout
from natac.logs.labels import FLAGS, Labels
from natac.logs.schema import Schema, side_by_side
from natac.logs.tables import Table, find_column

COST = "cost"
UNKNOWN = (
    "if it stands for a known result, such as no sale, write that in. If the result is unknown, a "
    "0 or deleting such rows would bias the verdict: look it up, or say --incomplete if the state "
    "and the action explain which are missing"
)


class Outcomes:
    """`parse` sees every batch, and `link` every shard."""

    def __init__(self, first: Table, columns: Columns, layout: Layout, numbers: Numbers) -> None:
        self._columns, self._numbers, self.reward = columns, numbers, layout.roles["reward"]
        self._further = list(dict.fromkeys(columns.outcomes))
        for name in {*self._further} & {*layout.quantities, *layout.categories}:
            raise NatacError(
                f"The policy acts on {name!r}, so it can't be an outcome: take it out."
            )
        if columns.cost and (clash := find_column(self._further, COST)):
            raise NatacError(
                f"--cost makes an outcome called cost, and column {clash!r} is one too: rename it."
            )
        self._read = list(dict.fromkeys([self.reward, *self._further]))
        self._currencies = {name: _currency(first.frame[name]) for name in self._read}
        self._are_flags = dict.fromkeys(self._read, True)
        self.missing: Counter[str] = Counter()

    @property
    def names(self) -> list[str]:
        return [*self._further, *[COST] * bool(self._columns.cost)]

    @property
    def units(self) -> dict[str, str]:
        """By name: a currency's sign, or % where a mean is a share of the decisions."""
        units = {x: "%" if self._are_flags[x] else self._currencies[x] for x in self._read}
        if self._columns.cost:
            units[COST] = units[self.reward] = self._currencies[self.reward]
        return {name: unit for name, unit in units.items() if unit}

    def parse(self, table: Table, reward: np.ndarray, decided: np.ndarray) -> dict[str, Any]:
        parsed = {}
        for name in self._read:
            is_reward = name == self.reward
            cells = reward if is_reward else self._numbers.read(table, name, "mend the cell", FLAGS)
            missing = np.isnan(cells) & decided
            if not self._columns.incomplete:
                what = "reward" if is_reward else "outcome"
                table.refuse(missing, name, f"{{}} is no {what}; {UNKNOWN}")
            self.missing[name] += int(missing.sum())
            self._are_flags[name] &= bool(np.isin(cells[decided & ~missing], (0, 1)).all())
            parsed[f"outcome:{name}"] = np.where(decided, cells, 0.0)
        return parsed

    def link(self, frame: pl.DataFrame, schema: Schema, action: np.ndarray) -> dict[str, Any]:
        """The fields of `Rows` that are ours. What is missing is NaN."""
        reward = frame[f"outcome:{self.reward}"].to_numpy()
        further = [frame[f"outcome:{name}"].to_numpy() for name in self._further]
        reward = 0 - reward if self._columns.minimize else reward
        if self._columns.cost:
            further.append(prices_of(self._columns.cost, schema)[action] * (action != NO_ACTION))
            reward = reward - further[-1]
        return {"reward": reward, "outcomes": side_by_side(further, len(action), float)}

    def with_ranges(self, seen: np.ndarray) -> list[Outcome]:
        """`seen` is (rows, the reward and then the outcomes). So is the answer."""
        names = [self.reward, *self.names]
        for place in np.flatnonzero(np.isnan(seen).all(axis=0))[:1]:
            raise NatacError(f"Column {names[place]!r} is empty in every row: fill some in.")
        ends = np.nanmin(seen, axis=0).tolist(), np.nanmax(seen, axis=0).tolist()
        return list(map(Outcome, names, *ends))


def prices_of(given: list[list[Any]], schema: Schema) -> np.ndarray:
    """Each action's cost. Where it is several decisions, those of its parts add up."""
    if schema.amounts or (schema.grid and len(schema.grid.masses) < len(schema.grid.levels)):
        raise NatacError(
            "--cost prices single actions, and these amounts vary freely: take their cost off the "
            "reward's column, and name a column of costs in --outcomes."
        )
    prices: dict[bytes, float] = {}
    for label, price in given:
        if prices.setdefault(_priced(label, schema).tobytes(), price) != price:
            raise NatacError(f"--cost gives {label!r} two prices: keep one.")
    return np.sum([np.frombuffer(key, bool) * price for key, price in prices.items()], axis=0)


def _priced(label: Any, schema: Schema) -> np.ndarray:
    """Flags for the actions that a label names: one, or all that have it as a part."""
    if (code := schema.action_named(label)) < len(schema.actions):
        return np.arange(len(schema.actions)) == code
    found = []
    for name, cells in schema.parts.items():
        known, own = Labels(dict.fromkeys(cells)), str(label).removeprefix(f"{name}=")
        if known.named(own) < len(known):
            found.append(np.array([known.code(x) == known.named(own) for x in cells]))
    if len(found) > 1:
        raise NatacError(
            f"--cost names {label!r}, which two decisions have: write its column first, as in "
            f"{next(iter(schema.parts))}={label}=4.5."
        )
    if not found:
        cure = f"choose from {', '.join(map(str, schema.actions.labels[:24]))}"
        cure = "give each action a --cost of its own" if "=" in str(label) else cure
        raise NatacError(f"--cost names {label!r}, which the log never took: {cure}.")
    return found[0]


def _currency(column: pl.Series) -> str:
    if column.dtype != pl.String:
        return ""
    return next(iter(column.head(1000).str.extract(f"({CURRENCY})").drop_nulls()), "")
