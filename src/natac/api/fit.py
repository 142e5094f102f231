"""`fit`: a policy and a verdict from a log."""

import os
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, fields
from pathlib import Path
from typing import Any

from natac.api.run import Run
from natac.errors import NatacError, collecting_notes
from natac.fitting.constraints import DEPTH, Constraints, limits_on, read_limits
from natac.fitting.decision import decide
from natac.judge.verdict import check_can_be_judged
from natac.logs.columns import Columns
from natac.logs.read import open_log
from natac.offline import fit as offline
from natac.offline.feature_choice import check_first_rows
from natac.offline.settings import ALGORITHMS
from natac.reports.notebook import showing_progress
from natac.runs import folder, metrics
from natac.runs.folder import PathLike
from natac.runs.policy import save_policy
from natac.settings import SEED, choose_settings


@showing_progress()
def fit(
    log: Any,
    *,
    algo: str = "nac",
    seed: int = 0,
    out: PathLike | None = None,
    overwrite: bool = False,
    features: Callable[..., Any] | None = None,
    limit: Mapping[Any, float | str] | Sequence[str] | str | None = None,
    depth: int | None = None,
    **options: Any,
) -> Run:
    """Learn a policy from past decisions, and judge it against the logged one.

    Args:
        log: A file, a folder, a list of files, a pandas or Polars frame, or a Minari dataset.
        features: Your own function from a dict of state columns to an array (rows, features).
        limit: The largest share of decisions that an action may take, as in {"call": 0.2},
            "call=20%", or a list of such texts.
        depth: Make the policy a decision tree of at most this many levels.
        options: The column roles action, reward, episode, step, state, categorical, quantity,
            propensity, terminated, truncated, unit, adjust, ignore; one_step or continuing; amount;
            encoding, decimal, date_order; and the algorithm's settings, such as gamma=0.95.
    """
    began, seed = time.perf_counter(), SEED.parse("seed", seed)
    columns = Columns(**{x.name: options.pop(x.name) for x in fields(Columns) if x.name in options})
    if columns.proposed:
        raise NatacError("fit learns its own policy: judge a --proposed one with natac score.")
    settings = choose_settings(ALGORITHMS, algo, options)
    limits, depth = read_limits(limit), None if depth is None else DEPTH.parse("depth", depth)
    if out is not None:
        folder.check_free(Path(out), overwrite)
    check = None if features else check_first_rows
    with collecting_notes() as notes, open_log(log, columns, seed, check=check) as opened:
        check_can_be_judged(opened.log, settings.gamma)
        constraints = Constraints(limits_on(opened.schema.actions, limits), depth)
        function = features and opened.schema.feeding(features)
        learned = offline.fit(opened.log, settings, seed, function)
        policy, found = decide(opened, learned, constraints, settings.gamma, seed)

    policy.fingerprint, basis = opened.fingerprint.to_json(), learned.model.features
    result = {
        "algo": algo,
        **found,
        "features": {"kind": basis.kind, "size": basis.size},
        "last_iteration": learned.history[-1],
        "notes": notes,
        "seconds": time.perf_counter() - began,
    }
    name = _name_of(log)
    record = {
        "kind": "fit",
        "algo": algo,
        "log": name,
        "columns": asdict(opened.columns),
        "seed": seed,
        "settings": asdict(settings),
        "fingerprint": policy.fingerprint,
    }
    with folder.new_run(out, (name or "fit").split(".")[0], overwrite, record) as path:
        save_policy(path, policy)
        for row in learned.history:
            metrics.append_row(path, row)
        return Run(path, policy, folder.update_record(path, result=result))


def _name_of(log: Any) -> str | None:
    first = log[0] if isinstance(log, list | tuple) else log
    return Path(first).name if isinstance(first, str | os.PathLike) else None
