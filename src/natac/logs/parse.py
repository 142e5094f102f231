"""One batch of a log's rows, checked cell by cell and turned into typed columns."""

from collections import Counter
from typing import Any

import numpy as np
import polars as pl

from natac.errors import NatacError, typed, warn
from natac.logs.amounts import Counts, Grid
from natac.logs.cells import NO_VALUE, Numbers, number_share
from natac.logs.columns import Columns, Layout
from natac.logs.context import Context
from natac.logs.labels import (
    FLAGS,
    JOINT,
    Label,
    count_labels,
    id_text,
    label_column,
    label_key,
    told_apart,
)
from natac.logs.outcomes import Outcomes
from natac.logs.schema import amount_cells, category_cells, open_flags
from natac.logs.segments import Segments
from natac.logs.several import SeveralAmounts
from natac.logs.state import quantity_cure
from natac.logs.tables import LINE, PLACE, Table
from natac.logs.times import Times, looks_like_time
from natac.logs.weights import Weights

MAX_ACTIONS = 500
MAX_LABELS = 1_000_000
FEWEST_UNEXPLORED = 20
"""Fewer empty propensities are a slip, and no earlier log."""
DAY_AND_MONTH = r"^([0-3]\d\.(0[1-9]|[1-3]\d)\.?|[0-3]\d(0[1-9]|[1-3]\d)((19|20)\d\d|[12]\d))$"
"""Dates that pass for numbers: 31.12, 311223 and 31122023."""


class Parser:
    """Its frames have the columns `position`, `episode`, `order`, `action`, `terminated`,
    `truncated`, `propensity`, numbered `q` and `c` columns, and those that begin with `amount:`,
    `p:`, `allowed:` or `outcome:`."""

    def __init__(
        self, first: Table, columns: Columns, layout: Layout, numbers: Numbers, seed: int
    ) -> None:
        self.context = Context(first, columns, layout, numbers, seed)
        self.outcomes = Outcomes(first, columns, layout, numbers)
        self.weights = Weights(first, columns, numbers)
        self.segments = Segments(first, columns, layout, numbers) if columns.by else None
        self.columns, self.layout, self.numbers = columns, layout, numbers
        self.unexplored = self._decisions = 0
        """The rows with no propensity, in a log that has the column."""
        self._first_unexplored: Table | None = None
        self.times = Times(columns.date_order, numbers.known.date_order)
        self.label_counts: dict[str, Counter[Label]] = {}
        self._decimals: dict[str, dict[str, set[Label]]] = {}
        """By column and by file, the labels that look like 1.10."""
        self.amounts = Counts()
        self.several = SeveralAmounts(layout.amounts, numbers) if layout.amounts else None
        self._inverse_propensities, self._largest_propensity = np.zeros(2), 0.0
        self.missing: Counter[str] = Counter()
        self.rows = self._flagged_ends = 0
        self._ended = True
        step = layout.roles.get("step")
        self._timed = step is not None and looks_like_time(first.frame[step])

    def parse(self, table: Table) -> pl.DataFrame:
        roles, layout, numbers = self.layout.roles, self.layout, self.numbers
        if total := table.total_row():
            raise NatacError(f"{total}; delete that row.")
        reward = numbers.read(table, roles["reward"], "mend the cell", FLAGS)
        parsed = (self.several.parse if self.several else self._action)(table, ~np.isnan(reward))
        decided = parsed["action"].is_not_null().to_numpy()
        parsed |= self.outcomes.parse(table, reward, decided)
        parsed |= self.weights.parse(table, decided)
        parsed |= self.segments.parse(table) if self.segments else {}
        for role in ("terminated", "truncated"):
            if role in roles:
                parsed[role] = numbers.flags(table, roles[role]) == 1
        parsed |= self._position(table, parsed, decided)
        explored = decided
        if name := roles.get("propensity"):
            explored = self._explored(table, name, decided)
            if self.columns.amount:
                values = self._probability_or_density(table, name, explored)
            else:
                values = self._probability(table, name, explored, True)
            parsed["propensity"] = np.where(decided & ~explored, np.nan, values)
        for key, name in layout.probabilities.items():
            parsed[f"p:{key}"] = self._probability(table, name, explored, False)
        for key, name in layout.allowed.items():
            parsed[f"allowed:{key}"] = open_flags(table, name, numbers, decided)
        for place, name in enumerate(layout.quantities):
            parsed[f"q{place}"] = values = numbers.read(table, name, quantity_cure(name))
            self.missing[name] += int(np.isnan(values).sum())
        for place, name in enumerate(layout.categories):
            parsed[f"c{place}"] = cells = category_cells(table, name)
            self.missing[name] += cells.null_count()
            self._count_labels(table, cells, name)
        timed = {roles["step"]: parsed["order"]} if self._timed and "step" in parsed else {}
        parsed |= self.context.parse(table, decided, timed)
        parsed["position"] = np.arange(self.rows, self.rows + len(decided), dtype=np.uint32)
        self.rows += len(decided)
        return pl.DataFrame(parsed).with_columns(table.frame[PLACE], table.frame[LINE])

    def _action(self, table: Table, has_reward: np.ndarray) -> dict[str, Any]:
        action_name, no_reward = self.layout.roles["action"], pl.Series(~has_reward)
        if self.columns.amount:
            cure = "write the number alone, 0 for none, or leave out --amount"
            amounts = amount_cells(table, action_name, self.numbers, cure)
            action = pl.Series(amounts, nan_to_null=True)
        else:
            action = label_column(table.frame[action_name])
        if action.dtype == pl.String:
            no_value = action.str.to_lowercase().is_in(NO_VALUE).fill_null(False)
            action = action.set(no_value & (no_reward | (number_share(action) == 1)), None)
        cure = "write 0 for none" if self.columns.amount else "name the action otherwise"
        table.refuse(
            action.is_null() & ~no_reward,
            action_name,
            f"there is a reward but no action, since {{}} counts as missing; {cure}, "
            "or delete the row if it is a total",
        )
        if self.columns.amount:
            self.amounts = self.amounts.including(action.drop_nulls().to_numpy())
        else:
            self._count_actions(table, action, action_name)
        return {"action": action}

    def _count_actions(self, table: Table, actions: pl.Series, name: str) -> None:
        if (distinct := actions.drop_nulls().n_unique()) <= 10 * MAX_ACTIONS:
            self._count_labels(table, actions, name)
            del self.label_counts[name][None]
            distinct = len(set(map(label_key, self.label_counts[name])))
        if distinct > MAX_ACTIONS:
            numeric = number_share(actions.cast(pl.String).str.split(JOINT).list.first()) >= 0.5
            cure = "say --amount if it is a dose or a price" if numeric else "merge some of them"
            raise NatacError(
                f"Column {name!r} has {distinct:,} distinct values, but actions are labels "
                f"and the limit is {MAX_ACTIONS}: {cure}."
            )

    def told_apart(self, name: str) -> set[str]:
        """One file may well write 2.5 where another writes 2.50."""
        return set().union(*map(told_apart, self._decimals.get(name, {}).values()))

    def _count_labels(self, table: Table, cells: pl.Series, name: str) -> None:
        if cells.dtype == pl.String:
            decimals = table.frame.select(PLACE, label=cells).filter(
                pl.col("label").str.contains(r"^-?\d+[.,]\d+$")
            )
            for place, label in decimals.unique().iter_rows():
                self._decimals.setdefault(name, {}).setdefault(place, set()).add(label)
        counts = self.label_counts.setdefault(name, Counter())
        counts.update(count_labels(cells))
        if len(counts) > MAX_LABELS:
            raise NatacError(
                f"Column {name!r} is past the limit of {MAX_LABELS:,} labels: --ignore it."
            )

    def _position(
        self, table: Table, parsed: dict[str, Any], decided: np.ndarray
    ) -> dict[str, Any]:
        roles = self.layout.roles
        number = np.arange(self.rows, self.rows + len(decided))
        episode: Any
        if self.columns.one_step:
            table.refuse(
                ~decided, roles["action"], "there is no action; fill it in or delete the row"
            )
            return {"episode": number, "order": number}
        if self.columns.continuing:
            episode = np.zeros_like(number)
        elif "episode" in roles:
            episode = table.frame[roles["episode"]]
            table.refuse(episode.is_null(), roles["episode"], "{} names no episode; fill it in")
            episode = id_text(episode)
        else:
            ends = parsed.get("terminated", False) | parsed.get("truncated", False) | ~decided
            # A closing observation belongs with the rows before it, even if one flagged the end.
            begins = decided & np.append(self._ended, ends[:-1])
            episode = self._flagged_ends + np.cumsum(begins)
            self._flagged_ends, self._ended = episode[-1], ends[-1]
        if "step" not in roles:
            return {"episode": episode, "order": number}
        name = roles["step"]
        order = self.times.read(table, name) if self._timed else self._step_numbers(table, name)
        table.refuse(np.isnan(order), name, "{} gives no step; fill it in")
        return {"episode": episode, "order": order, "step": table.frame[name]}

    def _step_numbers(self, table: Table, name: str) -> np.ndarray:
        cure = "steps are numbers, or times such as 2024-01-31 14:30"
        order, cells = self.numbers.read(table, name, cure), table.frame[name]
        if cells.dtype == pl.String:
            date = cells.str.contains(DAY_AND_MONTH).all() & cells.str.starts_with("0")
            ragged = cells.str.extract(r"\.(\d+)$").str.len_bytes().drop_nulls().n_unique() > 1
            version = ragged & cells.str.contains(r"\.\d*[1-9]0+$")
            table.refuse(date | version, name, f"{{}} may not sort as the number it seems; {cure}")
        return order

    def _explored(self, table: Table, name: str, decided: np.ndarray) -> np.ndarray:
        """The rows that have a propensity. An old log beside act's tables has none."""
        empty = decided & np.isnan(self.numbers.read(table, name, "mend the cell"))
        if empty.any() and not self.unexplored:
            self._first_unexplored = Table(table.frame.filter(empty).head(1))
        self.unexplored += int(empty.sum())
        self._decisions += int(decided.sum())
        return decided & ~empty

    def check_unexplored(self) -> None:
        is_a_slip = not FEWEST_UNEXPLORED <= self.unexplored < self._decisions
        if self._first_unexplored and is_a_slip:
            name = self.layout.roles["propensity"]
            self._probability(self._first_unexplored, name, np.ones(1, bool), True)

    def _probability(self, table: Table, name: str, decided: np.ndarray, taken: bool) -> np.ndarray:
        values = self.numbers.read(table, name, "mend the cell")
        valid = (values > 0 if taken else values >= 0) & (values <= 1 + 1e-6)
        limits = "above 0 and at most 1, for the logged action" if taken else "from 0 to 1"
        table.refuse(decided & ~valid, name, f"{{}} must be a probability {limits}")
        return np.where(decided, values, 1.0)

    def _probability_or_density(self, table: Table, name: str, decided: np.ndarray) -> np.ndarray:
        """Which it is shows only at the end, in `propensities_fit`."""
        values = np.where(decided, self.numbers.read(table, name, "mend the cell"), 1.0)
        cure = f"mend it, or say {typed('--ignore', name)}"
        table.refuse(~(values > 0), name, f"{{}} must be above 0; {cure}")
        inverse = 1 / np.maximum(values[decided], 1e-6)
        self._inverse_propensities += inverse.sum(), inverse @ inverse
        self._largest_propensity = max(self._largest_propensity, values.max())
        return values

    def propensities_fit(self, grid: Grid | None) -> bool:
        """Whether the propensities and p_ columns are the probabilities of the grid's levels. If
        they are, 1/p averages the number of levels that were open."""
        name = self.layout.roles.get("propensity")
        fit = bool(grid and grid.holds(self.amounts.values))
        if fit and name and not self.layout.probabilities:
            total, squares = self._inverse_propensities
            rows = self.amounts.rows.sum() - self.unexplored
            excess = total - rows * len(self.amounts.values)
            slack = 0.2 * total + 3 * np.sqrt(max(squares - total**2 / rows, 0))
            in_range = excess < slack and (excess > -slack or bool(self.layout.allowed))
            fit = in_range and self._largest_propensity <= 1 + 1e-6
        if not fit and name and self.columns.propensity:
            raise NatacError(
                f"Column {name!r} can't serve as --propensity, since a density, or the chance of "
                f"one exact amount, is not the chance of a level: say {typed('--ignore', name)} "
                "in its place, and the logging policy is estimated."
            )
        if not fit and (name or self.layout.probabilities):
            warn(
                f"{f'Column {name!r} is' if name else 'The p_ columns are'} not used, since a "
                "density, or the chance of one exact amount, is not the chance of a level. The "
                "logging policy is estimated, so the state or --adjust must hold its causes."
            )
        return fit
