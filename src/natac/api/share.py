"""`report` and `export`: what is made from a run for others."""

from pathlib import Path

from natac.api.run import Run, load
from natac.errors import NatacError
from natac.runs.files import read_arrays, write_bytes
from natac.runs.folder import POLICY, PathLike, read_record


def report(*runs: Run | PathLike, out: PathLike = "report.html") -> Path:
    """Write one self-contained HTML page about these runs."""
    from natac.reports.page import render

    path = _output(out, ".html")
    if not runs:
        raise NatacError("Name at least one run to report on.")
    write_bytes(path, render(list(map(_folder, runs))).encode())
    return path


def export(run: Run | PathLike, *, out: PathLike = "policy.onnx") -> Path:
    """Write the policy as ONNX, with its normalising, features and bounds inside."""
    path, folder = _output(out, ".onnx"), _folder(run)
    record = read_record(folder)
    trained = record["kind"] == "train"
    if (
        "network" in record["own"]
        if trained
        else read_arrays(folder / POLICY)[1]["features"] == "own"
    ):
        raise NatacError(
            f"{folder} acts through your own {'network' if trained else 'feature function'}, "
            "which can't be exported: serve it from Python, with natac.load."
        )
    if trained:
        from natac.policies.onnx_trained import export_trained

        write_bytes(path, export_trained(load(folder).policy))
    else:
        from natac.runs.onnx_fitted import export_fitted

        write_bytes(path, export_fitted(load(folder).policy))
    return path


def _folder(run: Run | PathLike) -> Path:
    return run.path if isinstance(run, Run) else Path(run)


def _output(out: PathLike, suffix: str) -> Path:
    """An existing file is replaced, so a slip must not be able to name a log or a run's own."""
    if Path(out).suffix.lower() != suffix:
        raise NatacError(f"--out {out} must end in {suffix}.")
    return Path(out)
