"""Frames back to files."""

import gzip
from pathlib import Path

import polars as pl

from natac.errors import NatacError
from natac.logs.readers.files import JSON_LINES, PARQUET, table_format

TABLES = (".csv", ".tsv", *PARQUET, *JSON_LINES)
# A spreadsheet runs a cell that starts like this, unless it is a plain number.
_FORMULA = r"^[=+\-@\t\r]"
_NUMBER = r"^[+-]?[\d.,]+([eE][+-]?\d+)?%?$|^[+-]$"


def check_format(path: Path) -> None:
    if table_format(path) not in TABLES or path.name.lower().endswith((".parquet.gz", ".pq.gz")):
        raise NatacError(f"Can't tell what to write to {path}: end it in {', '.join(TABLES)}.")


def write_table(frame: pl.DataFrame, path: Path) -> None:
    kind = table_format(path)
    if kind in PARQUET:
        frame.write_parquet(path)
        return
    with (gzip.open if path.suffix.lower() == ".gz" else open)(path, "wb") as file:
        if kind in JSON_LINES:
            file.write(frame.write_ndjson().encode())
        else:
            file.write(to_csv(frame, "\t" if kind == ".tsv" else ",").encode())


def to_csv(frame: pl.DataFrame, separator: str = ",", header: bool = True) -> str:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    frame = frame.with_columns(pl.selectors.duration().dt.to_string())
    safe = pl.DataFrame([_as_text(x) if x.dtype == pl.String else x for x in frame])
    safe.columns = _as_text(pl.Series(frame.columns)).to_list()
    return safe.write_csv(separator=separator, include_header=header)


def _as_text(cells: pl.Series) -> pl.Series:
    risky = (cells.str.contains(_FORMULA) & ~cells.str.contains(_NUMBER)).fill_null(False)
    return ("'" + cells).zip_with(risky, cells).alias(cells.name)
