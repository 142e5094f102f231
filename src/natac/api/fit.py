"""`fit`: a policy and a verdict from a log."""

import os
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, fields
from pathlib import Path
from typing import Any

from natac.api.against import Against
from natac.api.run import Run
from natac.errors import NatacError, collecting_notes
from natac.fitting.amounts import decide_amounts
from natac.fitting.bounds import read_bounds, with_bounded
from natac.fitting.constraints import DEPTH, Constraints, limits_on, read_limits
from natac.fitting.decision import decide
from natac.fitting.hearing import Hearing
from natac.judge.unmodelled import is_past_reach
from natac.logs.columns import Columns
from natac.logs.read import open_log
from natac.offline import fit as offline
from natac.offline.feature_choice import check_first_rows
from natac.offline.settings import ALGORITHMS
from natac.policies.tables.fitted import FittedPolicy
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
    at_most: Mapping[str, float | str] | Sequence[str] | str | None = None,
    at_least: Mapping[str, float | str] | Sequence[str] | str | None = None,
    against: Run | PathLike | None = None,
    **options: Any,
) -> Run:
    """Learn a policy from past decisions, and judge it against the logged one.

    Args:
        log: A file, a folder, a list of files, a pandas or Polars frame, or a Minari dataset.
        features: Your own function from a dict of state columns to an array (rows, features).
        limit: The largest share of decisions that an action may take, as in {"call": 0.2},
            "call=20%", or a list of such texts.
        depth: Make the policy a decision tree of at most this many levels.
        at_most, at_least: Bounds on the mean of an outcome's total per episode, as in
            {"spend": 2.5} or "satisfaction=logged". The outcome is a column, or `cost`.
        against: A run. The gain is then over its policy, on the rows that it has not seen.
        options: The column roles action, reward, outcomes, episode, step, state, categorical,
            quantity, propensity, weight, count, terminated, truncated, unit, adjust, ignore, by;
            one_step or continuing; amount, minimize, incomplete, randomised; cost, as in
            {"call": 4.5}; encoding, decimal, date_order; and the algorithm's settings, such as
            gamma=0.95.
    """
    began, seed = time.perf_counter(), SEED.parse("seed", seed)
    columns = Columns(**{x.name: options.pop(x.name) for x in fields(Columns) if x.name in options})
    if columns.proposed:
        raise NatacError("fit learns its own policy: judge a --proposed one with natac score.")
    settings = choose_settings(ALGORITHMS, algo, options)
    limits, depth = read_limits(limit), None if depth is None else DEPTH.parse("depth", depth)
    if out is not None:
        folder.check_free(Path(out), overwrite)
    check, bounds = None if features else check_first_rows, read_bounds(at_most, at_least)
    columns, live = with_bounded(columns, bounds), Against(against)
    with (
        collecting_notes() as notes,
        open_log(log, columns, seed, check=check, rival=live.schema) as opened,
    ):
        hearing, rival = Hearing(opened, settings.gamma, seed), live.on(opened)
        policy: FittedPolicy
        if opened.schema.amounts:
            given = {"--limit": limits, "--depth": depth, "a bound": bounds, "features=": features}
            _refuse_with_amounts(given | {f"--algo {algo}": algo != "nac"})
            is_judged = not is_past_reach(opened.log, settings.gamma)
            learned = offline.fit(opened.log, settings, seed, by_fold=is_judged)
            policy, found = decide_amounts(hearing, learned, rival)
        else:
            constraints = Constraints(limits_on(opened.schema, limits), depth)
            function = features and opened.schema.feeding(features)
            learned = offline.fit(opened.log, settings, seed, function)
            policy, found = decide(hearing, learned, constraints, bounds, rival)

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


def _refuse_with_amounts(given: Mapping[str, Any]) -> None:
    for name in (name for name, value in given.items() if value):
        raise NatacError(
            f"Several amounts can't be fitted with {name}: leave it out, or round each amount to a "
            "few values and leave out --amount."
        )


def _name_of(log: Any) -> str | None:
    first = log[0] if isinstance(log, list | tuple) else log
    return Path(first).name if isinstance(first, str | os.PathLike) else None
