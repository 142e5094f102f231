"""Scoring a stored policy on a log that it never saw."""

from typing import Any

from natac.api.against import Against
from natac.api.run import Run
from natac.errors import NatacError, collecting_notes, warn
from natac.fitting.bounds import Bound, actions_out_of_bounds
from natac.fitting.hearing import Hearing, check_unseen
from natac.fitting.limited_verdict import barred, limits_held
from natac.fitting.verdict import judged
from natac.logs.columns import Columns
from natac.logs.read import open_log
from natac.logs.tables import find_column, same_name
from natac.models.moments import mean_of
from natac.runs.folder import PathLike
from natac.settings import FRACTION, SEED

WHERE_PRESENT = ("ignore", "outcomes", "weight", "count", "by")
"""These carry over from the run if the log has their columns."""


def evaluate_on_log(
    run: Run,
    log: Any,
    seed: int = 0,
    gamma: float | None = None,
    greedy: bool | None = None,
    against: Run | PathLike | None = None,
    **given: Any,
) -> dict[str, Any]:
    seed = SEED.parse("seed", seed)
    gamma = FRACTION.parse("gamma", run.config["settings"]["gamma"] if gamma is None else gamma)
    policy, live = run.policy.on_tables(), Against(against)
    own = run.config.get("columns", {})
    earlier = {x: own[x] for x in (*WHERE_PRESENT, "action", "propensity") if own.get(x)}
    with (
        collecting_notes() as notes,
        open_log(
            log, _columns(run, given), seed, policy.schema, earlier=earlier, rival=live.schema
        ) as opened,
    ):
        check_unseen(policy, opened)
        hearing, stored = Hearing(opened, gamma, seed, greedy), run.result.get("limits", [])
        limits = {policy.schema.actions.code(x["action"]): x["limit"] for x in stored}
        bounds, closed = _bounds(run, hearing), barred(limits)
        for bound in bounds:
            question = hearing.about_outcome(bound.place(opened.log), [hearing.on_rows(policy)])
            (answer,) = hearing.bench.answers([question], rough=True)
            closed |= actions_out_of_bounds(bound, answer, hearing.outcome_scale)
        result, answer = judged(hearing, [policy], None, closed, bounds, live.on(opened))
        shares = mean_of(answer.weighted.probabilities, answer.weighted.rows.mass)
        own = None if opened.log.one_step else hearing.rates_when_run([policy], limits)
        result["limits"] = limits_held(opened, limits, {x: float(shares[x]) for x in limits}, own)
    return {"run": str(run.path), **result, "notes": notes}


def _bounds(run: Run, hearing: Hearing) -> list[Bound]:
    names, bounds = [outcome.name for outcome in hearing.log.outcomes], []
    for stored in run.result.get("bounds", []):
        bound = Bound(stored["outcome"], stored["side"], stored["given"])
        if find_column(names, bound.name):
            bounds.append(bound)
        else:
            warn(f"This log has no outcome {bound.name!r}, so {bound} is not checked.")
    return bounds


def _columns(run: Run, given: dict[str, Any]) -> Columns:
    """The roles carry over from the run. Its spelling is only a fallback, in its schema, and how
    its log was drawn says nothing of this one."""
    own = run.config.get("columns", {})
    dropped = {"state", "categorical", "quantity", "encoding", "decimal", "date_order"}
    dropped |= {"randomised", "incomplete", *WHERE_PRESENT}
    if given.keys() & {"episode", "one_step", "continuing"}:
        dropped |= {"episode", "one_step", "continuing"}
    if same_name(str(given.get("reward") or own.get("reward") or "reward")) != same_name(
        own.get("reward") or "reward"
    ):
        if own.get("minimize") and "minimize" not in given:
            raise NatacError("The run minimises another reward: say --minimize or --maximize.")
        if own.get("cost") and "cost" not in given:
            warn("The run's costs are in its own reward's units, so they are left out.")
        dropped.add("cost")
    stored = {key: x for key, x in own.items() if key not in dropped}
    if given.get("one_step"):
        stored |= {"terminated": None, "truncated": None}
    adjust = [] if "adjust" in given else stored.get("adjust", ())
    stored["categorical"] = [x for x in own.get("categorical", ()) if x in adjust]
    return Columns(**stored | given)
