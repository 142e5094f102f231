"""From the learner's models to the policy that `fit` saves, and all that it says of that policy."""

from typing import Any

import numpy as np

from natac import progress
from natac.api.constraints import Constraints
from natac.api.curve import curve_of
from natac.api.verdict import in_users_terms, judged
from natac.errors import warn
from natac.judge.verdict import Judgement
from natac.logs.read import OpenLog
from natac.offline.fit import Fit
from natac.policies.fitted import FittedPolicy
from natac.reports.changes import agreement, describe_changes

OVER_THE_LIMIT = 0.02


def decide(
    opened: OpenLog, learned: Fit, constraints: Constraints, gamma: float, seed: int
) -> tuple[FittedPolicy, dict[str, Any]]:
    """Each fold's policy gets its prices and its tree from the rows that it learned from."""
    log, sample, barred = opened.log, learned.sample, constraints.barred
    missing_codes = [known.code(None) for known in opened.schema.categories.values()]
    full, *full_by_fold = (
        FittedPolicy(model.with_gaps(missing_codes, sample.states), opened.schema)
        for model in (learned.model, *learned.by_fold)
    )

    def for_each_fold(own: Constraints) -> Judgement:
        policies = []
        for fold, policy in enumerate(full_by_fold):
            if own.depth:
                progress.report("choosing rules", fold, len(full_by_fold))
            policies.append(own.apply(policy, sample.take(sample.fold != fold)))
        return judged(opened, policies, gamma, seed, barred=barred[: log.actions - 1])

    policy = constraints.apply(full, sample)
    shares = constraints.check(policy, sample)
    judgement = for_each_fold(constraints)
    result = in_users_terms(opened, judgement) | describe_changes(policy, sample, log.amounts)
    if len(barred) == log.actions:
        result |= {"single_action": None, "gain_over_single_action": None}

    result |= {"depth": constraints.depth, "limits": [], "full_policy": None, "gain_curve": None}
    for code, limit in constraints.limits.items():
        entry = {"action": policy.actions[code], "limit": limit, "share": shares[code]}
        if not log.one_step:
            entry["own_share"] = _own_share(judgement, code)
            if entry["own_share"] > limit + OVER_THE_LIMIT:
                warn(
                    f"The limit on {entry['action']!r} holds in the logged states, but the policy "
                    f"leads to states where it would take about {entry['own_share']:.0%} of "
                    "decisions: if that is too many, lower the limit."
                )
        result["limits"].append(entry)
    if constraints.depth:
        unbounded = Constraints(constraints.limits, None)
        rival = for_each_fold(unbounded)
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


def _own_share(judgement: Judgement, action: int) -> float:
    """Of the decisions in the states that the judge expects the policy to visit, discounted."""
    sample = judgement.sample
    share = sample.visits @ sample.shares[:, action] / max(sample.visits.sum(), 1e-300)
    return float(np.clip(share, 0, 1))
