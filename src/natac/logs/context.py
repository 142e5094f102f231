"""Columns that the verdict uses and the policy may not: causes, times, units and proposals."""

import re
from collections import Counter
from typing import Any

import numpy as np
import polars as pl

from natac.episodes import MAX_GROUPS, NO_ACTION, ColumnNames
from natac.errors import NatacError, typed, warn
from natac.logs.cells import Numbers, is_missing, number_share
from natac.logs.columns import Columns, Layout
from natac.logs.labels import Label, Labels, count_labels, id_text, label_column
from natac.logs.leaks import Decisions, leaks_by_content, refuse_two_readings
from natac.logs.schema import amount_cells, category_cells, side_by_side
from natac.logs.state import SERIAL_DAYS, not_a_state, quantity_cure
from natac.logs.tables import Table, require, same_name
from natac.logs.times import DAY, Times, holds_times, looks_like_time

HOUR = DAY // 24
DAY_CODES = 4096
SERIAL_1970 = 25_569
MAX_EMPTY_TIMES = 0.05
"""A time that is often empty, such as that of a purchase, is likely to follow the decision."""
OWN_TIME = (
    r"((decision|action|event|log|row)_?)?(date|time|date_?time|time_?stamp|ts|day|week|month)"
)
LATER_TIME = (
    r"(^|_)(discharg|clos|end|resol|deliver|paid|cancel|churn|death|died|left|exit|complet|return"
    r"|finish|ship|conver|purchas|updat|last)"
)


class Clusters:
    """Numbers an id's values in a random order. Past `MAX_GROUPS`, several share a number."""

    def __init__(self, seed: int) -> None:
        self._seed, self._seen = seed, np.zeros(0, np.uint64)

    def __len__(self) -> int:
        return min(len(self._seen), MAX_GROUPS)

    def hashes(self, column: pl.Series) -> np.ndarray:
        hashes = id_text(column).hash(self._seed).to_numpy()
        self._seen = np.union1d(self._seen, hashes)[: MAX_GROUPS + 1]
        return hashes

    def numbers(self, hashes: np.ndarray) -> np.ndarray:
        few = len(self._seen) <= MAX_GROUPS
        return (self._seen.searchsorted(hashes) if few else hashes % MAX_GROUPS).astype(np.int16)


class Context:
    """Settled on a log's first batch. `parse` then sees every batch, and `link` every shard."""

    def __init__(
        self, first: Table, columns: Columns, layout: Layout, numbers: Numbers, seed: int
    ) -> None:
        self._numbers, self._amount = numbers, columns.amount
        self.unit = columns.unit and require(first, columns.unit, "named by --unit")
        self.proposed = columns.proposed and require(first, columns.proposed, "named by --proposed")
        state = [*layout.quantities, *layout.categories]
        adjust = [name for name in dict.fromkeys(columns.adjust) if name not in state]
        for role in {"action", "reward", "terminated", "truncated"} & layout.roles.keys():
            if (name := layout.roles[role]) in (*adjust, self.unit):
                raise NatacError(
                    f"Column {name!r} is not known before acting, so it can't be in --adjust or "
                    "--unit: take it out."
                )
        spare = [name for name in layout.spare if name not in state]
        step = [x for x in [layout.roles.get("step")] if x and looks_like_time(first.frame[x])]
        self.times = [x for x in adjust if _is_time(first.frame[x])]
        self.times += [x for x in (*step, *spare) if x not in adjust and _dates_rows(first, x)]
        self.clocks = {x: Times(columns.date_order, numbers.known.date_order) for x in self.times}
        sample = Decisions(first, layout.roles, numbers, len(layout.spare), columns.randomised)
        unnamed = [name for name in self.times if name not in (*adjust, *step)]
        for name in self._later_times(first, sample, unnamed, state):
            self.times.remove(name)
        others = [name for name in adjust if name not in self.times]
        labelled = {*columns.categorical, *first.labelled} - {*columns.quantity}
        self.quantities = [
            x for x in others if x not in labelled and number_share(first.frame[x]) >= 0.5
        ]
        self.categories = [name for name in others if name not in self.quantities]
        self._counts: dict[str, Counter[Label]] = {x: Counter() for x in self.categories}
        self._labels: dict[str, Labels] = {}

        independent = not (self.unit or columns.continuing or columns.count)
        self.ids = [x for x in spare if independent and _may_be_an_id(first.frame[x])]
        self._numbered = [x for x in self.ids if number_share(first.frame[x]) >= 0.5]
        unused = [x for x in spare if x not in self.times and not not_a_state(first.frame[x])]
        leaks = leaks_by_content(sample, unused, columns.one_step)
        self.unused = [name for name in unused if name not in leaks or not leaks[name].certain]
        self.units = Clusters(seed)

    def _later_times(
        self, first: Table, sample: Decisions, names: list[str], state: list[str]
    ) -> list[str]:
        """The decision's own time is a cause of the action. A later one, such as a discharge, is a
        result, and adjusting for it would hide the effect. Their contents can look alike."""
        leaks = {}
        for name in names if len(sample.reward) else ():
            if re.fullmatch(OWN_TIME, same_name(name)):
                continue
            moments = self._read_times(first, name, None)[0]
            steps = np.diff(moments[~np.isnan(moments)])
            orders_the_log = min(np.sum(steps < 0), np.sum(steps > 0)) < 0.01 * len(steps)
            if orders_the_log and not re.search(LATER_TIME, same_name(name)):
                continue
            values = moments[sample.places]
            if sample.tells_reward(values) and sample.moves(
                values, list(map(sample.values, state))
            ):
                leaks[name] = sample.moved("holds a time that goes with the reward")
        refuse_two_readings(leaks, may_be_state=False)
        for name, leak in leaks.items():
            warn(f"Column {name!r} {leak.reason}, so the verdict leaves it out.")
        return list(leaks)

    @property
    def adjusted(self) -> list[str]:
        return [*self.quantities, *self.categories, *self.times]

    def labels(self, name: str) -> Labels:
        """Of one of the `categories`, once every batch has been parsed."""
        if name not in self._labels:
            self._labels[name] = Labels().extended(self._counts[name], name, False)
        return self._labels[name]

    def names(self, layout: Layout) -> ColumnNames:
        clocks = [name for name in self.times for _ in ("day", "weekday", "hour")]
        proposed = [self.proposed] if self.proposed else []
        return ColumnNames(
            [*layout.quantities, *self.quantities, *self.times, *proposed * self._amount],
            [*layout.categories, *self.categories, *clocks, *proposed * (not self._amount)],
            self.ids,
            self.unit,
        )

    def parse(self, table: Table, decided: np.ndarray, read: dict[str, Any]) -> dict[str, Any]:
        """`read` holds the times that have been read already, by column."""
        parsed: dict[str, Any] = {}
        for name in self.quantities:
            parsed[f"cause:{name}"] = self._numbers.read(table, name, quantity_cure(name))
        for name in self.categories:
            parsed[f"cause:{name}"] = cells = category_cells(table, name)
            self._counts[name].update(count_labels(cells))
        for name in self.times:
            parsed[f"cause:{name}"], parsed[f"day:{name}"] = self._read_times(
                table, name, read.get(name)
            )
        for needed, what in ((self.unit, "names no unit"), (self.proposed, "proposes no action")):
            if needed:
                empty = table.frame[needed].is_null().to_numpy()
                table.refuse(empty & decided, needed, f"{{}} {what}; fill it in")
        if self.unit:
            parsed["unit"] = self.units.hashes(table.frame[self.unit])
        for name in self.ids:  # Numbers keep their order, which tells an age from an id.
            cells = id_text(table.frame[name])
            ids = cells.cast(pl.UInt64, strict=False) if name in self._numbered else cells.hash()
            parsed[f"id:{name}"] = ids.fill_null(cells.hash())
        if self.proposed and self._amount:
            parsed["proposed"] = amount_cells(table, self.proposed, self._numbers, "mend the cell")
            problem = "{} proposes no amount; write 0 for none"
            table.refuse(np.isnan(parsed["proposed"]) & decided, self.proposed, problem)
        elif self.proposed:
            parsed["proposed"] = label_column(table.frame[self.proposed])
        return parsed

    def _read_times(
        self, table: Table, name: str, known: np.ndarray | None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Microseconds, and a code for the day."""
        column = table.frame[name]
        moments = np.full(len(column), np.nan) if known is None else known
        try:
            if known is None:
                filled = (~is_missing(column)).to_numpy()
                moments[filled] = self._moments(Table(table.frame.filter(filled)), name)
        except NatacError as error:
            warn(f"{error} For now, the verdict takes each value of {name!r} as a label.")
            return moments, (column.hash() % DAY_CODES).to_numpy().astype(np.int32)
        return moments, (np.nan_to_num(moments) // DAY % DAY_CODES).astype(np.int32)

    def _moments(self, table: Table, name: str) -> np.ndarray:
        column = table.frame[name]
        if looks_like_time(column):
            return self.clocks[name].read(table, name)
        # A spreadsheet's days, or counted from 1970 in a unit that the size shows.
        # Any other number keeps its order.
        counts = self._numbers.read(table, name)
        if (
            SERIAL_DAYS[0] <= np.nanmin(counts, initial=np.inf)
            and np.nanmax(counts, initial=0) <= SERIAL_DAYS[1]
        ):
            return (counts - SERIAL_1970) * DAY
        return counts * 1000.0 ** np.clip(5 - np.log10(np.maximum(counts, 1)) // 3, -1, 2)

    def link(self, table: Table, actions: Labels, action: np.ndarray, start: np.ndarray) -> Any:
        """The fields of `Rows` that are ours. `start` is the first row of each row's episode."""
        frame, count = table.frame, len(action)
        causes = [frame[f"cause:{name}"].to_numpy() for name in (*self.quantities, *self.times)]
        codes = [self.labels(name).codes(frame[f"cause:{name}"]) for name in self.categories]
        for name in self.times:
            hours = np.nan_to_num(frame[f"cause:{name}"].to_numpy()) // HOUR
            codes += [frame[f"day:{name}"].to_numpy(), hours // 24 % 7, hours % 24]
        if self.proposed and self._amount:  # A closing row keeps the last one, if it has none.
            causes.append(frame["proposed"].fill_nan(None).forward_fill().to_numpy())
        elif self.proposed:
            codes.append(self._proposals(table, actions, action))
        hashes = [frame["unit"].to_numpy()] if self.unit else []
        for units in hashes:
            problem = f"the episode's {self.unit!r} changes here; name a --unit that does not"
            table.refuse((units != units[start]) & (action != NO_ACTION), None, problem)
        return {
            "context_quantities": side_by_side(causes, count, float),
            "context_categories": side_by_side(codes, count, np.int32),
            "ids": side_by_side([frame[f"id:{x}"].to_numpy() for x in self.ids], count, np.uint64),
            "unit": side_by_side(hashes, count, np.uint64),
            "group": self.units.numbers(hashes[0][start]) if hashes else np.zeros(count, np.int16),
        }

    def _proposals(self, table: Table, actions: Labels, action: np.ndarray) -> np.ndarray:
        codes = actions.codes(table.frame["proposed"])
        unknown = codes == len(actions)
        for row in np.flatnonzero(unknown & (action != NO_ACTION))[:1].tolist():
            raise NatacError(
                f"{table.where(row)}, column {self.proposed!r}: the log never took action "
                f"{table.frame['proposed'][row]!r}, so it can't be judged; propose one of "
                f"{', '.join(map(str, actions.labels[:20]))}."
            )
        return np.where(unknown, np.roll(codes, 1), codes)  # A closing row keeps the last one.


def _is_time(column: pl.Series) -> bool:
    return column.dtype != pl.Duration and holds_times(column)


def _dates_rows(first: Table, name: str) -> bool:
    column = first.frame[name]
    empty = is_missing(column).sum() / len(column)
    if empty == 1 or not _is_time(column):
        return False
    if empty > MAX_EMPTY_TIMES:
        warn(
            f"The times in {name!r} are often missing, so they may follow the decision, and the "
            f"verdict leaves them out; if they were known before it, say "
            f"{typed('--adjust', name)}."
        )
    return empty <= MAX_EMPTY_TIMES


def _may_be_an_id(column: pl.Series) -> bool:
    if holds_times(column):
        return False
    cells = column.drop_nulls().cast(pl.String)
    is_amount = number_share(column) >= 0.5 and not cells.str.contains(r"^\d+(\.0+)?$").all()
    return not is_amount and 1 < cells.n_unique() < len(cells)
