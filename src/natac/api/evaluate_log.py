"""Scoring a stored policy on a log that it never saw."""

from dataclasses import fields
from typing import Any

from natac.api.run import Run
from natac.errors import collecting_notes
from natac.fitting.limited_verdict import barred, limited_verdict
from natac.fitting.verdict import check_unseen, judged, rates_when_run
from natac.logs.columns import Columns
from natac.logs.read import open_log
from natac.settings import FRACTION, SEED

COLUMN_OPTIONS = tuple(
    x.name for x in fields(Columns) if x.name not in ("state", "categorical", "proposed")
)
OPTIONS = ("seed", "gamma", "greedy", *COLUMN_OPTIONS)


def evaluate_on_log(
    run: Run,
    log: Any,
    seed: int = 0,
    gamma: float | None = None,
    greedy: bool | None = None,
    **given: Any,
) -> dict[str, Any]:
    seed = SEED.parse("seed", seed)
    gamma = FRACTION.parse("gamma", run.config["settings"]["gamma"] if gamma is None else gamma)
    policy, columns = run.policy.on_tables(), _columns(run, given)
    ignored = run.config.get("columns", {}).get("ignore", ())
    with (
        collecting_notes() as notes,
        open_log(log, columns, seed, policy.schema, ignored_before=ignored) as opened,
    ):
        check_unseen(policy, opened)
        stored = run.result.get("limits", [])
        limits = {policy.schema.actions.code(x["action"]): x["limit"] for x in stored}
        found = judged(opened, [policy], gamma, seed, greedy, barred(limits, opened.log.actions))
        rates = {code: float(found.sample.probabilities[:, code].mean()) for code in limits}
        own = (
            None if opened.log.one_step else rates_when_run(opened, [policy], limits, seed, greedy)
        )
        verdict = limited_verdict(opened, found, limits, rates, own)
    return {"run": str(run.path), **verdict, "notes": notes}


def _columns(run: Run, given: dict[str, Any]) -> Columns:
    """The roles carry over from the run. Its spelling is only a fallback, in its schema."""
    dropped = {"state", "categorical", "quantity", "ignore", "encoding", "decimal", "date_order"}
    if given.keys() & {"episode", "one_step", "continuing"}:
        dropped |= {"episode", "one_step", "continuing"}
    stored = {key: x for key, x in run.config.get("columns", {}).items() if key not in dropped}
    if given.get("one_step"):
        stored |= {"terminated": None, "truncated": None}
    adjust = stored.get("adjust", ())
    stored["categorical"] = [
        x
        for x in run.config.get("columns", {}).get("categorical", ())
        if x in adjust and "adjust" not in given
    ]
    return Columns(**stored | given)
