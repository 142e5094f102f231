"""Any source of rows as a stream of tidy tables of one size."""

import os
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from itertools import takewhile
from pathlib import Path
from typing import Any

import polars as pl

from natac.errors import NatacError, warn
from natac.logs.readers import minari
from natac.logs.readers.files import files_in, read_file
from natac.logs.readers.frames import as_text, numbered, read_frame
from natac.logs.readers.header import Request
from natac.logs.tables import LINE, PLACE, Table, find_column, same_name

BATCH_CELLS = 8_000_000


class UnlikeParts(NatacError):
    """The parts of a log differ in their columns."""


def read_tables(
    source: Any, wanted: dict[str, str], encoding: str, keep_empty: bool = False
) -> Iterator[Table]:
    """Batches whose size depends on the columns alone, however the rows were split into files.

    `keep_empty` keeps rows that hold nothing, except those that only space out a file's table.
    """
    return in_batches(read_parts(source, Request(wanted, encoding)), keep_empty)


def in_batches(tables: Iterable[Table], keep_empty: bool = False) -> Iterator[Table]:
    waiting, first = [], None
    rows = skipped = 0
    for table in tables:
        first = first or replace(table, frame=table.frame.clear())
        frame = _tidy(_as_first_file(table, first.names))
        if (table.dialect or not keep_empty) and all(x.has_nulls() for x in frame[first.names]):
            frame = frame.filter(pl.any_horizontal(pl.exclude(PLACE, LINE).is_not_null()))
        rows, skipped = rows + len(frame), skipped + len(table.frame) - len(frame)
        waiting.append(frame)
        size = max(BATCH_CELLS // max(len(first.names), 8), 1)
        while sum(map(len, waiting)) > size:
            frame = _stack(waiting)
            waiting = [frame[size:]]
            yield replace(first, frame=frame[:size])
    if not first or not rows:
        raise NatacError("The table has no rows: give one row per decision, under a header.")
    if skipped:
        warn(f"{skipped:,} of {rows + skipped:,} rows are empty, and are skipped.")
    yield replace(first, frame=_stack(waiting))


def read_parts(source: Any, request: Request) -> Iterator[Table]:
    """As the readers give them. Each has rows, and the wanted columns."""
    for table in (x for x in _tables(source, request) if len(x.frame)):
        if request.absent(table.names):
            raise request.complaint(_source_of(table), table.names)
        yield table


def _source_of(table: Table) -> str:
    return table.where(0).rpartition(",")[0]


def _tables(source: Any, request: Request) -> Iterator[Table]:
    several = isinstance(source, list | tuple) and not any(isinstance(x, Mapping) for x in source)
    parts = source if several else [source]
    paths = [Path(x).absolute() for x in parts if isinstance(x, str | os.PathLike)]
    # Folders that all the parts share tell none of them apart.
    levels = zip(*(path.parent.parts for path in paths), strict=False)
    shared = len(list(takewhile(lambda names: len(set(names)) == 1, levels)))
    for number, part in enumerate(parts):
        if minari.is_dataset(part):
            frames = minari.read_dataset(part, f"{number}/" if number else "")
            yield from numbered(frames, "The Minari dataset")
        elif not isinstance(part, str | os.PathLike):
            yield from read_frame(part)
        else:
            path = Path(part)
            depth = len(paths[0].parts) if len(paths) == 1 else shared
            for file in files_in(path) if path.is_dir() else [path]:
                folders = file.absolute().parent.parts[depth:]
                yield from read_file(file, folders, request)


def _as_first_file(table: Table, names: list[str]) -> pl.DataFrame:
    if odd := set(map(same_name, table.names)) ^ set(map(same_name, names)):
        raise UnlikeParts(
            f"{_source_of(table)} differs from the rows before it in the columns "
            f"{', '.join(sorted(odd))}: give every part of a log the same columns."
        )
    own = table.names
    found = {name: table.frame[str(find_column(own, name))] for name in names}
    return pl.DataFrame(found | {PLACE: table.frame[PLACE], LINE: table.frame[LINE]})


def _tidy(frame: pl.DataFrame) -> pl.DataFrame:
    """Trim text, and make empty cells null."""
    text = (pl.selectors.string(include_categorical=True) | pl.selectors.enum()).exclude(PLACE)
    return frame.with_columns(
        text.cast(pl.String).str.strip_chars().replace("", None),
        pl.selectors.float().fill_nan(None),
    )


def _stack(frames: list[pl.DataFrame]) -> pl.DataFrame:
    """Where parts disagree on a column's type, other than between numbers, it becomes text."""
    clashes = []
    for name, *types in zip(frames[0].columns, *(frame.dtypes for frame in frames), strict=True):
        kinds = set(types) - {pl.Null()}
        if len(kinds) > 1 and not all(kind.is_numeric() or kind == pl.Boolean for kind in kinds):
            clashes.append(name)
    frames = [x.with_columns(as_text(x[name]) for name in clashes) for x in frames]
    return pl.concat(frames, how="vertical_relaxed")
