"""Policies and a log, to better, worse or undecided."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from natac import progress
from natac.episodes import Log
from natac.errors import NatacError
from natac.judge import checks, choice, parts
from natac.judge.assessment import Assessment, Refit, Setting
from natac.judge.hidden_cause import strongest_column, undoing_strength
from natac.judge.models import FoldModel, Policy, WithRegressionsOf, of_taken
from natac.judge.sample import Weighted
from natac.judge.scores import WINDOWS, Tally
from natac.judge.widening import REFIT
from natac.seeds import Stream, generator

SAMPLE_ROWS = 100_000
SAMPLE_CELLS = 8_000_000
SAMPLE_CELLS_IN_EPISODES = 3_000_000
"""Fewer, since episodes take three times as many trees."""


class Judgement(NamedTuple):
    verdict: dict[str, Any]
    policy: Assessment
    sample: Weighted


def check_can_be_judged(log: Log, gamma: float) -> None:
    if log.groups < 2:
        raise NatacError(
            "The log holds one episode or one unit, so nothing can be held out: "
            "give more of them, or say --continuing if it is one long trajectory."
        )
    if log.continuing and gamma == 1:
        raise NatacError("A trajectory that never ends needs a --gamma below 1.")


def judge(
    log: Log,
    policies: Sequence[Policy],
    gamma: float,
    seed: int,
    barred: Collection[int] = (),
    saved: Policy | None = None,
) -> Judgement:
    """Judge one policy that never saw the log. Or judge the `saved` one, which did, through one
    for each fold that never saw that fold. The best single action that is not `barred` comes back
    as its code."""
    check_can_be_judged(log, gamma)
    policies, size = [policies[fold % len(policies)] for fold in log.folds], _sample_size(log)
    sample = parts.sample(log, size, generator(seed, Stream.JUDGE))
    states, is_barred = choice.few_states(log, sample), np.isin(range(log.actions), list(barred))
    setting = Setting(log, gamma, bool(states), estimated := not sample.propensity.size)

    # These matrices are too small for threads, which crawl when the cores are busy.
    with threadpool_limits(1):
        models = choice.models_of(log, sample, states, policies, gamma, is_barred)
        chosen = [int(model.action_values.argmax()) for model in models]
        tallies = _score_every_row(log, models, gamma)
        weighted = Weighted.of(log, sample, models, policies, gamma)
        curves: Sequence[tuple[Tally, Tally] | None] = [None] * 3
        if setting.weights_are_fitted and log.groups >= checks.MIN_GROUPS:
            others = [np.arange(log.actions) != action for action in chosen]
            quarter = parts.part(sample, sample.group % 4 == 0)
            poorer = choice.fitted_models(log, quarter, policies, gamma, others)
            poorer = list(map(WithRegressionsOf, models, poorer))
            part = replace(log, shards=[sample])
            own = tallies if log.rows <= size else _score_every_row(part, models, gamma)
            curves = list(zip(own, _score_every_row(part, poorer, gamma), strict=True))
        refit = _refit(weighted, saved) if saved else Refit()

    best = max(chosen, key=lambda x: (chosen.count(x), sum(m.action_values[x] for m in models)))
    logged = Assessment(setting, tallies[2], curves[2])
    policy = Assessment(setting, tallies[0], curves[0], refit, logged)
    single = Assessment(setting, tallies[1], curves[1], Refit(len(set(chosen)) > 1), logged)

    gain = policy.gain_over(logged)
    verdict = "better" if gain["low"] > 0 else "worse" if gain["high"] < 0 else None
    held_back = checks.reason_to_hold_back(policy, weighted, models, decisive=bool(verdict))
    verdict = verdict if verdict and not held_back else "undecided"
    open_to_hidden_causes = log.one_step and estimated
    found = {
        "verdict": verdict,
        "policy": policy.interval(),
        "logged": logged.interval(),
        "gain": gain,
        "held_back": held_back,
        "single_action": {"action": best, "by_fold": chosen, **single.interval()},
        "gain_over_single_action": policy.gain_over(single),
        "hidden_cause": (
            _hidden_cause(weighted, gain["low"])
            if open_to_hidden_causes and verdict == "better"
            else None
        ),
        "strongest_column": (
            strongest_column(weighted.rows, log.names, log.actions)
            if open_to_hidden_causes
            else None
        ),
        "estimator": "doubly robust",
        "models": "counts" if states else "stacked regressions",
        "window": policy.window,
        "widening": policy.terms(logged)._asdict(),
        "cross_fitted": saved is not None,
        "thin_share": policy.thin_share,
        "effective_rows": policy.effective_rows,
    }
    return Judgement(found, policy, weighted)


def own_share(log: Log, policies: Sequence[Policy], action: int, near: float, seed: int) -> float:
    """The action's share of the decisions in the states that the folds' policies lead to.

    It comes from their value when that action pays 1 and every step costs `near`. The estimate of
    the episodes' length then matters only as far as the share differs from `near`.
    """
    gamma = min(1 - 0.02 * log.episodes / log.rows, 0.999)  # Late steps count like early ones.
    sample = parts.sample(log, _sample_size(log), generator(seed, Stream.JUDGE))
    states, barred = choice.few_states(log, sample), np.zeros(log.actions, bool)
    sample = replace(sample, reward=(sample.action == action) - near)
    log = replace(log, shards=[sample], reward_range=(-near, 1 - near))
    with threadpool_limits(1):
        models = choice.models_of(log, sample, states, policies, gamma, barred)
        tally = _score_every_row(log, models, gamma)[0]
    return float(np.clip(near + tally.estimate().value / tally.mean("visits", "starts"), 0, 1))


def _sample_size(log: Log) -> int:
    width = len(log.names.quantities) + len(log.names.categories) + log.actions
    return min(SAMPLE_ROWS, (SAMPLE_CELLS if log.one_step else SAMPLE_CELLS_IN_EPISODES) // width)


def _score_every_row(log: Log, models: Sequence[FoldModel], gamma: float) -> list[Tally]:
    """For the policy, the best single action and the logged policy."""
    windows, ids = (1,) if log.one_step else WINDOWS, len(log.names.ids)
    tallies, done = [Tally(own, gamma, ids) for own in (windows, windows, (1,))], 0
    for fold, rows in parts.slices(log):
        progress.report("scoring rows", min(done, log.rows), log.rows)
        starts, done = parts.starts(log, rows), done + len(rows)
        for tally, found in zip(tallies, models[fold].predict(rows)[:3], strict=True):
            tally.add(rows, starts, found)
    return tallies


def _refit(sample: Weighted, saved: Policy) -> Refit:
    own = saved(sample.rows)
    gain = REFIT * max(sample.gain_of(own)[0], 0)
    return Refit(True, gain, sample.extra_thin_share(own))


def _hidden_cause(weighted: Weighted, lowest_gain: float) -> float:
    rows = weighted.rows
    stand_in = of_taken(weighted.probabilities, rows) * np.maximum(1 / weighted.propensity - 1, 0)
    return undoing_strength(rows.action, rows.reward, weighted.q, stand_in, lowest_gain)
