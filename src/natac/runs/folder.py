"""The run folder: its files, its record in `run.json`, and who may write it."""

import itertools
import json
import os
import platform
import re
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.metadata import version
from pathlib import Path
from typing import Any

import filelock

from natac.errors import NatacError
from natac.runs.files import PARTIAL, reading, write_json, writing

FORMAT = 1
RECORD = "run.json"
POLICY = "policy.safetensors"
CHECKPOINT = "checkpoint.safetensors"
METRICS = "metrics.csv"
CURVE = "curve.png"
TENSORBOARD = "tensorboard"
LOCK = ".lock"

PathLike = str | os.PathLike[str]
_LIBRARIES = ("natac", "numpy", "scipy", "polars", "jax", "gymnasium")
_REQUIRED = {"train": ("env", "env_kwargs", "steps", "own"), "fit": ("log", "columns")}


def check_free(path: Path, overwrite: bool) -> None:
    if (path / RECORD).exists():
        if not overwrite:
            raise NatacError(f"{path} already holds a run: choose another --out, or --overwrite.")
    elif path.is_file() or any(
        entry.name != LOCK and not entry.name.startswith(PARTIAL) for entry in path.glob("*")
    ):
        raise NatacError(f"{path} holds something other than a run: choose another --out.")


@contextmanager
def new_run(
    out: PathLike | None, name: str, overwrite: bool, record: dict[str, Any]
) -> Iterator[Path]:
    """Make the folder, write its record, and hold its lock."""
    path = _fresh_folder(name) if out is None else Path(out)
    check_free(path, overwrite)
    with writing(path):
        path.mkdir(parents=True, exist_ok=True)
    with locked(path):
        check_free(path, overwrite)
        with writing(path):
            for old in (CHECKPOINT, POLICY, METRICS, CURVE):
                (path / old).unlink(missing_ok=True)
            for events in (path / TENSORBOARD).glob("events.out.*"):
                events.unlink()
        versions = {"python": platform.python_version()} | {x: version(x) for x in _LIBRARIES}
        write_json(path / RECORD, {"format": FORMAT, **record, "versions": versions})
        yield path


def _fresh_folder(name: str) -> Path:
    stem = re.sub(r"[^\w-]+", "-", name).strip("-")[:80] or "run"
    for number in itertools.count(1):
        path = Path("runs") / f"{stem}-{number}"
        with writing(path):
            path.parent.mkdir(exist_ok=True)
            try:
                path.mkdir()
                break
            except FileExistsError:
                continue
    return path


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """The system drops this lock when its holder dies, so a killed run never stays locked."""
    lock = filelock.FileLock(path / LOCK, blocking=False)
    with writing(path):
        try:
            lock.acquire()
        except filelock.Timeout:
            raise NatacError(f"Another process is writing {path}: wait, or stop it.") from None
    try:
        yield
    finally:
        lock.release()


def read_record(path: Path) -> dict[str, Any]:
    if not (path / RECORD).exists():
        raise NatacError(f"{path} has no {RECORD}: give a folder made by natac train or natac fit.")
    with reading(path / RECORD):
        record = json.loads((path / RECORD).read_bytes())
        if record["format"] > FORMAT:
            raise NatacError(
                f"{path} has format {record['format']}, newer than this natac's {FORMAT}: "
                "upgrade natac."
            )
        for key in ("algo", "seed", "settings", *_REQUIRED[record["kind"]]):
            if key not in record:
                raise KeyError(key)
    return record


def update_record(path: Path, **changes: Any) -> dict[str, Any]:
    record = read_record(path) | changes
    write_json(path / RECORD, record)
    return record
