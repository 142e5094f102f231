"""Rows that remember where they came from, and how their columns are found by name."""

import re
from dataclasses import dataclass
from typing import Any

import polars as pl

from natac.errors import NatacError
from natac.logs.labels import fold

PLACE = "\0place"
LINE = "\0line"
ROLES = ("action", "reward", "episode", "step", "propensity", "terminated", "truncated")


@dataclass(frozen=True)
class Table:
    """Some rows. Besides the user's columns, the frame has `PLACE` and `LINE`."""

    frame: pl.DataFrame
    dialect: str = ""
    """What parts the cells: a separator, or "sheet". Empty for typed data, and for one column."""
    labelled: frozenset[str] = frozenset()
    """The columns that their source types as categories, even if they hold numbers."""

    @classmethod
    def at(cls, frame: pl.DataFrame, place: str, lines: Any, dialect: str = "") -> "Table":
        frame = frame.with_columns(pl.Series(LINE, lines, pl.Int64))
        return cls(frame.with_columns(pl.lit(place, pl.Categorical).alias(PLACE)), dialect)

    @property
    def names(self) -> list[str]:
        return [name for name in self.frame.columns if name not in (PLACE, LINE)]

    def where(self, row: int) -> str:
        return f"{self.frame[PLACE][row]} {self.frame[LINE][row]}"

    def total_row(self) -> str | None:
        """A complaint, if the last row is labelled as a sum of the others."""
        for name, cell in self.frame.row(-1, named=True).items():
            label = re.fullmatch(r"(?i)(grand |sub)?totals?:?|sum:?", str(cell))
            if label and (self.frame[name] == cell).sum() == 1:
                return (
                    f"{self.where(-1)}, column {name!r}: {cell!r} looks like a spreadsheet's total"
                )
        return None

    def refuse(self, bad: Any, column: str | None, problem: str) -> None:
        """Raise for the first row where `bad` holds. `{}` in the problem stands for its cell."""
        for row in pl.Series(bad).fill_null(False).arg_true().head(1):
            if column is None:
                raise NatacError(f"{self.where(row)}: {problem}.")
            cell = self.frame[column][row]
            shown = "an empty cell" if cell in (None, "") else repr(str(cell)[:60])
            raise NatacError(
                f"{self.where(row)}, column {column!r}: {problem.replace('{}', shown)}."
            )


def same_name(name: str) -> str:
    """Column names match in any letter case, and with a space for an underscore."""
    return re.sub(r"[\s_]+", "_", fold(name).strip())


def find_column(names: list[str], wanted: str) -> str | None:
    if wanted in names:
        return wanted
    matches = [name for name in names if same_name(name) == same_name(wanted)]
    if len(matches) > 1:
        raise NatacError(
            f"Columns {matches[0]!r} and {matches[1]!r} are both {wanted!r}: rename one."
        )
    return matches[0] if matches else None


def require(table: Table, wanted: str, advice: str) -> str:
    if name := find_column(table.names, wanted):
        return name
    raise missing_columns("The table", {wanted: advice}, table.names)


def missing_columns(source: str, absent: dict[str, str], present: list[str]) -> NatacError:
    wanted = " and no column ".join(f"{name!r} ({advice})" for name, advice in absent.items())
    shown = ", ".join(name.strip()[:40] for name in present[:30])
    return NatacError(f"{source} has no column {wanted}; it has: {shown}.")
