"""Excel workbooks: the first sheet that holds the wanted columns."""

import logging
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import polars as pl

from natac.errors import NatacError, warn
from natac.logs.readers.header import SEARCH_LINES, Request, column_names
from natac.logs.tables import Table

THOUSANDS = r"^-?[1-9]\d{0,2}\.\d{3}$"
DAY_ZERO = "1899-12-31 "
"""The date that a time of day comes with."""

# It reports each empty column, which Python would print for want of a handler.
logging.getLogger("fastexcel").addHandler(logging.NullHandler())


def read_workbook(path: Path, request: Request) -> Iterator[Table]:
    from fastexcel import FastExcelError

    read: Any = partial(
        pl.read_excel,
        path.read_bytes(),
        has_header=False,
        infer_schema_length=None,
        drop_empty_rows=False,
        drop_empty_cols=False,
        raise_if_empty=False,
    )
    try:
        sheets = read(sheet_id=0, read_options={"skip_rows": 0, "dtypes": "string"})
    except FastExcelError as error:
        raise NatacError(
            f"{path} does not open as a workbook, so it may be cut off, locked by a password or "
            "misnamed: save it again as .xlsx, or as CSV."
        ) from error
    tops = [
        ((sheet, number), [cell or "" for cell in cells])
        for sheet, frame in sheets.items()
        for number, cells in enumerate(frame.head(SEARCH_LINES).iter_rows())
    ]
    sheet, above = request.find_header(str(path), tops)
    if others := {x for (x, _), cells in tops if x != sheet and not request.absent(cells)}:
        warn(f"Only sheet {sheet!r} of {path} is read, though {sorted(others)} have its columns.")
    text = sheets[sheet][above + 1 :]
    below = partial(read, sheet_name=sheet, read_options={"skip_rows": above + 1})
    # Polars would fail to make integers of these.
    huge = {x.name: pl.String for x in text if x.str.contains(r"^-?\d{19,}$").any()}
    typed = below(schema_overrides=huge) if len(text) else text
    columns = [_column(text[:, n], typed[:, n]) for n in range(text.width)]
    if any(x.dtype == pl.String and x.str.contains(THOUSANDS).any() for x in columns):
        # Of a column's cells, only the true numbers can be read as flags.
        flags = below(read_options={"skip_rows": above + 1, "dtypes": "boolean"})
        columns = [_as_fractions(x, flags[:, n].is_not_null()) for n, x in enumerate(columns)]
    header = [cell or "" for cell in sheets[sheet].row(above)]
    used = [n for n, name in enumerate(header) if name.strip() or text[:, n].count()]
    names = column_names([header[n] for n in used], str(path))
    frame = pl.DataFrame([columns[n].alias(x) for n, x in zip(used, names, strict=True)])
    rows = range(above + 2, above + 2 + len(frame))
    yield Table.at(frame, f"{path}, sheet {sheet!r}, row", rows, "sheet" if names[1:] else "")


def _as_fractions(column: pl.Series, is_number: pl.Series) -> pl.Series:
    """Among text, a true 2.125 gets one more digit, so that it can't be taken for thousands."""
    if column.dtype != pl.String:
        return column
    return (column + "0").zip_with(is_number & column.str.contains(THOUSANDS), column)


def _column(text: pl.Series, typed: pl.Series) -> pl.Series:
    """Numbers come typed, since as text they are rounded. Words among them stay as they are."""
    if typed.dtype.is_numeric() or typed.dtype in (pl.Duration, pl.Date):
        return typed if typed.count() == text.count() else typed.cast(pl.String).fill_null(text)
    return text.str.strip_prefix(DAY_ZERO)
