"""`report` and `export`: what is made from a run for others."""

from pathlib import Path

from natac.api.run import Run, as_run
from natac.errors import NatacError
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
    """Write the policy as ONNX, with its normalising, features and bounds inside.

    With your own network, pass the `Run` that `train` or `load` gave.
    """
    path = _output(out, ".onnx")
    write_bytes(path, as_run(run).policy.to_onnx())
    return path


def _folder(run: Run | PathLike) -> Path:
    return run.path if isinstance(run, Run) else Path(run)


def _output(out: PathLike, suffix: str) -> Path:
    """An existing file is replaced, so a slip must not be able to name a log or a run's own."""
    if Path(out).suffix.lower() != suffix:
        raise NatacError(f"--out {out} must end in {suffix}.")
    return Path(out)
