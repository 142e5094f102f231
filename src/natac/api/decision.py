"""From the learner's models to the policy that `fit` saves, and all that it says of that policy."""

from typing import Any

from natac import progress
from natac.api.constraints import Constraints
from natac.api.curve import curve_of
from natac.api.limited_verdict import barred, limited_verdict
from natac.api.verdict import judged
from natac.judge.verdict import Judgement
from natac.logs.read import OpenLog
from natac.offline.fit import Fit
from natac.policies.fitted import FittedPolicy
from natac.reports.changes import agreement, describe_changes


def decide(
    opened: OpenLog, learned: Fit, constraints: Constraints, gamma: float, seed: int
) -> tuple[FittedPolicy, dict[str, Any]]:
    """Each fold's policy gets its prices and its tree from the rows that it learned from."""
    log, sample = opened.log, learned.sample
    full, *full_by_fold = (
        FittedPolicy(model.with_gaps(opened.schema.missing_codes, sample.states), opened.schema)
        for model in (learned.model, *learned.by_fold)
    )

    def for_each_fold(own: Constraints, saved: FittedPolicy) -> Judgement:
        policies = []
        for fold, policy in enumerate(full_by_fold):
            if own.depth:
                progress.report("choosing rules", fold, len(full_by_fold))
            policies.append(own.apply(policy, sample.take(sample.fold != fold)))
        closed = barred(constraints.limits, log.actions)
        return judged(opened, policies, gamma, seed, barred=closed, saved=saved)

    policy = constraints.apply(full, sample)
    shares = constraints.check(policy, sample)
    judgement = for_each_fold(constraints, policy)
    result = limited_verdict(opened, judgement, constraints.limits, shares)
    result |= describe_changes(policy, sample, log.amounts)
    result |= {"depth": constraints.depth, "full_policy": None, "gain_curve": None}
    if constraints.depth:
        unbounded = Constraints(constraints.limits, None)
        rival = for_each_fold(unbounded, unbounded.apply(full, sample))
        result["full_policy"] = {
            **{key: rival.verdict[key] for key in ("policy", "gain", "held_back")},
            "given_up": rival.policy.gain_over(judgement.policy),
            "agreement": agreement(judgement.sample.shares, rival.sample.shares, log.amounts),
        }
    if log.one_step and not result["held_back"]:
        are_amounts = log.amounts is not None
        result["gain_curve"] = curve_of(
            judgement.sample, full_by_fold, constraints.limits, are_amounts
        )
    return policy, result
