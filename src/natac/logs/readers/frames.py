"""Data that comes typed: Polars and pandas frames, Python records, and Parquet."""

import os
from collections.abc import Iterable, Iterator
from dataclasses import replace
from datetime import date, time, timedelta
from decimal import Decimal
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from natac.errors import NatacError
from natac.logs.cells import MISSING
from natac.logs.readers.header import Request, column_names
from natac.logs.tables import Table

CELLS_AT_ONCE = 8_000_000
MOST_KEYS = 500
_NATIVE = (str, int, float, Decimal, date, time, timedelta, list, tuple, dict, np.ndarray)


def read_parquet(path: Path, _: Request) -> Iterator[Table]:
    path.stat()
    # Polars otherwise aborts on a zone such as +05:30. Times are turned to UTC straight away.
    os.environ.setdefault("POLARS_IGNORE_TIMEZONE_PARSE_ERROR", "1")
    scan = pl.scan_parquet(path.absolute(), glob=False)
    size = max(CELLS_AT_ONCE // max(len(scan.collect_schema()), 8), 1)
    starts = range(0, max(scan.select(pl.len()).collect().item(), 1), size)
    return numbered((scan.slice(start, size).collect() for start in starts), str(path))


def numbered(frames: Iterable[pl.DataFrame], source: str) -> Iterator[Table]:
    first = 1
    for frame in frames:
        frame = pl.DataFrame([part for column in frame for part in _flat_columns(column)])
        frame.columns = column_names(frame.columns, source)
        labelled = frozenset(x.name for x in frame if x.dtype in (pl.Categorical, pl.Enum))
        table = Table.at(frame, f"{source}, row", np.arange(first, first + len(frame)))
        yield replace(table, labelled=labelled)
        first += len(frame)


def _flat_columns(column: pl.Series) -> Iterator[pl.Series]:
    """A column of vectors or records becomes one column per entry."""
    if isinstance(column.dtype, pl.BaseExtension):
        column = column.ext.storage()
    if isinstance(column.dtype, pl.Map):
        keys = column.map.keys().explode().drop_nulls().unique().sort()
        if len(keys) > MOST_KEYS:
            raise NatacError(
                f"Column {column.name!r} is a map of over {MOST_KEYS} keys: save the file without."
            )
        parts = [(str(key), column.map.get(key)) for key in keys]
    elif column.dtype == pl.Struct:
        parts = [(part.name, part) for part in column.struct.unnest()]
    elif column.dtype in (pl.List, pl.Array):
        lists = column.arr.to_list() if column.dtype == pl.Array else column
        width = int(lists.list.len().max() or 0)  # type: ignore[arg-type]
        parts = [(str(n), lists.list.get(n, null_on_oob=True)) for n in range(width)]
    else:
        column = series_of(column.name, list(column)) if column.dtype == pl.Object else column
        if isinstance(column.dtype, pl.Datetime) and column.dtype.time_zone:
            column = column.to_physical().cast(pl.Datetime(column.dtype.time_unit, "UTC"))
        is_bytes = column.dtype == pl.Binary
        yield ("0x" + column.bin.encode("hex")).alias(column.name) if is_bytes else column
        return
    for key, part in parts:
        yield from _flat_columns(part.alias(f"{column.name}_{key}"))


def read_frame(source: Any) -> Iterator[Table]:
    """A Polars or pandas frame, a dict of columns, or a list of records."""
    if not (type(source).__module__.startswith("pandas") and hasattr(source, "columns")):
        return numbered([_as_polars(source)], "The table")
    if levels := [x for x in source.index.names if x and x not in source.columns]:
        source = source.reset_index(levels)
    names = column_names(list(map(str, source.columns)), "The table")
    frame = pl.DataFrame([_from_pandas(x, source.iloc[:, n]) for n, x in enumerate(names)])
    labelled = frozenset(
        x for x, kind in zip(names, source.dtypes, strict=True) if kind == "category"
    )
    return (replace(table, labelled=labelled) for table in numbered([frame], "The table"))


def _as_polars(source: Any) -> pl.DataFrame:
    if isinstance(source, pl.LazyFrame):
        return source.collect()
    try:
        return pl.DataFrame(source, strict=False, infer_schema_length=None)
    except (TypeError, ValueError, pl.exceptions.PolarsError) as error:
        raise NatacError(
            f"A {type(source).__name__} can't be read as a table ({error}): "
            "pass a path, or a pandas or Polars frame."
        ) from error


def _from_pandas(name: str, column: Any) -> pl.Series:
    """Column by column, since Polars's own converter needs PyArrow and refuses mixed objects."""
    column = column.dt.start_time if str(column.dtype).startswith("period") else column
    if not isinstance(column.dtype, np.dtype) and column.dtype.kind != "f":
        column = column.astype(object)  # NumPy would make floats of integers with a gap.
    values = column.to_numpy()
    if values.dtype.kind in "mM" and "[ns]" not in values.dtype.str:
        values = values.astype(f"{values.dtype.kind}8[us]")
    if values.dtype.kind in "biufmM":
        return pl.Series(name, values)
    return series_of(
        name, [None if gap else x for x, gap in zip(values, column.isna(), strict=True)]
    )


def as_text(column: pl.Series) -> pl.Series:
    return column.dt.to_string() if column.dtype == pl.Duration else column.cast(pl.String)


def series_of(name: str, cells: list[Any]) -> pl.Series:
    """Typed if the cells are of one plain kind, and otherwise text."""
    cells = [cell.item() if isinstance(cell, np.generic) else cell for cell in cells]
    kinds = {type(cell) for cell in cells if cell is not None}
    if str in kinds and any(issubclass(kind, timedelta) for kind in kinds):
        cells = [None if str(cell).strip().lower() in MISSING else cell for cell in cells]
        kinds = {type(cell) for cell in cells if cell is not None}
    if kinds == {int, float}:
        return pl.Series(name, cells, pl.Float64, strict=False)
    if len(kinds) > 1 or not all(issubclass(kind, _NATIVE) for kind in kinds):
        cells = [None if cell is None else str(cell) for cell in cells]
    return pl.Series(name, cells, strict=False)
