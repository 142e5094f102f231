"""Which reader a file gets, which files a folder holds, and why a file does not open."""

import re
import zlib
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from urllib.parse import unquote

import polars as pl

from natac.errors import NatacError, warn
from natac.logs.readers.delimited import read_delimited
from natac.logs.readers.frames import read_parquet
from natac.logs.readers.header import Request
from natac.logs.readers.json_lines import read_json_lines
from natac.logs.readers.workbook import read_workbook
from natac.logs.tables import Table, find_column

PARQUET = (".parquet", ".pq")
JSON_LINES = (".jsonl", ".ndjson")
WORKBOOKS = (".xlsx", ".xlsm")
READERS: dict[str, Callable[[Path, Request], Iterator[Table]]] = {
    **dict.fromkeys((".csv", ".tsv"), read_delimited),
    **dict.fromkeys(PARQUET, read_parquet),
    **dict.fromkeys(JSON_LINES, read_json_lines),
    **dict.fromkeys(WORKBOOKS, read_workbook),
}
NOT_READ = (".xls", ".xlsb", ".ods", ".numbers", ".zip", ".json", ".sav", ".dta", ".rds", ".npz")
SIGNATURES = {
    b"SQLite format": "an SQLite database",
    b"PK\x03\x04": "a zip archive or a workbook",
    b"\xd0\xcf\x11\xe0": "an old Excel workbook",
    b"PAR1": "Parquet under another name",
    b"ARROW1": "an Arrow file",
    b"\x89HDF": "an HDF5 file",
    b"\x80": "a pickle",
}


def table_format(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz")).suffix


def files_in(folder: Path) -> list[Path]:
    runs = {record.parent for record in folder.rglob("run.json")} - {folder}
    files = [
        path
        for path in folder.rglob("*")
        if path.is_file()
        and not (path.parent in runs and path.name == "metrics.csv")
        and table_format(path) in READERS
        and not any(part.startswith((".", "_", "~")) for part in path.relative_to(folder).parts)
    ]
    if not files:
        raise NatacError(f"{folder} holds no tables: give {', '.join(READERS)} files.")
    tables = [path for path in files if table_format(path) not in WORKBOOKS] or files
    if len(tables) < len(files):
        warn(
            f"The workbooks beside the other tables in {folder} are not read: name them if wanted."
        )
    # Part 10 comes after part 9.
    return sorted(tables, key=lambda path: re.sub(r"\d+", lambda n: n[0].zfill(20), str(path)))


def read_file(path: Path, folders: tuple[str, ...], request: Request) -> Iterator[Table]:
    """Each of the `folders` above it with a name like `region=EU` adds a column."""
    if table_format(path) in NOT_READ:
        raise NatacError(f"{path} is in a format that natac does not read: save it as CSV.")
    parts = [name.partition("=") for name in folders]
    partitions = {key: _partition(unquote(value)) for key, equals, value in parts if key and equals}
    request = request._replace(wanted=request.absent(list(partitions)))
    try:
        for table in READERS.get(table_format(path), read_delimited)(path, request):
            added = {x: cell for x, cell in partitions.items() if not find_column(table.names, x)}
            yield replace(table, frame=table.frame.with_columns(**added))
    except UnicodeError as error:
        raise _not_text(path, request.encoding) from error
    except LookupError as error:
        cure = "try utf-8, cp1252 or utf-16"
        raise NatacError(f"--encoding {request.encoding} is unknown: {cure}.") from error
    except (OSError, EOFError, zlib.error, pl.exceptions.PolarsError) as error:
        cause = getattr(error, "strerror", None) or str(error).partition("\n")[0]
        raise NatacError(f"Can't read {path} ({cause}): check its name and format.") from error


def _partition(value: str) -> pl.Expr:
    if re.fullmatch(r"0|-?[1-9]\d{0,17}", value):
        return pl.lit(int(value), pl.Int64)
    return pl.lit(None if value == "__HIVE_DEFAULT_PARTITION__" else value)


def _not_text(path: Path, encoding: str) -> NatacError:
    with path.open("rb") as file:
        start = file.read(16)
    for signature, kind in SIGNATURES.items():
        if start.startswith(signature):
            return NatacError(f"{path} is {kind}, not text: save its table as .csv or .xlsx.")
    return NatacError(
        f"{path} is not {encoding} text: name its encoding, such as --encoding cp1252 or "
        "--encoding utf-16, or save it as CSV."
    )
