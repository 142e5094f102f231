"""From scores to intervals, and to better, worse or undecided."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.special import stdtrit

from natac.episodes import Log
from natac.offline.scoring import Coverage, Scores, Tally

RESAMPLES = 1000
MIN_GROUPS = 20
MIN_EFFECTIVE_ROWS = 20
BLUR = 0.3
"""Radial features blur states alike in every basis, and that compounds over steps. This share of
the gain allows for it. It was set on CartPole logs other than the benchmark's."""


def judge(
    log: Log, scores: Sequence[Scores], cross_fitted: bool, gamma: float, rng: np.random.Generator
) -> dict[str, Any]:
    """`scores` are of the same policies under one or more sets of features."""
    tally, coverage, disagreement = _blend(scores)
    starts = tally.starts.sum()
    resamples = rng.multinomial(log.groups, np.full(log.groups, 1 / log.groups), RESAMPLES)
    quantile = stdtrit(log.groups - 1, 0.975) * np.sqrt(log.groups / (log.groups - 1))

    def margin(sums: np.ndarray) -> float:
        return float(quantile * np.std(resamples @ sums / (resamples @ tally.starts)))

    policy, logged = tally.policy.sum() / starts, tally.logged.sum() / starts
    # Each fold's policy learned from the rows that score the others. At worst that doubles the
    # variance, and the worst case is the one that matters: when there is nothing to gain.
    dependence = np.sqrt(2) if cross_fitted else 1.0
    model_errors = [coverage.unseen_risk / starts, 3 * disagreement / starts]
    if not scores[0].doubly_robust:
        misses = tally.logged_by_model - tally.logged
        model_errors.append(max(abs(misses.sum()) / starts - margin(misses), 0))
    if len(scores) > 1 and not log.one_step:
        model_errors.append(BLUR * abs(policy - logged))
    model_error = float(np.linalg.norm(model_errors))
    policy_margin = np.hypot(dependence * margin(tally.policy_left_out), model_error)
    gain_margin = np.hypot(dependence * margin(tally.policy_left_out - tally.logged), model_error)

    lowest, highest = _possible_values(log, gamma)
    overshoot = abs(policy - np.clip(policy, lowest, highest))
    policy = np.clip(policy, lowest, highest)
    gain = _interval(policy - logged, gain_margin + overshoot, lowest - highest, highest - lowest)
    thin_share = coverage.thin_visits / max(coverage.visits, 1e-300)
    effective_rows = tally.weight.sum() ** 2 / max(tally.squared_weight.sum(), 1e-300)

    rounding = 1e-5 * max(abs(policy), abs(logged), 1e-300)
    verdict = "better" if gain["low"] > rounding else "worse" if gain["high"] < -rounding else None
    held_back = None
    if verdict and min(log.groups / MIN_GROUPS, effective_rows / MIN_EFFECTIVE_ROWS) < 1:
        held_back = "too few episodes bear on it for the interval to be trusted"
    elif verdict == "better" and (gain["low"] <= coverage.thin_gain / starts or thin_share > 0.5):
        held_back = "the gain depends on choices that the log barely covers"
    return {
        "verdict": verdict if verdict and not held_back else "undecided",
        "policy": _interval(policy, policy_margin + overshoot, lowest, highest),
        "logged": _interval(logged, margin(tally.logged), lowest, highest),
        "gain": gain,
        "held_back": held_back,
        "estimator": "doubly robust" if scores[0].doubly_robust else "fitted Q evaluation",
        "cross_fitted": cross_fitted,
        "thin_share": float(thin_share),
        "effective_rows": float(effective_rows),
    }


def _blend(scores: Sequence[Scores]) -> tuple[Tally, Coverage, float]:
    """The average of the scores, each weighed by its precision, and their spread about it."""
    variances = np.array([x.tally.policy_left_out.var() for x in scores]) + 1e-200
    weights = variances.min() / variances
    tally = Tally(*np.average([x.tally for x in scores], axis=0, weights=weights))
    coverage = Coverage(*np.average([x.coverage for x in scores], axis=0, weights=weights))
    departures = np.array([x.tally.policy.sum() for x in scores]) - tally.policy.sum()
    return tally, coverage, float(np.sqrt(np.average(departures**2, weights=weights)))


def _possible_values(log: Log, gamma: float) -> tuple[float, float]:
    """What the logged rewards could add up to."""
    low, high = log.reward_range
    horizon = 1.0 if log.one_step else 1 / max(1 - gamma, 1e-6)
    return min(low, low * horizon), max(high, high * horizon)


def _interval(value: float, margin: float, lowest: float, highest: float) -> dict[str, float]:
    low, high = max(value - margin, min(lowest, value)), min(value + margin, max(highest, value))
    return {"value": float(value), "low": float(low), "high": float(high)}
