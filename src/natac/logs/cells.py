"""Reading cells as numbers, flags and times: on purpose, and never by a silent guess."""

import warnings
from datetime import UTC, datetime
from typing import Any

import numpy as np
import polars as pl
from dateutil import parser as dates

from natac.logs.tables import Table

NO_VALUE = ["na", "n/a", "#n/a", "nan", "null", "<na>", "\\n"]
MISSING = [*NO_VALUE, "none", "-", "–", "—", "?", "."]
FLAGS = {
    **dict.fromkeys(["true", "yes", "t", "y", "wahr", "vrai"], 1.0),
    **dict.fromkeys(["false", "no", "f", "n", "falsch", "faux"], 0.0),
}
_DAY_AND_MONTH = r"^(\d{1,2})[/.-](\d{1,2})[/.-]\d{2,4}\b"
_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_TIME = (
    rf"(?i)^\d{{4}}[/.-]\d{{1,2}}[/.-]\d{{1,2}}|^\d{{4}}-\d\d$|{_DAY_AND_MONTH}|^\d{{1,2}}:\d\d"
    rf"|\b{_MONTH}[ -]\d{{1,2}}\w*,? \d{{4}}|\d[ .-]+{_MONTH}[ ,-]+\d\d"
)


def is_missing(column: pl.Series) -> pl.Series:
    if column.dtype != pl.String:
        return column.is_null()
    return column.is_null() | column.str.to_lowercase().is_in(MISSING).fill_null(False)


def _parse(column: pl.Series, mark: str) -> pl.Series:
    """Null where a cell is not a number with this decimal mark."""
    point, thousands = (r"\.", ",") if mark == "point" else (",", r"\.")
    text = (
        column.str.replace_all("[−–]", "-")
        .str.replace_all(r"^'|\s*[$€£¥₹]\s*", "")
        .str.replace_all(r"(\d)[\s'’](\d{3})\b", "$1$2")
        .str.replace_all(r"(\d)[\s'’](\d{3})\b", "$1$2")
        .str.replace(r"^\((.*)\)$|^([\d.,]+)-$", "-$1$2")
    )
    divisor = 1 + 99 * text.str.ends_with("%").cast(pl.Int8)
    text = text.str.replace(r"\s*%$", "")
    shape = rf"^[+-]?(\d*|[1-9]\d{{0,2}}({thousands}\d{{3}})+)({point}\d*)?([eE][+-]?\d+)?$"
    plain = text.str.replace_all(thousands, "").str.replace(point, ".")
    return (plain.cast(pl.Float64, strict=False) / divisor).set(~text.str.contains(shape), None)


def number_share(column: pl.Series) -> float:
    """How many of the cells that hold something look like a number."""
    if column.dtype != pl.String:
        return float(column.dtype.is_numeric())
    present = column.gather_every(len(column) // 20_000 + 1)
    present = present.filter(~is_missing(present))
    either = _parse(present, "point").is_not_null() | _parse(present, "comma").is_not_null()
    return float(either.sum()) / len(present) if len(present) else 1.0


class Numbers:
    """Reads one log's numbers, with the decimal mark that each column shows."""

    def __init__(self, first: Table, decimal: str | None) -> None:
        self._first, self._given = first, decimal
        self._marks: dict[str, str] = {}

    def read(self, table: Table, name: str, cure: str = "mend or empty the cell") -> np.ndarray:
        """NaN where a cell is missing. Anything else that is no number is refused."""
        column = table.frame[name]
        if column.dtype == pl.String:
            values = self._from_text(table, name)
        elif column.dtype.is_numeric() or column.dtype in (pl.Boolean, pl.Null):
            values = column.cast(pl.Float64)
        else:
            values = pl.Series([None] * len(column), dtype=pl.Float64)
        bad = ~values.abs().lt(1e30).fill_null(False)
        if bad.any():
            table.refuse(bad & ~is_missing(column), name, f"{{}} is not a usable number; {cure}")
        return values.to_numpy()

    def _from_text(self, table: Table, name: str) -> pl.Series:
        column = table.frame[name]
        values = column.cast(pl.Float64, strict=False)
        plain = values.null_count() == column.null_count()
        # 1.234 alone may be a thousand; beside any other kind of fraction, it can't be.
        fractions = column.filter(column.str.contains(".", literal=True))
        if plain and self._given != "comma" and self._marks.get(name) != "comma":
            if not len(fractions):
                return values
            if not fractions.str.contains(r"^[+-]?[1-9]\d{0,2}\.\d{3}$").all():
                self._marks[name] = "point"
                return values
        flags = column.str.to_lowercase().replace_strict(FLAGS, default=None)
        return _parse(column, self._mark(table, name)).fill_null(flags)

    def _mark(self, table: Table, name: str) -> str:
        if mark := self._given or self._marks.get(name):
            return mark
        column = table.frame[name]
        shown = _shown_mark(column)
        unclear = (_parse(column, "point") != _parse(column, "comma")).fill_null(False)
        if not shown and unclear.any():
            marks = {_shown_mark(self._first.frame[x].head(5000)) for x in self._first.names} - {
                None
            }
            with_commas = column.filter(unclear).str.contains(",").any()
            shown = marks.pop() if len(marks) == 1 else None if marks or with_commas else "point"
            if not shown:
                problem = "{} reads two ways; say --decimal point or --decimal comma"
                table.refuse(unclear, name, problem)
        if shown:
            self._marks[name] = shown
        return shown or "point"

    def flags(self, table: Table, name: str) -> np.ndarray:
        """1, 0, or NaN where the cell is empty."""
        values = self.read(table, name, "write true or false, or 1 or 0")
        bad = ~np.isnan(values) & (values != 0) & (values != 1)
        table.refuse(bad, name, "{} is no flag; write true or false, or 1 or 0")
        return values


def _shown_mark(column: pl.Series) -> str | None:
    """The mark under which more cells can be read."""
    if column.dtype != pl.String:
        return None
    point, comma = (_parse(column, mark).null_count() for mark in ("point", "comma"))
    return None if point == comma else "point" if point < comma else "comma"


def looks_like_time(column: pl.Series) -> bool:
    if column.dtype != pl.String:
        return column.dtype.is_temporal()
    cells = column.drop_nulls().head(1000)
    return len(cells) > 0 and 2 * cells.str.contains(_TIME).sum() > len(cells)


class Times:
    """Reads one log's times as microseconds. Only their order matters."""

    def __init__(self, date_order: str | None) -> None:
        self._order = date_order

    def read(self, table: Table, name: str) -> np.ndarray:
        column = table.frame[name]
        if column.dtype != pl.String:
            return column.to_physical().cast(pl.Float64).to_numpy()
        first, second = (column.str.extract(_DAY_AND_MONTH, part).cast(pl.Int8) for part in (1, 2))
        if self._order is None and (first > 12).any() != (second > 12).any():
            self._order = "dmy" if (first > 12).any() else "mdy"
        if self._order:
            month = second if self._order == "dmy" else first
            table.refuse(month > 12, name, f"{{}} is not in {self._order} order; use one order")
            return self._read(table, name, self._order == "dmy")
        times = self._read(table, name, day_first=False)
        if (first != second).any():
            other = self._read(table, name, day_first=True)
            if (first > 12).any() or (
                np.argsort(times, stable=True) != np.argsort(other, stable=True)
            ).any():
                problem = "{} may be day or month first; say --date-order dmy or --date-order mdy"
                table.refuse(first != second, name, problem)
        return times

    def _read(self, table: Table, name: str, day_first: bool) -> np.ndarray:
        column = table.frame[name]
        cells = column.drop_nulls().unique()
        parsed = pl.Series([_moment(cell, day_first) for cell in cells], dtype=pl.Float64)
        times = column.replace_strict(cells, parsed, default=None, return_dtype=pl.Float64)
        table.refuse(times.is_null(), name, "{} is not a time; write it as 2024-01-31 14:30")
        return times.to_numpy()


def _moment(text: str, day_first: bool) -> Any:
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        try:
            with warnings.catch_warnings(action="ignore"):
                year_first = text[:4].isdigit()
                moment = dates.parse(
                    text, default=datetime(2000, 1, 1), dayfirst=day_first and not year_first
                )
        except (ValueError, OverflowError):
            return None
    return round(moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() * 1e6)
