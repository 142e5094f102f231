"""A policy's assessments, to better, worse or undecided."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from natac.episodes import Log
from natac.errors import NatacError
from natac.judge import checks
from natac.judge.assessment import Assessment
from natac.judge.bench import Answer, Bench, Question, Signal
from natac.judge.hidden_cause import strongest_column, undoing_strength
from natac.judge.models import Policy, of_taken
from natac.judge.power import episodes_to_test
from natac.judge.sample import Weighted

COMPARED_ROWS = 100_000


def check_can_be_judged(log: Log, gamma: float) -> None:
    if log.groups < 2:
        raise NatacError(
            "The log holds one episode or one unit, so nothing can be held out: "
            "give more of them, or say --continuing if it is one long trajectory."
        )
    if log.continuing and gamma == 1:
        raise NatacError("A trajectory that never ends needs a --gamma below 1.")


def verdict_on(answer: Answer, rival: Answer | None = None) -> dict[str, Any]:
    """On the gain over the logged policy, or over a rival on the same rows."""
    policy, weighted, setting = answer.policy, answer.weighted, answer.setting
    other, log = rival.policy if rival else answer.logged, setting.log
    gain = policy.gain_over(other)
    verdict = "better" if gain["low"] > 0 else "worse" if gain["high"] < 0 else None
    held_back = checks.reason_to_hold_back(policy, weighted, answer.models, bool(verdict))
    if rival and not held_back:
        reason = checks.reason_to_hold_back(other, rival.weighted, rival.models, bool(verdict))
        held_back = reason and f"for the run in --against, {reason}"
    verdict = verdict if verdict and not held_back else "undecided"
    open_to_hidden_causes = log.one_step and setting.estimated_behaviour and log.actions > 1
    hidden_cause = column = None
    if open_to_hidden_causes:
        rows = weighted.rows.take(~weighted.rows.is_explored)
        size = min(int(rows.count.prod(axis=1).sum()), COMPARED_ROWS)
        column = strongest_column(rows.resampled(size), log.names, log.actions) if size else None
        if verdict == "better":
            hidden_cause = _hidden_cause(weighted, rival.weighted if rival else None, gain["low"])
    return {
        "verdict": verdict,
        "gain": gain,
        "held_back": held_back,
        "test_size": None if log.continuing else episodes_to_test(policy, other, answer.logged),
        "hidden_cause": hidden_cause,
        "strongest_column": column,
        "estimator": "doubly robust",
        "models": "counts" if setting.counted else "stacked regressions",
        "is_estimated": not setting.is_past_reach,
        "window": policy.window,
        "widening": policy.terms(other)._asdict(),
        "cross_fitted": answer.question.saved is not None,
        "thin_share": policy.thin_share,
        "effective_rows": policy.effective_rows,
    }


def best_single_action(answer: Answer) -> int:
    """The one that most folds chose."""
    chosen, values = answer.chosen, sum(model.action_values for model in answer.models)
    return max(chosen, key=lambda action: (chosen.count(action), np.asarray(values)[action]))


def is_well_founded(assessed: Assessment) -> bool:
    """For a figure beside the verdict, which gets its checks of overlap and size."""
    enough = assessed.effective_rows >= checks.MIN_EFFECTIVE_ROWS
    return bool(enough and assessed.settled and not assessed.overlap_is_poor)


def own_share(bench: Bench, policies: Sequence[Policy], action: int, near: float) -> float:
    """The action's share of the decisions in the states that the folds' policies lead to.

    It comes from their value when that action pays 1 and every step costs `near`. The estimate of
    the episodes' length then matters only as far as the share differs from `near`.
    """
    log = bench.log
    gamma = min(1 - 0.02 * log.episodes / log.rows, 0.999)  # Late steps count like early ones.
    signal = Signal(lambda rows: (rows.action == action) - near, (-near, 1 - near))
    tally = bench.answers([Question(policies, gamma, signal)], rough=True)[0].policy.tally
    return float(np.clip(near + tally.estimate().value / tally.mean("visits", "starts"), 0, 1))


def _hidden_cause(weighted: Weighted, rival: Weighted | None, lowest_gain: float) -> float:
    """Only the rows that have no propensity are open to one."""
    rows = weighted.rows
    changed = abs(weighted.probabilities - (rival.probabilities if rival else 0))
    stand_in = of_taken(changed, rows) * np.maximum(1 / weighted.propensity - 1, 0)
    stand_in *= ~rows.is_explored * rows.mass / rows.mass.mean()
    return undoing_strength(rows.action, rows.reward, weighted.q, stand_in, lowest_gain)
