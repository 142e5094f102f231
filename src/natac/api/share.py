"""`report` and `export`: what is made from a run for others."""

from pathlib import Path
from typing import cast

from natac.api.run import Run, as_run
from natac.errors import NatacError
from natac.policies.contract import Storable
from natac.runs.files import write_bytes
from natac.runs.folder import PathLike


def report(*runs: Run | PathLike, out: PathLike = "report.html") -> Path:
    """Write one self-contained HTML page about these runs."""
    from natac.reports.page import render

    path = _output(out, ".html")
    if not runs:
        raise NatacError("Name at least one run to report on.")
    write_bytes(path, render(list(map(_folder, runs))).encode())
    return path


def export(run: Run | PathLike, *, out: PathLike = "policy.onnx") -> Path:
    """Write the policy as ONNX, with its normalising, features and bounds inside. Or to a file
    that ends in .sql, a rule from `depth` as one CASE expression.

    With your own network, pass the `Run` that `train` or `load` gave.
    """
    path, policy = _output(out, ".onnx", ".sql"), as_run(run).policy
    if path.suffix.lower() == ".sql":
        from natac.policies.tables.sql import as_sql

        write_bytes(path, as_sql(policy).encode())
    else:
        write_bytes(path, cast(Storable, policy).to_onnx())
    return path


def _folder(run: Run | PathLike) -> Path:
    return run.path if isinstance(run, Run) else Path(run)


def _output(out: PathLike, *suffixes: str) -> Path:
    """An existing file is replaced, so a slip must not be able to name a log or a run's own."""
    if Path(out).suffix.lower() not in suffixes:
        raise NatacError(f"--out {out} must end in {' or '.join(suffixes)}.")
    return Path(out)
