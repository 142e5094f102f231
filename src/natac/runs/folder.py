"""The run folder: its files, its record in `run.json`, and who may write it."""

import itertools
import json
import os
import platform
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib.metadata import version
from pathlib import Path
from typing import Any

import filelock

from natac.errors import NatacError
from natac.runs import env_kwargs, migrations
from natac.runs.files import PARTIAL, reading, write_json, writing
from natac.runs.migrations import FORMAT

RECORD = "run.json"
POLICY = "policy.safetensors"
CHECKPOINT = "checkpoint.safetensors"
BUFFER = "buffer"
BUFFER_FILES = "[0-9]" * 9 + "-" + "[0-9]" * 9 + ".safetensors"
LOGGED = "logged.safetensors"
METRICS = "metrics.csv"
CURVE = "curve.png"
TENSORBOARD = "tensorboard"
LOCK = ".lock"
DRAFT = ".new"
"""A folder in a run, where its replacement is made."""
READY = ".ready"
"""The draft's name once it is whole. From then on, whoever takes the lock moves it in."""

PathLike = str | os.PathLike[str]
_LIBRARIES = ("natac", "numpy", "scipy", "polars", "jax", "gymnasium")
_REQUIRED = {"train": ("env", "env_kwargs", "steps", "own"), "fit": ("log", "columns")}


def check_free(path: Path, overwrite: bool) -> None:
    if (path / RECORD).exists():
        if not overwrite:
            raise NatacError(f"{path} already holds a run: choose another --out, or --overwrite.")
    elif path.is_file() or any(
        entry.name not in (LOCK, DRAFT, READY) and not entry.name.startswith(PARTIAL)
        for entry in path.glob("*")
    ):
        raise NatacError(f"{path} holds something other than a run: choose another --out.")


@contextmanager
def new_run(
    out: PathLike | None, name: str, overwrite: bool, record: dict[str, Any]
) -> Iterator[Path]:
    """Yields the folder to fill, with its record written and its lock held.

    That is a draft if an old run must stay whole meanwhile, or if half a run would be of no use.
    """
    path = _fresh_folder(name) if out is None else Path(out)
    check_free(path, overwrite)
    with writing(path):
        path.mkdir(parents=True, exist_ok=True)
    with locked(path):
        check_free(path, overwrite)
        shutil.rmtree(path / DRAFT, ignore_errors=True)
        if (path / RECORD).exists() or record["kind"] == "fit":
            path /= DRAFT
        versions = {"python": platform.python_version()} | {x: version(x) for x in _LIBRARIES}
        with moving_in(path):
            _write_record(path, {"format": FORMAT, **record, "versions": versions})
            yield path


def home(path: Path) -> Path:
    """Where this run is once it has finished."""
    in_a_run = any((path.parent / name).exists() for name in (RECORD, LOCK))
    return path.parent if path.name == DRAFT and in_a_run else path


@contextmanager
def moving_in(path: Path) -> Iterator[None]:
    """If the block ends well, a draft takes the old run's place. The caller holds the lock."""
    run = home(path)
    try:
        yield
    except BaseException:
        if run != path and not (path / CHECKPOINT).exists():
            shutil.rmtree(path, ignore_errors=True)
        raise
    if run != path:
        with writing(run):
            path.rename(run / READY)
        _move_in(run)


def _move_in(run: Path) -> None:
    """This may be cut short anywhere, and run again. The user's own files stay."""
    ready = run / READY
    if not ready.exists():
        return
    with writing(run):
        if (ready / RECORD).exists():
            parts = *(run / TENSORBOARD).glob("events.out.*"), *(run / BUFFER).glob(BUFFER_FILES)
            for old in (
                *(run / name for name in (CHECKPOINT, POLICY, METRICS, CURVE)),
                run / BUFFER / LOGGED,
                *parts,
            ):
                old.unlink(missing_ok=True)
            with suppress(OSError):
                (run / BUFFER).rmdir()
            (ready / RECORD).replace(run / RECORD)
        for new in [entry for entry in ready.rglob("*") if entry.is_file()]:
            place = run / new.relative_to(ready)
            place.parent.mkdir(exist_ok=True)
            new.replace(place)
        shutil.rmtree(ready)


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
    path = home(path)
    lock = filelock.FileLock(path / LOCK, blocking=False)
    with writing(path):
        try:
            lock.acquire()
        except filelock.Timeout:
            raise NatacError(f"Another process is writing {path}: wait, or stop it.") from None
    try:
        _move_in(path)
        yield
    finally:
        lock.release()


def read_record(path: Path) -> dict[str, Any]:
    if (path / READY).exists():  # Its writer died while replacing it.
        with locked(path):
            pass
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
        if "env_kwargs" in record:
            record["env_kwargs"] = env_kwargs.from_json(record["env_kwargs"])
        return migrations.record(record)


def update_record(path: Path, **changes: Any) -> dict[str, Any]:
    record = read_record(path) | changes
    _write_record(path, record)
    return record


def _write_record(path: Path, record: dict[str, Any]) -> None:
    if "env_kwargs" in record:
        record = record | {"env_kwargs": env_kwargs.to_json(record["env_kwargs"])}
    write_json(path / RECORD, record)
