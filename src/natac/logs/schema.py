"""What a fitted policy knows of its table: the state columns, and the labels."""

import re
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, field, replace
from typing import Any

import numpy as np
import polars as pl

from natac.episodes import States
from natac.logs.amounts import Grid, without_float_noise
from natac.logs.cells import NO_VALUE, Numbers, Spelling, is_missing, number_share
from natac.logs.labels import JOINT, Labels, label_column
from natac.logs.tables import Table


@dataclass(frozen=True)
class Schema:
    quantities: list[str]
    categories: dict[str, Labels]
    actions: Labels
    masked: bool
    """Whether the log had `allowed_` columns."""
    spelling: Spelling = field(default_factory=Spelling)
    grid: Grid | None = None
    """Where the action is an amount. The actions' labels are then its levels."""
    parts: dict[str, list[str]] = field(default_factory=dict)
    """Where an action is several decisions: by column, each action's label there."""
    amounts: dict[str, list[float]] = field(default_factory=dict)
    """Where it is several amounts: by column, the lowest and the highest. All share one label."""

    @property
    def state_columns(self) -> list[str]:
        return [*self.quantities, *self.categories]

    @property
    def missing_codes(self) -> list[int]:
        """For each category column, the code of an empty cell."""
        return [known.code(None) for known in self.categories.values()]

    def action_named(self, label: Any) -> int:
        """The code of an action that the user typed, or one past the last."""
        spellings = [label, int(label)] if isinstance(label, bool) else [label]
        if self.parts:
            parts = label if isinstance(label, list | tuple) else re.split(r"[,+]", str(label))
            spellings.append(JOINT.join(str(part).strip() for part in parts))
        return min(map(self.actions.named, spellings))

    def states(self, quantities: list[Any], categories: list[pl.Series], rows: int) -> States:
        codes = [
            x.codes(cells) for x, cells in zip(self.categories.values(), categories, strict=True)
        ]
        return States(side_by_side(quantities, rows, float), side_by_side(codes, rows, np.int32))

    def states_of(self, values: np.ndarray) -> States:
        """From (rows, state columns) of bare values. Quick enough to step a simulator with."""
        split = len(self.quantities)
        vocabularies = enumerate(self.categories.values(), split)
        codes = [[known.code(cell) for cell in values[:, n].tolist()] for n, known in vocabularies]
        return States(values[:, :split].astype(float), side_by_side(codes, len(values), np.int32))

    def by_name(self, states: States) -> dict[str, np.ndarray]:
        """The states as the user's own columns. An unknown category is None."""
        named = dict(zip(self.quantities, states.quantities.T, strict=True))
        for (name, known), codes in zip(self.categories.items(), states.categories.T, strict=True):
            plain = (codes < len(known)).all() and None not in known.labels
            labels = np.array(known.labels) if plain else np.array([*known.labels, None], object)
            named[name] = labels[np.minimum(codes, len(known))]
        return named

    def feeding(self, function: Callable[..., Any]) -> Callable[[States], Any]:
        """A user's function of named columns, as a function of `States`."""
        return lambda states: function(self.by_name(states))

    def to_json(self) -> dict[str, Any]:
        return {
            "quantities": self.quantities,
            "categories": {name: known.labels for name, known in self.categories.items()},
            "actions": self.actions.labels,
            "masked": self.masked,
            "spelling": self.spelling._asdict(),
            **({"grid": asdict(self.grid)} if self.grid else {}),
            **({"parts": self.parts} if self.parts else {}),
            **({"amounts": self.amounts} if self.amounts else {}),
        }

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "Schema":
        categories = {name: Labels(labels) for name, labels in stored["categories"].items()}
        actions, spelling = Labels(stored["actions"]), Spelling(**stored["spelling"])
        grid = Grid(**stored["grid"]) if "grid" in stored else None
        several = (stored.get(key, {}) for key in ("parts", "amounts"))
        return cls(
            stored["quantities"], categories, actions, stored["masked"], spelling, grid, *several
        )


def side_by_side(columns: list[Any], rows: int, dtype: Any) -> np.ndarray:
    stacked = np.column_stack(columns) if columns else np.zeros((rows, 0))
    return stacked.astype(dtype, copy=False)


def category_cells(table: Table, name: str) -> pl.Series:
    """Among numbers, any spelling of "missing" is an empty cell. Among words, only a few are."""
    column = label_column(table.frame[name])
    if column.dtype != pl.String:
        return column
    if number_share(column) == 1:
        return column.set(is_missing(column), None)
    spellings = [word for word in NO_VALUE if word != "na"]  # NA is also North America.
    return column.set(column.str.to_lowercase().is_in(spellings).fill_null(False), None)


def amount_cells(table: Table, name: str, numbers: Numbers, cure: str) -> np.ndarray:
    """NaN where a cell is empty. A 32-bit 0.1 is read as it prints."""
    if table.frame[name].dtype == pl.Float32:
        table = replace(table, frame=table.frame.with_columns(label_column(table.frame[name])))
    return without_float_noise(numbers.read(table, name, cure, words={}))


def open_flags(table: Table, name: str, numbers: Numbers, needed: Any = True) -> np.ndarray:
    """An `allowed_` column. Its cells may be empty in the rows where it is not `needed`."""
    flags, problem = numbers.flags(table, name), "{} does not say if the action is open"
    table.refuse(np.isnan(flags) & needed, name, f"{problem}; write 1 or 0")
    return flags != 0


def by_action(columns: Mapping[str, Any], actions: Labels, otherwise: np.ndarray) -> np.ndarray:
    """(rows, actions) from columns by their action's key, or no columns if there are none."""
    if not columns:
        return side_by_side([], len(otherwise), otherwise.dtype)
    # Of 1.1 and 1.10, the action's own spelling comes last, and so counts.
    keys = sorted(columns, key=lambda key: actions.named(key) < len(actions))
    by_code = {actions.code(key): columns[key] for key in keys}
    return np.column_stack([by_code.get(code, otherwise) for code in range(len(actions))])
