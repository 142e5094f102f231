"""`fit`: a policy and a verdict from a log."""

import os
import time
from collections.abc import Callable, Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

from natac.api.against import Against
from natac.api.arguments import DecimalMark, Names, Pairs, given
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
    action: Names | None = None,
    reward: str | None = None,
    episode: str | None = None,
    step: str | None = None,
    one_step: bool = False,
    continuing: bool = False,
    terminated: str | None = None,
    truncated: str | None = None,
    state: Names | None = None,
    categorical: Names | None = None,
    quantity: Names | None = None,
    ignore: Names | None = None,
    amount: bool = False,
    minimize: bool = False,
    outcomes: Names | None = None,
    cost: Pairs | None = None,
    propensity: str | None = None,
    randomised: bool = False,
    adjust: Names | None = None,
    unit: str | None = None,
    by: str | None = None,
    weight: str | None = None,
    count: str | None = None,
    incomplete: bool = False,
    encoding: str | None = None,
    decimal: DecimalMark | None = None,
    date_order: str | None = None,
    limit: Pairs | None = None,
    depth: int | None = None,
    at_most: Pairs | None = None,
    at_least: Pairs | None = None,
    against: Run | PathLike | None = None,
    algo: str = "nac",
    gamma: float | None = None,
    features: Callable[..., Any] | None = None,
    seed: int = 0,
    out: PathLike | None = None,
    overwrite: bool = False,
    **settings: Any,
) -> Run:
    """Learn a policy from past decisions, and judge it against the logged one.

    A column's role defaults to the column of that name.

    Args:
        log: A file, a folder, a list of files, a pandas or Polars frame, or a Minari dataset.
        action, reward: What was decided, in one column or several, and what it earned.
        episode, step: Which rows belong together, and their order.
        one_step, continuing: Each row stands alone; or all are one long trajectory.
        terminated, truncated: Flags for an episode's true end, and for one that was cut short.
        state: What the policy may see. By default, every column without a role.
        categorical, quantity: Numbers that are labels; whole numbers that are not.
        ignore: Columns to use for nothing, such as those that followed the decision.
        amount: The action is a number on a scale, or several.
        minimize: A lower reward is better.
        outcomes: Further results, each of which is estimated for the policy.
        cost: Known prices in the reward's units, as in {"call": 4.5}.
        propensity, randomised: The probability that the logged action had; or that it was drawn
            with fixed probabilities, which the log's shares give.
        adjust: Causes of the logged actions that the verdict uses, and the policy may not.
        unit: Rows or episodes that share this, such as a customer, count as one.
        by: Gives figures for each group.
        weight, count: A row's sampling weight; how many identical decisions it stands for.
        incomplete: Rows with no reward stay in, as missing at random.
        encoding, decimal, date_order: How a file is spelled, where its cells leave a doubt.
        limit: The largest share of decisions that an action may take, as in {"call": 0.2}.
        depth: Make the policy a decision tree of at most this many levels.
        at_most, at_least: Bounds on the mean of an outcome's total per episode, as in
            {"spend": 2.5} or "satisfaction=logged". The outcome is a column, or `cost`.
        against: A run. The gain is then over its policy, on the rows that it has not seen.
        algo: "nac", or the off-policy paper's "nac-td".
        gamma: The discount factor, 0.99 by default.
        features: Your own function from a dict of state columns to an array (rows, features).
        seed: It decides the folds and the policy.
        out, overwrite: The run's folder, by default a new one under runs/; whether to replace it.
        settings: The algorithm's others, such as pessimism=2.

    Returns:
        The run. Its `result` has the `verdict` and the `gain`, and its `policy` can `act`.
    """
    began, seed = time.perf_counter(), SEED.parse("seed", seed)
    columns = Columns(**given(locals(), Columns))
    if "proposed" in settings:
        raise NatacError("fit learns its own policy: judge a --proposed one with natac score.")
    chosen = choose_settings(ALGORITHMS, algo, settings | given(locals(), ["gamma"]))
    limits, depth = read_limits(limit), None if depth is None else DEPTH.parse("depth", depth)
    if out is not None:
        folder.check_free(Path(out), overwrite)
    check, bounds = None if features else check_first_rows, read_bounds(at_most, at_least)
    columns, live = with_bounded(columns, bounds), Against(against)
    with (
        collecting_notes() as notes,
        open_log(log, columns, seed, check=check, rival=live.schema) as opened,
    ):
        hearing, rival = Hearing(opened, chosen.gamma, seed), live.on(opened)
        policy: FittedPolicy
        if opened.schema.amounts:
            asked = {"--limit": limits, "--depth": depth, "a bound": bounds, "features=": features}
            _refuse_with_amounts(asked | {f"--algo {algo}": algo != "nac"})
            is_judged = not is_past_reach(opened.log, chosen.gamma)
            learned = offline.fit(opened.log, chosen, seed, by_fold=is_judged)
            policy, found = decide_amounts(hearing, learned, rival)
        else:
            constraints = Constraints(limits_on(opened.schema, limits), depth)
            function = features and opened.schema.feeding(features)
            learned = offline.fit(opened.log, chosen, seed, function)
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
        "settings": asdict(chosen),
        "fingerprint": policy.fingerprint,
    }
    with folder.new_run(out, (name or "fit").split(".")[0], overwrite, record) as path:
        save_policy(path, policy)
        for row in learned.history:
            metrics.append_row(path, row)
        return Run(path, policy, folder.update_record(path, result=result))


def _refuse_with_amounts(asked: Mapping[str, Any]) -> None:
    for name in (name for name, value in asked.items() if value):
        raise NatacError(
            f"Several amounts can't be fitted with {name}: leave it out, or round each amount to a "
            "few values and leave out --amount."
        )


def _name_of(log: Any) -> str | None:
    first = log[0] if isinstance(log, list | tuple) else log
    return Path(first).name if isinstance(first, str | os.PathLike) else None
