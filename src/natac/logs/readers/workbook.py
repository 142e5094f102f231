"""Excel workbooks: the first visible sheet that holds the wanted columns."""

import re
from collections.abc import Iterator, Sequence
from datetime import date, timedelta
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import ParseError
from zipfile import BadZipFile, ZipFile

import polars as pl
from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from natac.errors import NatacError, warn
from natac.logs.readers.frames import series_of
from natac.logs.readers.header import SEARCH_LINES, Request, column_names
from natac.logs.readers.sheet_sizes import SheetSizes
from natac.logs.tables import Table

THOUSANDS = r"-?[1-9]\d{0,2}\.\d{3}"


def read_workbook(path: Path, request: Request) -> Iterator[Table]:
    try:
        with ZipFile(path) as archive, path.open("rb") as file:
            sizes = SheetSizes(path, archive)
            book = CalamineWorkbook.from_filelike(file)
            name, above = _find_header(path, book, sizes, request)
            sheet = book.get_sheet_by_name(name, load_merged_cells=True)
            rows = sheet.to_python(skip_empty_area=False)
    except (BadZipFile, CalamineError, KeyError, ParseError) as error:
        raise NatacError(
            f"{path} does not open as a workbook, so it may be cut off, locked by a password or "
            "misnamed: save it again as .xlsx, or as CSV."
        ) from error
    for (top, left), (bottom, right) in sheet.merged_cell_ranges or ():
        for row in rows[top : bottom + 1] if top > above else ():
            row[left : right + 1] = rows[top][left : left + 1] * len(row[left : right + 1])
    filled = [x for x in zip(*rows[above:], strict=True) if any(str(cell).strip() for cell in x)]
    names = column_names([_text(cells[0]) for cells in filled], str(path))
    frame = pl.DataFrame([_column(x, cells[1:]) for x, cells in zip(names, filled, strict=True)])
    lines = range(above + 2, above + 2 + len(frame))
    yield Table.at(frame, f"{path}, sheet {name!r}, row", lines, "sheet" if names[1:] else "")


def _find_header(
    path: Path, book: CalamineWorkbook, sizes: SheetSizes, request: Request
) -> tuple[str, int]:
    """Its sheet, and the number of rows above it."""
    tops, refusals = [], []
    for sheet in book.sheets_metadata:
        if (sheet.typ, sheet.visible) != (SheetTypeEnum.WorkSheet, SheetVisibleEnum.Visible):
            continue
        if refusal := sizes.refusal(sheet.name):
            refusals.append(refusal)
            continue
        opened = book.get_sheet_by_name(sheet.name, load_merged_cells=False)
        rows = opened.to_python(False, SEARCH_LINES)
        tops += [((sheet.name, n), list(map(_text, cells))) for n, cells in enumerate(rows)]
    fitting = {name for (name, _), cells in tops if not request.absent(cells)}
    if refusals and not fitting:
        raise refusals[0]
    name, above = request.find_header(str(path), tops)
    if others := sorted(fitting - {name}):
        warn(f"Only sheet {name!r} of {path} is read, though {others} have its columns.")
    for refusal in refusals:
        warn(f"Only sheet {name!r} is read. {refusal}")
    return name, above


def _column(name: str, cells: Sequence[Any]) -> pl.Series:
    """Numbers, dates and durations keep their type. With words among them, they become text."""
    cells = [None if cell == "" else cell for cell in cells]
    kinds = set(map(type, cells)) - {type(None)}
    if kinds and kinds <= {int, float}:
        numbers = pl.Series(name, cells, pl.Float64, strict=False)
        are_whole = ((numbers == numbers.round()) & (numbers.abs() < 1e18)).all()
        return numbers.cast(pl.Int64) if are_whole else numbers
    if kinds == {date} or timedelta in kinds:
        return series_of(name, cells)
    return pl.Series(name, [None if cell is None else _text(cell) for cell in cells], pl.String)


def _text(cell: Any) -> str:
    if isinstance(cell, float):
        text = repr(cell).removesuffix(".0")
        # A true 2.125 gets one more digit, so that it can't be taken for thousands.
        return text + "0" if re.fullmatch(THOUSANDS, text) else text
    return str(cell).lower() if isinstance(cell, bool) else str(cell)
