"""All that `fit`, `score` and `evaluate` on a log say of a policy, in the user's terms."""

from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import numpy as np

from natac.errors import warn
from natac.fitting.bounds import ROUNDING, Bound, verdict_on_bound
from natac.fitting.groups import groups_of, scored_with_the_rest
from natac.fitting.hearing import Hearing
from natac.fitting.rival import Rival
from natac.judge.bench import Answer, Bench, Question
from natac.judge.verdict import best_single_action, is_well_founded, verdict_on
from natac.policies.tables.policy import TablePolicy
from natac.reports.measures import Interval, negated

VALUED_ACTIONS, VALUED_ACTIONS_IN_EPISODES = 100, 30


class Judgement(NamedTuple):
    result: dict[str, Any]
    answer: Answer
    """About the reward, on the whole log."""


def judged(
    hearing: Hearing,
    policies: Sequence[TablePolicy],
    saved: TablePolicy | None = None,
    barred: Collection[int] = (),
    bounds: Sequence[Bound] = (),
    rival: Rival | None = None,
) -> Judgement:
    """Judge one policy that never saw the log. Or judge the `saved` one, which did, through one for
    each fold that never saw that fold. The `barred` actions can't be given to everyone."""
    log, on_rows = hearing.log, list(map(hearing.on_rows, policies))
    whole = hearing.on_rows(saved) if saved else None
    own = Question(on_rows, hearing.gamma, saved=whole)
    own = own._replace(by_segment=scored_with_the_rest(hearing, rival.log if rival else log))
    first = own
    if not log.has_several_amounts:
        first = own._replace(
            barred=barred if len(barred) < log.actions else None, actions=_valued(hearing)
        )
    further = [hearing.about_outcome(n, on_rows, whole) for n in range(len(log.outcomes))]
    answer, *outcomes = hearing.bench.answers([first, *further])

    compared = [answer]
    if rival:
        theirs = own._replace(policies=[rival.on_rows(rival.log)], saved=None)
        bench = hearing.bench if rival.log is log else Bench(rival.log, hearing.seed)
        compared = bench.answers([own, theirs])
    result = _facts(hearing) | {
        "policy": in_users_sign(hearing, answer.policy.interval()),
        "logged": in_users_sign(hearing, answer.logged.interval()),
        **verdict_on(*compared),
        **_single_actions(hearing, answer),
        **_outcomes(hearing, outcomes, bounds),
        "groups": groups_of(hearing, compared, rival) if hearing.opened.segments else None,
        "against": _against(hearing, rival, answer, compared) if rival else None,
    }
    _hold_back(hearing, result)
    return Judgement(result, answer)


def in_users_sign(hearing: Hearing, interval: Interval) -> Interval:
    return negated(interval) if hearing.opened.columns.minimize else interval


def _facts(hearing: Hearing) -> dict[str, Any]:
    opened, log, layout = hearing.opened, hearing.log, hearing.opened.layout
    given = "distribution" if layout.probabilities else "propensities"
    given = given if log.shards[-1].propensity.size else "estimated"
    return {
        **opened.counts,
        "setting": "continuing" if log.continuing else "one-step" if log.one_step else "episodes",
        "gamma": hearing.gamma,
        "outcome_gamma": hearing.outcome_gamma,
        "quantities": layout.quantities,
        "categories": layout.categories,
        "action_column": layout.roles["action"],
        "costs": [{"action": label, "cost": cost} for label, cost in opened.columns.cost],
        "amount": opened.columns.amount,
        "logging_policy": "randomised" if log.randomised else given,
    }


def _valued(hearing: Hearing) -> list[int]:
    """The commonest actions."""
    log, rows = hearing.log, hearing.bench.sample
    counts = np.bincount(rows.action[rows.complete], rows.mass[rows.complete], log.actions)
    most = VALUED_ACTIONS if log.one_step else VALUED_ACTIONS_IN_EPISODES
    return np.argsort(-counts, stable=True)[:most].tolist()


def _single_actions(hearing: Hearing, answer: Answer) -> dict[str, Any]:
    labels, actions = hearing.opened.schema.actions.labels, []
    for code, label in enumerate(labels if len(labels) > 1 else ()):
        figures: dict[str, Any] = {"value": None, "low": None, "high": None, "well_founded": False}
        if code in answer.question.actions:
            is_best = set(answer.chosen) == {code} and answer.question.barred is not None
            assessed = answer.single if is_best else answer.always(code)
            figures = {
                **in_users_sign(hearing, assessed.interval()),
                "well_founded": is_well_founded(assessed),
            }
        actions.append({"action": label, **figures})
    if answer.question.barred is None:
        return {"single_action": None, "gain_over_single_action": None, "actions": actions}
    single = {
        "action": labels[best_single_action(answer)],
        "by_fold": [labels[code] for code in answer.chosen],
        **in_users_sign(hearing, answer.single.interval()),
        "gain": answer.single.gain_over(answer.logged),
        "well_founded": is_well_founded(answer.single),
    }
    gain = answer.policy.gain_over(answer.single)
    return {"single_action": single, "gain_over_single_action": gain, "actions": actions}


def _outcomes(hearing: Hearing, answers: list[Answer], bounds: Sequence[Bound]) -> dict[str, Any]:
    def scaled(interval: Interval) -> Interval:
        return {key: hearing.outcome_scale * x for key, x in interval.items()}

    log = hearing.log
    outcomes = {
        outcome.name: {
            "policy": scaled(x.policy.interval()),
            "logged": scaled(x.logged.interval()),
            "change": scaled(x.policy.gain_over(x.logged)),
        }
        for outcome, x in zip(log.outcomes, answers, strict=True)
    }
    held = []
    for bound in bounds:
        name, low, high = log.outcomes[bound.place(log)]
        held.append(verdict_on_bound(bound, name, outcomes[name], ROUNDING * (high - low)))
    return {"outcomes": outcomes, "bounds": held}


def _against(
    hearing: Hearing, rival: Rival, answer: Answer, compared: list[Answer]
) -> dict[str, Any]:
    ours, theirs = (in_users_sign(hearing, x.policy.interval()) for x in compared)
    policy = answer.question.saved or answer.question.policies[0]
    return {
        "run": rival.name,
        **theirs,
        "rows": rival.log.rows,
        "has_propensities": not compared[0].setting.estimated_behaviour,
        "policy": ours,
        "gain_over_logged": answer.policy.gain_over(answer.logged),
        **rival.moves_to(policy, answer.weighted.rows),
    }


def _hold_back(hearing: Hearing, result: dict[str, Any]) -> None:
    opened = hearing.opened
    objections = [result["held_back"], opened.objection]
    for bound in (x for x in result["bounds"] if x["sure"] and not x["holds"]):
        if result["verdict"] == "better":
            objections.append(
                f"the policy breaks its bound on {bound['outcome']!r}: fit it again on this log"
            )
    if reason := next(filter(None, objections), None):
        result |= {"verdict": "undecided", "held_back": reason, "hidden_cause": None}
        warn(f"The verdict is held back: {reason}.")
    if result["verdict"] == "better" and result["logging_policy"] == "estimated" and opened.unused:
        warn(
            f"The verdict did not use {', '.join(opened.unused[:10])}. If any was known "
            "before the logged actions and swayed them, it may be wrong: name those in --adjust."
        )
