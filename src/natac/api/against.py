"""`--against`, which `fit`, `score` and `evaluate` share."""

from pathlib import Path

from natac.api.run import Run, as_run
from natac.errors import NatacError
from natac.fitting.rival import Rival
from natac.logs.read import OpenLog
from natac.runs.folder import PathLike


class Against:
    """The run is opened before the log, which must keep its columns."""

    def __init__(self, run: Run | PathLike | None) -> None:
        if not isinstance(run, Run | str | Path | None):
            raise NatacError("against= takes a run, or its folder.")
        self._run = None if run is None else as_run(run)
        self._policy = self._run.policy.on_tables() if self._run else None
        self.schema = self._policy.schema if self._policy else None

    def on(self, opened: OpenLog) -> Rival | None:
        if not (self._run and self._policy):
            return None
        path = self._run.path
        return Rival(path.name if path.is_absolute() else str(path), self._policy, opened)
