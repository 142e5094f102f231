"""A stored run, opened."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from natac.policies.contract import Policy
from natac.reports.notebook import run_as_html
from natac.runs.folder import PathLike, home, read_record
from natac.runs.policy import load_policy


@dataclass(frozen=True)
class Run:
    """What `train`, `fit` and `load` give: a folder, with its policy and its result."""

    path: Path
    policy: Policy = field(repr=False)
    """Has `act`, `predict` and `probabilities`."""
    config: dict[str, Any] = field(repr=False)
    """What `run.json` holds."""

    def __post_init__(self) -> None:
        if self.config.get("result"):  # A finished draft moves into its run's folder.
            object.__setattr__(self, "path", home(Path(self.path)))

    @property
    def result(self) -> dict[str, Any]:
        """What `--json` prints. A run that has not finished has only the key `run`."""
        return {"run": str(self.path), **(self.config.get("result") or {})}

    def _repr_html_(self) -> str:
        return run_as_html(self.path, self.config)


def load(
    run: PathLike,
    *,
    network: Callable[..., Any] | None = None,
    features: Callable[..., Any] | None = None,
) -> Run:
    """Open a run. One made with your own `network` or `features` needs it again."""
    path = Path(run)
    record = read_record(path)
    return Run(path, load_policy(path, record, network, features), record)


def as_run(run: Run | PathLike) -> Run:
    return run if isinstance(run, Run) else load(run)


def check_stored(path: Path, record: dict[str, Any], takes_env: bool, takes_wrappers: bool) -> None:
    """Refuse to take from a run the names of code, or its arguments, that the user never gave."""
    from natac.runs import trust  # It loads Gymnasium.

    env, wrappers = record.get("env") if takes_env else None, record.get("wrappers", ())
    trust.check(path, env, record.get("env_kwargs", {}), wrappers if takes_wrappers else ())
