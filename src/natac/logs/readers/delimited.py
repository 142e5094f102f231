"""CSV and its kin, as columns of text. Polars splits plain lines, and `csv` the odd ones."""

import csv
import gzip
import re
from collections.abc import Iterator
from itertools import count, islice
from pathlib import Path
from typing import Any, TextIO

import numpy as np
import polars as pl

from natac.errors import NatacError, warn
from natac.logs.readers.header import SEARCH_LINES, Request, column_names
from natac.logs.tables import Table

CHARACTERS_AT_ONCE = 8_000_000
# The apostrophe with which natac, and others, keep a spreadsheet from running a cell.
GUARDED = r"^'([=+\-@])"


def open_text(path: Path, encoding: str) -> TextIO:
    # utf-8-sig is UTF-8 that also takes the mark with which spreadsheets start a file.
    codec = "utf-8-sig" if encoding.lower().replace("-", "") == "utf8" else encoding
    return (gzip.open if path.suffix.lower() == ".gz" else open)(path, "rt", encoding=codec)


def read_delimited(path: Path, request: Request) -> Iterator[Table]:
    with open_text(path, request.encoding) as file:
        top = list(islice(file, SEARCH_LINES))
        if top and "\0" in top[0]:
            raise UnicodeError
        skipped, separator = request.find_header(str(path), _splits(top))
        header, end = _Lines(path, [], separator, top, 1, file).record(skipped)
        header = [re.sub(GUARDED, r"\1", cell) for cell in header]
        while not header[-1].strip():
            header.pop()
        names = column_names(header, str(path))
        first, lines = end + 1, [*top[end:], *file.readlines(CHARACTERS_AT_ONCE)]
        while lines:
            while not lines[-1].strip() and (line := file.readline()):
                lines.append(line)
            yield _Lines(path, names, separator, lines, first, file).table()
            first, lines = first + len(lines), file.readlines(CHARACTERS_AT_ONCE)


def _reader(lines: Any, separator: str, strict: bool = False) -> Any:
    return csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)


def _splits(top: list[str]) -> Iterator[tuple[tuple[int, str], list[str]]]:
    """Each line under each separator, most cells first. A lone column gets the tab."""
    for number, line in enumerate(top):
        splits: dict[str, list[str]] = {x: next(_reader([line[:100_000]], x)) for x in "\t,;|"}
        for separator in sorted(splits, key=lambda x: -len(splits[x])):
            yield (number, separator), [re.sub(GUARDED, r"\1", x) for x in splits[separator]]


class _Lines:
    """A stretch of a file. It grows from `file` if its last record runs on."""

    def __init__(
        self, path: Path, names: list[str], separator: str, lines: list[str], first: int, file: Any
    ) -> None:
        self.path, self.names, self.separator = path, names, separator
        self.lines, self.first, self.file = lines, first, file

    def table(self) -> Table:
        text, mark, width = pl.Series(self.lines), self.separator, len(self.names)
        cell = rf'(?:[^"{mark}]*|"(?:[^"\n]|"")*")'
        marks = text.str.replace_all('"[^"]*"', "").str.count_matches(mark, literal=True)
        plain = text.str.contains(rf"^{cell}(?:[{mark}]{cell})*\n?$") & (marks == width - 1)
        # In a lone column a blank line is an empty cell, except at the end of the file.
        filled = next((n for n in range(len(text), 0, -1) if self.lines[n - 1].strip()), 0)
        records, reached = self.lines[:filled], 0
        for start in (~plain[:filled]).arg_true():
            if start >= reached:
                cells, reached = self.record(start)
                records[start:reached] = [self._plain(cells, start)] + [""] * (reached - start - 1)
        if width == 1 and filled < len(text):
            warn(f"{self.path} ends in {len(text) - filled:,} blank lines, which are no rows.")
        source = "".join([mark.join(['"_"'] * width), "\n", *records]).encode()
        schema = dict.fromkeys(self.names, pl.String)
        frame = pl.read_csv(source, has_header=False, schema=schema, separator=mark)[1:]
        if text.str.contains("'", literal=True).any():
            frame = pl.DataFrame([column.str.replace(GUARDED, "$1") for column in frame])
        lines = self.first + np.flatnonzero(list(map(bool, records)))
        return Table.at(frame, f"{self.path}, line", lines, mark if width > 1 else "")

    def record(self, start: int) -> tuple[list[str], int]:
        """The cells of the record that begins at a line, and the line after its last."""
        where = f"{self.path}, line {self.first + start}"
        try:
            reader = _reader([self.lines[start], ""], self.separator)
            cells = next(reader)
            if reader.line_num > 1:
                reader = _reader(self._from(start), self.separator, strict=True)
                cells = next(reader)
        except csv.Error:
            raise NatacError(
                f"{where}: a quote opens here and is not closed, or its cell is over "
                f"{csv.field_size_limit():,} characters long; close it, or delete it."
            ) from None
        spanned = self.lines[start : start + reader.line_num]
        like_rows = all(x.count(self.separator) >= len(self.names) - 1 for x in spanned)
        if self.names and len(spanned) > 1 and like_rows:
            warn(f"{where}: one quoted cell holds {len(spanned)} lines that look like rows.")
        return cells, start + len(spanned)

    def _from(self, start: int) -> Iterator[str]:
        for number in count(start):
            if number == len(self.lines):
                if not (line := self.file.readline()):
                    return
                self.lines.append(line)
            yield self.lines[number]

    def _plain(self, cells: list[str], start: int) -> str:
        width = len(self.names)
        if not "".join(cells).strip() and len(cells) < width:
            return ""
        if len(cells) < width or "".join(cells[width:]).strip():
            raise NatacError(
                f"{self.path}, line {self.first + start} has {len(cells)} cells where the header "
                f"has {width}: delete the line if it is no decision, or mend it, quoting any cell "
                f"that holds {self.separator!r}."
            )
        return self.separator.join('"' + x.replace('"', '""') + '"' for x in cells[:width]) + "\n"
