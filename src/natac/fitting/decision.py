"""From the learner's models to the policy that `fit` saves, and all that it says of that policy."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from natac import progress
from natac.fitting.bounds import Bound
from natac.fitting.calibration import Calibrated, Calibration
from natac.fitting.constraints import PRICED_ROWS, Constraints, Learned
from natac.fitting.curve import curve_of
from natac.fitting.hearing import Hearing
from natac.fitting.limited_verdict import NOTABLE_EXCESS, barred, limits_held
from natac.fitting.rival import Rival
from natac.fitting.verdict import Judgement, in_users_sign, judged
from natac.judge.bench import Question
from natac.judge.verdict import verdict_on
from natac.logs.outcomes import prices_of
from natac.offline.fit import Fit, training_folds
from natac.offline.limits import tightened
from natac.offline.outcome_critics import with_outcome_critics
from natac.policies.sampling import likeliest
from natac.policies.tables.fitted import FittedPolicy
from natac.reports.changes import agreement, describe_changes

SURE_Z = 3.0
RESAMPLING, FEWEST_RESAMPLED = 3, 5000
GREEDY_SLACK = 0.01
"""Of the decisions. Under a bound, no more may be left to chance for the likeliest action to do."""


def decide(
    hearing: Hearing, fit: Fit, asked: Constraints, bounds: Sequence[Bound], rival: Rival | None
) -> tuple[FittedPolicy, dict[str, Any]]:
    """Each fold's policy gets its prices and its tree from the rows that it learned from."""
    log, (whole, *folds) = hearing.log, _learned(hearing, fit, bounds)
    calibration = Calibration(hearing, bounds, whole, folds)

    def calibrated(own: Constraints) -> Calibrated:
        return calibration(own) if bounds else Calibrated(own, own, set())

    def by_fold(own: Constraints) -> list[FittedPolicy]:
        policies = []
        for fold, learned in enumerate(folds):
            if own.depth:
                progress.report("choosing rules", fold, len(folds))
            policies.append(learned.under(own))
        return policies

    priced, own_rates = calibrated(asked), None
    policy = whole.under(priced.saved)
    rates = asked.check(policy, whole.rows)
    if asked.limits and not log.one_step:
        limits, own_rates = tightened(
            asked.limits,
            rates,
            lambda x: hearing.rates_when_run(
                by_fold(replace(priced.by_fold, limits=x)), asked.limits
            ),
        )
        asked.refuse_excess(policy, own_rates - NOTABLE_EXCESS)
        if limits != asked.limits:
            priced = calibrated(replace(asked, limits=limits))
            policy = whole.under(priced.saved)
            rates = asked.check(policy, whole.rows)

    closed = barred(asked.limits) | priced.barred
    result, answer = judgement = judged(
        hearing, by_fold(priced.by_fold), policy, closed, bounds, rival
    )
    policy.must_sample = (
        priced.saved.broken_if_greedy(policy, whole.rows)
        or _bounded_by_chance(judgement)
        or _worse_if_greedy(judgement)
    )
    result["limits"] = limits_held(hearing.opened, asked.limits, rates, own_rates)
    result["must_sample"] = policy.must_sample
    result |= describe_changes(policy, whole.rows, log.amounts)
    result |= {"depth": asked.depth, "full_policy": None, "gain_curve": None}
    if asked.depth:
        deep = calibrated(replace(priced.saved, depth=None))
        saved, *others = map(hearing.on_rows, [whole.under(deep.saved), *by_fold(deep.by_fold)])
        (full,) = hearing.bench.answers([Question(others, hearing.gamma, saved=saved)])
        found = verdict_on(full)
        result["full_policy"] = {
            "policy": in_users_sign(hearing, full.policy.interval()),
            **{key: found[key] for key in ("gain", "held_back")},
            "given_up": full.policy.gain_over(answer.policy),
            "agreement": agreement(
                answer.weighted.probabilities, full.weighted.probabilities, log.amounts
            ),
        }
    if log.one_step and not (result["held_back"] or bounds):
        fulls, are_amounts = [learned.full for learned in folds], log.amounts is not None
        result["gain_curve"] = curve_of(answer.weighted, fulls, priced.saved.limits, are_amounts)
    return policy, result


def _learned(hearing: Hearing, fit: Fit, bounds: Sequence[Bound]) -> list[Learned]:
    """The whole log's, and then each fold's."""
    log, schema, costs = hearing.log, hearing.opened.schema, hearing.opened.columns.cost
    size = np.clip(RESAMPLING * len(fit.sample.rows), FEWEST_RESAMPLED, PRICED_ROWS)
    rows = fit.sample.rows.resampled(int(size))
    models = [x.with_gaps(schema.missing_codes, rows.states) for x in (fit.model, *fit.by_fold)]
    outcomes: list[Any] = [bound.place(log) for bound in bounds]
    if costs and log.one_step:  # The last outcome, which then needs no learning.
        outcomes = [prices_of(costs, schema) if x == len(log.outcomes) - 1 else x for x in outcomes]
    critics = with_outcome_critics(log, fit.sample, models, outcomes, hearing.outcome_gamma)
    return [
        Learned(
            FittedPolicy(model, schema),
            rows.take(np.isin(rows.fold, folds)),
            own._replace(
                outcomes=[x.times(y.sign) for x, y in zip(own.outcomes, bounds, strict=True)]
            ),
        )
        for model, folds, own in zip(models, training_folds(log), critics, strict=True)
    ]


def _bounded_by_chance(judgement: Judgement) -> str | None:
    """Rows that tie share a budget by chance, and the likeliest action would take them all."""
    question, rows = judgement.answer.question, judgement.answer.weighted.rows
    if not (judgement.result["bounds"] and question.saved):
        return None
    table = question.saved(rows)
    moved = abs(rows.mass @ (likeliest(table) - table)).sum() / 2 / rows.mass.sum()
    return "its likeliest actions alone might break a bound" if moved > GREEDY_SLACK else None


def _worse_if_greedy(judgement: Judgement) -> str | None:
    answer = judgement.answer
    sample, gain = answer.weighted, answer.policy.gain_over(answer.logged)
    change, error = sample.gain_of(likeliest(sample.probabilities))
    if change < min(-SURE_Z * error, gain["low"] - gain["value"]):
        return "its likeliest actions alone would gain clearly less than the verdict says"
    return None
