"""Delimited text as frames of text. Nothing is guessed from a cell's look."""

import csv
import gzip
import re
from collections.abc import Callable, Iterator
from itertools import chain, islice
from pathlib import Path
from typing import TextIO

import polars as pl

from natac.errors import NatacError

LINE = "\0line"
SEPARATORS = ",;\t|"
HEADER_SEARCH_LINES = 200
ROWS_AT_ONCE = 10_000
# The apostrophe with which natac, and others, keep a spreadsheet from running a cell.
GUARDED = r"^'([=+\-@])"

HeaderCheck = Callable[[list[str]], list[str]]
"""From a line's cells to the wanted columns that it lacks."""


def open_text(path: Path, encoding: str) -> TextIO:
    # utf-8-sig is UTF-8 that also takes the mark with which spreadsheets start a file.
    codec = "utf-8-sig" if encoding.lower().replace("-", "") == "utf8" else encoding
    opener = gzip.open if path.suffix.lower() == ".gz" else open
    return opener(path, "rt", encoding=codec, newline="")


def read_delimited(path: Path, encoding: str, lacking: HeaderCheck) -> Iterator[pl.DataFrame]:
    with open_text(path, encoding) as file:
        top = list(islice(file, HEADER_SEARCH_LINES))
        skipped, separator = _find_header(path, top, lacking)
        reader = csv.reader(chain(top[skipped:], file), delimiter=separator, skipinitialspace=True)
        header = _unguarded(next(reader))
        while not header[-1].strip():
            header.pop()
        names = column_names(header, str(path))
        rows: list[list[str]] = []
        lines: list[int] = []
        line = skipped + reader.line_num + 1
        try:
            for cells in reader:
                if len(cells) == len(names) or _trim(cells, len(names), path, line, separator):
                    rows.append(cells)
                    lines.append(line)
                if len(rows) == ROWS_AT_ONCE:
                    yield _frame(names, rows, lines)
                    rows, lines = [], []
                line = skipped + reader.line_num + 1
        except csv.Error as error:
            raise NatacError(
                f"{path}, line {line}: {error}; look for an unclosed quote."
            ) from error
        yield _frame(names, rows, lines)


def _find_header(path: Path, top: list[str], lacking: HeaderCheck) -> tuple[int, str]:
    nearest: tuple[int, int, list[str], list[str]] | None = None
    for number, line in enumerate(top):
        splits = [
            (
                next(csv.reader([line[:100_000]], delimiter=separator, skipinitialspace=True), []),
                separator,
            )
            for separator in SEPARATORS
        ]
        for cells, separator in sorted(splits, key=lambda split: -len(split[0])):
            if not "".join(cells).strip(" " + SEPARATORS):
                break
            absent = lacking(_unguarded(cells))
            if not absent:
                return number, separator
            if nearest is None or (len(absent), -len(cells)) < nearest[:2]:
                nearest = len(absent), -len(cells), absent, cells
    if nearest is None:
        raise NatacError(f"{path} is empty: give a table with a header and rows.")
    if "\0" in top[0]:
        raise NatacError(f"{path} is not plain text: save it as CSV, or name its --encoding.")
    raise missing_columns(str(path), nearest[2], nearest[3])


def _unguarded(cells: list[str]) -> list[str]:
    return [re.sub(GUARDED, r"\1", cell) for cell in cells]


def missing_columns(source: str, absent: list[str], present: list[str]) -> NatacError:
    shown = ", ".join(name.strip()[:40] for name in present[:30])
    return NatacError(f"{source} has no column {' and no column '.join(absent)}; it has: {shown}.")


def column_names(header: list[str], source: str) -> list[str]:
    """Trimmed names, with `Unnamed: N` for a blank one, as pandas writes it."""
    names = [name.strip() or f"Unnamed: {place}" for place, name in enumerate(header)]
    if len(set(names)) < len(names):
        twice = next(name for name in names if names.count(name) > 1)
        raise NatacError(f"{source} has two columns named {twice!r}: rename one.")
    return names


def _trim(cells: list[str], width: int, path: Path, line: int, separator: str) -> bool:
    """Cut empty cells past the header's width. False for a blank line."""
    if not "".join(cells).strip():
        return False
    if len(cells) < width or "".join(cells[width:]).strip():
        raise NatacError(
            f"{path}, line {line} has {len(cells)} cells where the header has {width}: delete the "
            f"line if it is no decision, or mend it, quoting any cell that holds {separator!r}."
        )
    del cells[width:]
    return True


def _frame(names: list[str], rows: list[list[str]], lines: list[int]) -> pl.DataFrame:
    columns = zip(*rows, strict=True) if rows else [()] * len(names)
    frame = pl.DataFrame(
        [pl.Series(x, cells, pl.String) for x, cells in zip(names, columns, strict=True)]
    )
    frame = frame.with_columns(pl.all().str.replace(GUARDED, "$1"))
    return frame.with_columns(pl.Series(LINE, lines, pl.Int64))
