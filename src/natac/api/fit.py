"""`fit`: a policy and a verdict from a log."""

import os
import time
from collections.abc import Callable
from dataclasses import asdict, fields
from pathlib import Path
from typing import Any

from natac.api.run import Run
from natac.api.verdict import verdict_on
from natac.errors import NatacError, collecting_notes
from natac.judge.verdict import check_can_be_judged
from natac.logs.columns import Columns
from natac.logs.read import open_log
from natac.offline import fit as offline
from natac.offline.feature_choice import check_first_rows
from natac.offline.settings import ALGORITHMS
from natac.policies.fitted import FittedPolicy
from natac.reports.changes import describe_changes
from natac.runs import folder, metrics
from natac.runs.folder import PathLike
from natac.runs.policy import save_policy
from natac.settings import SEED, choose_settings


def fit(
    log: Any,
    *,
    algo: str = "nac",
    seed: int = 0,
    out: PathLike | None = None,
    overwrite: bool = False,
    features: Callable[..., Any] | None = None,
    **options: Any,
) -> Run:
    """Learn a policy from past decisions, and judge it against the logged one.

    Args:
        log: A file, a folder, a list of files, a pandas or Polars frame, or a Minari dataset.
        features: Your own function from a dict of state columns to an array (rows, features).
        options: The column roles action, reward, episode, step, state, categorical, quantity,
            propensity, terminated, truncated, unit, adjust, ignore; one_step or continuing;
            encoding, decimal, date_order; and the algorithm's settings, such as gamma=0.95.
    """
    began, seed = time.perf_counter(), SEED.parse("seed", seed)
    columns = Columns(**{x.name: options.pop(x.name) for x in fields(Columns) if x.name in options})
    if columns.proposed:
        raise NatacError("fit learns its own policy: judge a --proposed one with natac score.")
    settings = choose_settings(ALGORITHMS, algo, options)
    if out is not None:
        folder.check_free(Path(out), overwrite)
    check = None if features else check_first_rows
    with collecting_notes() as notes, open_log(log, columns, seed, check=check) as opened:
        check_can_be_judged(opened.log, settings.gamma)
        function = features and opened.schema.feeding(features)
        learned = offline.fit(opened.log, settings, seed, function)
        missing_codes = [known.code(None) for known in opened.schema.categories.values()]
        policy, *by_fold = (
            FittedPolicy(model.with_gaps(missing_codes, learned.sample.states), opened.schema)
            for model in (learned.model, *learned.by_fold)
        )
        verdict = verdict_on(opened, by_fold, settings.gamma, seed)

    policy.fingerprint, basis = opened.fingerprint.to_json(), policy.model.features
    result = {
        "algo": algo,
        **verdict,
        "features": {"kind": basis.kind, "size": basis.size},
        "last_iteration": learned.history[-1],
        **describe_changes(policy, learned.sample),
        "notes": notes,
        "seconds": time.perf_counter() - began,
    }
    name = _name_of(log)
    record = {
        "kind": "fit",
        "algo": algo,
        "log": name,
        "columns": asdict(columns),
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
