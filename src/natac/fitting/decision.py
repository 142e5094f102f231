"""From the learner's models to the policy that `fit` saves, and all that it says of that policy."""

from dataclasses import replace
from typing import Any

from natac import progress
from natac.fitting.constraints import Constraints
from natac.fitting.curve import curve_of
from natac.fitting.limited_verdict import NOTABLE_EXCESS, barred, limited_verdict
from natac.fitting.verdict import judged, rates_when_run
from natac.judge.verdict import Judgement
from natac.logs.read import OpenLog
from natac.offline.fit import Fit
from natac.offline.limits import tightened
from natac.policies.sampling import likeliest
from natac.policies.tables.fitted import FittedPolicy
from natac.reports.changes import agreement, describe_changes

SURE_Z = 3.0


def decide(
    opened: OpenLog, learned: Fit, asked: Constraints, gamma: float, seed: int
) -> tuple[FittedPolicy, dict[str, Any]]:
    """Each fold's policy gets its prices and its tree from the rows that it learned from."""
    log, sample = opened.log, learned.sample
    full, *full_by_fold = (
        FittedPolicy(model.with_gaps(opened.schema.missing_codes, sample.states), opened.schema)
        for model in (learned.model, *learned.by_fold)
    )

    def by_fold(own: Constraints) -> list[FittedPolicy]:
        policies = []
        for fold, policy in enumerate(full_by_fold):
            if own.depth:
                progress.report("choosing rules", fold, len(full_by_fold))
            policies.append(own.apply(policy, sample.take(sample.fold != fold)))
        return policies

    def for_each_fold(own: Constraints, saved: FittedPolicy) -> Judgement:
        closed = barred(asked.limits, log.actions)
        return judged(opened, by_fold(own), gamma, seed, barred=closed, saved=saved)

    policy, constraints, own_rates = asked.apply(full, sample), asked, None
    rates = asked.check(policy, sample)
    if asked.limits and not log.one_step:
        limits, own_rates = tightened(
            asked.limits,
            rates,
            lambda x: rates_when_run(opened, by_fold(replace(asked, limits=x)), asked.limits, seed),
        )
        asked.refuse_excess(policy, own_rates - NOTABLE_EXCESS)
        constraints = replace(asked, limits=limits)
        policy = constraints.apply(full, sample)
        rates = asked.check(policy, sample)
    judgement = for_each_fold(constraints, policy)
    policy.must_sample = constraints.broken_if_greedy(policy, sample) or _worse_if_greedy(judgement)
    result = limited_verdict(opened, judgement, asked.limits, rates, own_rates)
    result["must_sample"] = policy.must_sample
    result |= describe_changes(policy, sample, log.amounts)
    result |= {"depth": constraints.depth, "full_policy": None, "gain_curve": None}
    if constraints.depth:
        unbounded = Constraints(constraints.limits, None)
        rival = for_each_fold(unbounded, unbounded.apply(full, sample))
        result["full_policy"] = {
            **{key: rival.verdict[key] for key in ("policy", "gain", "held_back")},
            "given_up": rival.policy.gain_over(judgement.policy),
            "agreement": agreement(
                judgement.sample.probabilities, rival.sample.probabilities, log.amounts
            ),
        }
    if log.one_step and not result["held_back"]:
        are_amounts = log.amounts is not None
        result["gain_curve"] = curve_of(
            judgement.sample, full_by_fold, constraints.limits, are_amounts
        )
    return policy, result


def _worse_if_greedy(judgement: Judgement) -> str | None:
    sample, gain = judgement.sample, judgement.verdict["gain"]
    change, error = sample.gain_of(likeliest(sample.probabilities))
    if change < min(-SURE_Z * error, gain["low"] - gain["value"]):
        return "its likeliest actions alone would gain clearly less than the verdict says"
    return None
