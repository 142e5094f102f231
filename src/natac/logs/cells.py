"""Reading cells as numbers and flags: on purpose, and never by a silent guess."""

from functools import cached_property
from typing import NamedTuple

import numpy as np
import polars as pl

from natac.logs.labels import FLAGS, WORDS
from natac.logs.tables import Table

NO_VALUE = ["na", "n/a", "#n/a", "nan", "null", "<na>", "\\n"]
MISSING = [*NO_VALUE, "none", "-", "–", "—", "?", "."]
TOO_LARGE = 1e30
CURRENCY = "[$€£¥₹]"


class Spelling(NamedTuple):
    """How a run's log was written, for a later table whose own cells don't show it."""

    decimal: str | None = None
    dialect: str = ""
    date_order: str | None = None


def is_missing(column: pl.Series) -> pl.Series:
    if column.dtype != pl.String:
        return column.is_null()
    return column.is_null() | column.str.to_lowercase().is_in(MISSING).fill_null(False)


def _parse(column: pl.Series, mark: str) -> pl.Series:
    """Null where a cell is not a number with this decimal mark."""
    plain = column if mark == "point" else column.str.replace_many([".", ","], ["_", "."])
    values = plain.cast(pl.Float64, strict=False)
    rest = (values.is_null() & column.is_not_null()).arg_true()
    rest = rest.filter(column[rest].str.contains(r"\d")) if len(rest) else rest
    return values.scatter(rest, _parse_formatted(column[rest], mark)) if len(rest) else values


def _parse_formatted(column: pl.Series, mark: str) -> pl.Series:
    """As spreadsheets show numbers: with thousands, a currency, a percent sign or brackets."""
    point, thousands = (r"\.", ",") if mark == "point" else (",", r"\.")
    text = (
        column.str.replace_all("[−–]", "-")
        .str.replace_all(rf"^'|\s*{CURRENCY}\s*", "")
        .str.replace(r"^\((.*)\)$|^([\d.,]+)-$", "-$1$2")
    )
    divisor = 1 + 99 * text.str.ends_with("%").cast(pl.Int8)
    text, gap = text.str.replace(r"\s*%$", ""), rf"[{thousands}\s'’]"
    shape = rf"^[+-]?(\d*|[1-9]\d{{0,2}}({gap}\d{{3}})+)({point}\d*)?([eE][+-]?\d+)?$"
    plain = text.str.replace_all(gap, "").str.replace(point, ".")
    return (plain.cast(pl.Float64, strict=False) / divisor).set(~text.str.contains(shape), None)


def number_share(column: pl.Series) -> float:
    """How many of the cells that hold something look like a number."""
    if column.dtype != pl.String:
        return float(column.dtype.is_numeric())
    sample = column.gather_every(len(column) // 5000 + 1).drop_nulls()
    numbers = sample.cast(pl.Float64, strict=False).is_not_nan().fill_null(False)
    rest = sample.filter(~numbers)
    rest = rest.filter(~is_missing(rest))
    words = _parse(rest.filter(_parse(rest, "point").is_null()), "comma").null_count()
    return 1 - words / max(int(numbers.sum()) + len(rest), 1)


def _shown_mark(column: pl.Series) -> str | None:
    """The mark under which more cells can be read."""
    if column.dtype != pl.String:
        return None
    marked = column.filter(column.str.contains_any([".", ","]))
    for cells in (marked.head(200), marked):
        point, comma = (_parse(cells, mark).null_count() for mark in ("point", "comma"))
        if point != comma:
            return "point" if point < comma else "comma"
    return None


class Numbers:
    """Reads one table's numbers, with the decimal mark that each column shows."""

    def __init__(self, first: Table, decimal: str | None, known: Spelling | None = None) -> None:
        self._top, self._dialect = first.frame.head(5000).rechunk(), first.dialect
        self._given, self.known = decimal, known or Spelling()
        self._marks: dict[str, str] = {}

    def spelling(self, date_order: str | None) -> Spelling:
        marks = {self._given} if self._given else set(self._marks.values())
        return Spelling(marks.pop() if len(marks) == 1 else None, self._dialect, date_order)

    def read(
        self,
        table: Table,
        name: str,
        cure: str = "mend or empty the cell",
        words: dict[str, float] = WORDS,
    ) -> np.ndarray:
        """NaN where a cell is missing. `words` count only in a column that has no numbers."""
        column = table.frame[name]
        if column.dtype.is_numeric() or column.dtype in (pl.Boolean, pl.Null):
            values = column.cast(pl.Float64)
            if name not in self._marks and (values != values.round()).any():
                self._marks[name] = "point"
        else:
            column = column if column.dtype == pl.String else column.dt.to_string()
            values = _parse(column, self._mark(table, column))
            if not values.is_finite().any():
                values = _as_flags(column, words)
            if column.drop_nulls().head(1000).str.contains(CURRENCY).any():
                signs = column.str.extract(f"({CURRENCY})")
                problem = "{} is in another currency than the rows before; convert it"
                table.refuse(signs != signs.drop_nulls()[0], name, problem)
        bad = ~values.abs().lt(TOO_LARGE).fill_null(False) & column.is_not_null()
        if bad.any():
            table.refuse(bad & ~is_missing(column), name, f"{{}} is not a usable number; {cure}")
        return values.to_numpy()

    def flags(self, table: Table, name: str) -> np.ndarray:
        """1, 0, or NaN where the cell is empty."""
        column = table.frame[name]
        if column.dtype == pl.String:
            parsed = _as_flags(column, FLAGS).fill_null(_parse(column, "point"))
            values = parsed.fill_null(_parse(column, "comma")).to_numpy()
        else:
            values = self.read(table, name)
        bad = ~np.isin(values, (0, 1)) & ~is_missing(column).to_numpy()
        table.refuse(bad, name, "{} is no flag; write true or false, or 1 or 0")
        return values

    def _mark(self, table: Table, column: pl.Series) -> str:
        name = column.name
        if mark := self._given or self._marks.get(name) or _shown_mark(column):
            self._marks[name] = mark
            return mark
        if not column.str.contains_any([".", ","]).any():
            return "point"
        unclear = (_parse(column, "point") != _parse(column, "comma")).fill_null(False)
        if not unclear.any():
            return "point"
        marks = self._marks_elsewhere | self._marks_by_habit(column.filter(unclear), column)
        if len(marks) != 1:
            problem = "{} reads two ways; say --decimal point or --decimal comma"
            table.refuse(unclear, name, problem)
        return self._marks.setdefault(name, marks.pop())

    @cached_property
    def _marks_elsewhere(self) -> set[str]:
        numeric = (column for column in self._top if number_share(column) >= 0.5)
        return {mark for column in numeric if (mark := _shown_mark(column))}

    def _marks_by_habit(self, unclear: pl.Series, column: pl.Series) -> set[str]:
        """That of the run's log, if this table is written like it; or that of a true CSV."""
        known, commas = self.known, unclear.str.contains(",").any()
        alike = self._dialect in (known.dialect, "")
        if known.decimal == "comma":
            return {"comma"} if alike else set()
        if known.decimal == "point" and (alike or self._dialect == ","):
            return set() if commas and self._dialect != "," else {"point"}
        # Beside 882, 2.566 may well be thousands. Beside 1.250 and nothing else, it is not.
        whole = column.str.contains(r"^-?\d+$").any()
        plain = self._dialect == "," and not (commas or whole or self._marks_elsewhere)
        return {"point"} if plain else set()


def _as_flags(column: pl.Series, words: dict[str, float]) -> pl.Series:
    return column.str.to_lowercase().replace_strict(words, default=None, return_dtype=pl.Float64)
