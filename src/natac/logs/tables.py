"""Any source of rows as a stream of frames that remember where each row came from."""

import json
import os
import re
import zlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

import polars as pl

from natac.errors import NatacError
from natac.logs import minari
from natac.logs.labels import fold
from natac.logs.text_tables import (
    LINE,
    ROWS_AT_ONCE,
    HeaderCheck,
    column_names,
    missing_columns,
    open_text,
    read_delimited,
)

PLACE = "\0place"
BATCH_CELLS = 8_000_000
PARQUET = (".parquet", ".pq")
JSON_LINES = (".jsonl", ".ndjson")
TABLES = (".csv", ".tsv", *PARQUET, *JSON_LINES)


@dataclass(frozen=True)
class Table:
    """Some rows. Besides the user's columns, the frame has `PLACE` and `LINE`."""

    frame: pl.DataFrame

    @property
    def names(self) -> list[str]:
        return [name for name in self.frame.columns if name not in (PLACE, LINE)]

    def where(self, row: int) -> str:
        return f"{self.frame[PLACE][row]} {self.frame[LINE][row]}"

    def refuse(self, bad: Any, column: str | None, problem: str) -> None:
        """Raise for the first row where `bad` holds. `{}` in the problem stands for its cell."""
        rows = pl.Series(bad).fill_null(False).arg_true()
        if len(rows) and column is None:
            raise NatacError(f"{self.where(rows[0])}: {problem}.")
        if len(rows) and column is not None:
            cell = self.frame[column][rows[0]]
            shown = "an empty cell" if cell in (None, "") else repr(str(cell)[:60])
            raise NatacError(
                f"{self.where(rows[0])}, column {column!r}: {problem.replace('{}', shown)}."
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


def read_tables(
    source: Any, wanted: Mapping[str, str], encoding: str, keep_blank: bool = False
) -> Iterator[Table]:
    """Batches whose size depends on the columns alone, however the rows were split into files.

    `wanted` maps each column that must be there to the advice for when it is not.
    """

    def lacking(names: list[str]) -> list[str]:
        present = set(map(same_name, names))
        return [f"{x!r} ({advice})" for x, advice in wanted.items() if same_name(x) not in present]

    waiting: list[pl.DataFrame] = []
    names: list[str] = []
    any_rows = False
    for label, frame in _frames(source, lacking, encoding):
        own = Table(frame).names
        if absent := lacking(own):
            raise missing_columns(label, absent, own)
        names = names or own
        waiting.append(_tidy(_as_first_file(frame, names, label), keep_blank))
        size = max(BATCH_CELLS // max(len(names), 8), 1)
        while sum(map(len, waiting)) > size:
            rows, any_rows = _stack(waiting), True
            yield Table(rows[:size])
            waiting = [rows[size:]]
    if not any_rows and not sum(map(len, waiting)):
        raise NatacError("The table has no rows: give one row per decision, under a header.")
    yield Table(_stack(waiting))


def _stack(frames: list[pl.DataFrame]) -> pl.DataFrame:
    return pl.concat(frames, how="vertical_relaxed")


def _as_first_file(frame: pl.DataFrame, names: list[str], label: str) -> pl.DataFrame:
    own = Table(frame).names
    found = [find_column(own, name) for name in names]
    if None in found or len(own) != len(names):
        odd = set(map(same_name, own)) ^ set(map(same_name, names))
        raise NatacError(
            f"{label} differs from the rows before it in the columns {', '.join(sorted(odd))}: "
            "give every part of a log the same columns."
        )
    renamed = [frame[str(old)].alias(new) for old, new in zip(found, names, strict=True)]
    return pl.DataFrame([*renamed, frame[PLACE], frame[LINE]])


def _tidy(frame: pl.DataFrame, keep_blank: bool) -> pl.DataFrame:
    """Trim text, make empty cells null, and skip rows that hold nothing."""
    columns = []
    for column in map(frame.get_column, Table(frame).names):
        if column.dtype in (pl.String, pl.Categorical, pl.Enum):
            column = column.cast(pl.String).str.strip_chars().replace("", None)
        elif column.dtype.is_float():
            column = column.fill_nan(None)
        columns.append(column)
    frame = frame.with_columns(columns)
    if columns and not keep_blank and all(column.has_nulls() for column in columns):
        return frame.filter(pl.any_horizontal(column.is_not_null() for column in columns))
    return frame


def _frames(source: Any, lacking: HeaderCheck, encoding: str) -> Iterator[tuple[str, pl.DataFrame]]:
    if isinstance(source, list | tuple) and not any(isinstance(x, Mapping) for x in source):
        for part in source:
            yield from _frames(part, lacking, encoding)
    elif minari.is_dataset(source):
        yield from _numbered(minari.read_dataset(source), "The Minari dataset")
    elif not isinstance(source, str | os.PathLike):
        yield from _numbered(iter([as_polars(source)]), "The table")
    elif Path(source).is_dir():
        yield from _frames(_files_in(Path(source)), lacking, encoding)
    else:
        yield from _read_file(Path(source), lacking, encoding)


def table_format(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz")).suffix


def _files_in(folder: Path) -> list[Path]:
    files = [
        path
        for path in folder.rglob("*")
        if path.is_file()
        and table_format(path) in TABLES
        and not any(part.startswith((".", "_", "~")) for part in path.relative_to(folder).parts)
    ]
    if not files:
        raise NatacError(f"{folder} holds no tables: give {', '.join(TABLES)} files.")
    # Part 10 comes after part 9.
    return sorted(files, key=lambda path: re.sub(r"\d+", lambda n: n[0].zfill(20), str(path)))


def _read_file(
    path: Path, lacking: HeaderCheck, encoding: str
) -> Iterator[tuple[str, pl.DataFrame]]:
    if table_format(path) in (".xlsx", ".xls", ".ods", ".zip", ".json"):
        raise NatacError(f"{path} is in a format that natac does not read: save it as CSV.")
    try:
        if table_format(path) in PARQUET:
            yield from _numbered(_read_parquet(path), str(path))
            return
        read = _read_json_lines if table_format(path) in JSON_LINES else read_delimited
        for frame in read(path, encoding, lacking):
            yield str(path), frame.with_columns(_place(f"{path}, line"))
    except UnicodeError as error:
        raise NatacError(
            f"{path} is not {encoding} text: name its encoding, such as --encoding cp1252 or "
            "--encoding utf-16."
        ) from error
    except LookupError as error:
        raise NatacError(
            f"--encoding {encoding} is unknown: try utf-8, cp1252 or utf-16."
        ) from error
    except (OSError, EOFError, zlib.error, pl.exceptions.PolarsError) as error:
        cause = getattr(error, "strerror", None) or str(error).partition("\n")[0]
        raise NatacError(f"Can't read {path} ({cause}): check its name and format.") from error


def _read_parquet(path: Path) -> Iterator[pl.DataFrame]:
    path.stat()
    scan = pl.scan_parquet(path.absolute(), glob=False)
    size = max(BATCH_CELLS // max(len(scan.collect_schema()), 8), 1)
    for start in range(0, max(scan.select(pl.len()).collect().item(), 1), size):
        yield scan.slice(start, size).collect()


def _read_json_lines(path: Path, encoding: str, _: HeaderCheck) -> Iterator[pl.DataFrame]:
    """Values become text, as in a CSV, so that one stray string can't retype a column."""
    names: dict[str, None] = {}
    with open_text(path, encoding) as file:
        numbered = ((number, line) for number, line in enumerate(file, 1) if line.strip())
        while lines := list(islice(numbered, 10 * ROWS_AT_ONCE)):
            records = [_json_record(path, *line) for line in lines]
            names |= {name: None for record in records for name in record}
            columns = [
                pl.Series(x, [record.get(x) for record in records], pl.String) for x in names
            ]
            yield pl.DataFrame([*columns, pl.Series(LINE, [number for number, _ in lines])])


def _json_record(path: Path, number: int, line: str) -> dict[str, str | None]:
    try:
        record = json.loads(line, parse_int=str, parse_float=str, parse_constant=str)
        record.keys()
    except (ValueError, AttributeError):
        raise NatacError(
            f"{path}, line {number} is not a JSON object: mend or delete it."
        ) from None
    return dict(cell for name, value in record.items() for cell in _spread(name, value))


def _spread(name: str, value: Any) -> Iterator[tuple[str, str | None]]:
    if isinstance(value, dict | list):
        for key, part in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _spread(f"{name}_{key}", part)
    else:
        yield name, None if value is None else str(value)


def _place(text: str) -> pl.Expr:
    return pl.lit(text, pl.Categorical).alias(PLACE)


def _numbered(frames: Iterator[pl.DataFrame], label: str) -> Iterator[tuple[str, pl.DataFrame]]:
    before = 0
    for frame in frames:
        frame = pl.DataFrame([x for column in frame for x in _flat_columns(column, label)])
        frame.columns = column_names(frame.columns, label)
        rows = pl.int_range(before + 1, before + 1 + len(frame), eager=True).alias(LINE)
        yield label, frame.with_columns(rows).with_columns(_place(f"{label}, row"))
        before += len(frame)


def _flat_columns(column: pl.Series, label: str) -> Iterator[pl.Series]:
    """A column of vectors or records becomes one column per entry."""
    if column.dtype == pl.Struct:
        parts = [(part.name, part) for part in column.struct.unnest()]
    elif column.dtype in (pl.List, pl.Array):
        lists = column.arr.to_list() if column.dtype == pl.Array else column
        width = int(lists.list.len().max() or 0)  # type: ignore[arg-type]
        parts = [(str(n), lists.list.get(n, null_on_oob=True)) for n in range(width)]
    elif column.dtype in (pl.Object, pl.Binary):
        raise NatacError(
            f"{label}: column {column.name!r} holds neither numbers nor text; drop it."
        )
    else:
        yield column
        return
    for key, part in parts:
        yield from _flat_columns(part.alias(f"{column.name}_{key}"), label)


def as_polars(source: Any) -> pl.DataFrame:
    """A Polars or pandas frame, a dict of columns, or a list of records."""
    if isinstance(source, pl.LazyFrame):
        return source.collect()
    if type(source).__module__.startswith("pandas") and hasattr(source, "columns"):
        if any(name and name not in source.columns for name in source.index.names):
            source = source.reset_index()
        names = column_names(list(map(str, source.columns)), "The table")
        return pl.DataFrame([_from_pandas(x, source.iloc[:, n]) for n, x in enumerate(names)])
    try:
        return pl.DataFrame(source, strict=False, infer_schema_length=None)
    except (TypeError, ValueError, pl.exceptions.PolarsError) as error:
        raise NatacError(
            f"A {type(source).__name__} can't be read as a table ({error}): "
            "pass a path, or a pandas or Polars frame."
        ) from error


def _from_pandas(name: str, column: Any) -> pl.Series:
    """Column by column, since Polars's own converter needs PyArrow and refuses mixed objects."""
    values = column.to_numpy()
    if values.dtype != object:
        return pl.Series(name, values)
    cells = [None if absent else cell for cell, absent in zip(values, column.isna(), strict=True)]
    if len({type(cell) for cell in cells if cell is not None}) > 1:
        cells = [None if cell is None else str(cell) for cell in cells]
    return pl.Series(name, cells, strict=False)
