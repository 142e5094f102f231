"""What to try after a run that did not learn. Any other run gets no advice."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from natac.reports.curve import Curve, is_constant

FEW_UPDATES = 25
LEAST_FRACTION = 0.25
"""Of the way from the first return to the one that the task's spec counts as solved."""
MORE_STEPS = "more --steps (or --algo nac-replay, which needs fewer)"
NOT_LEARNED, FELL = "The run did not learn the task", "The return fell from"
ENDS_EARLY = "Ending an episode early pays"
SHORT = 0.25
"""Of the time limit, or of the first episodes' length."""


def advice(
    record: Mapping[str, Any],
    metrics: Any,
    greedy: np.ndarray | None,
    limit: int | None = None,
    past_matters: Callable[[], bool] = lambda: False,
) -> str | None:
    """`greedy` has the result's returns, unless their episodes were cut short. `limit` is the
    task's own on an episode's steps. `past_matters` is asked only after a failure."""
    curve, target = Curve.read(metrics, greedy), record.get("solved_at")
    first, reached = curve.first, curve.reached
    if target is None:
        target = _pay_for_lasting(metrics["step_reward"], limit)
    if greedy is not None and target is not None and greedy.mean() >= target:
        return None
    if length := _ends_early_for_pay(metrics, limit):
        return (
            f"{ENDS_EARLY}: the rewards are negative, and episodes last only {length:,.0f} "
            f"step{'s' * (round(length) != 1)}. If such an end is a failure, give it a penalty, "
            "or add a constant that makes each step's reward positive."
        )
    if record.get("start"):
        fell = first - reached > max(curve.noise, abs(first) / 10)
        return _fallen(record, first, reached) if fell else None
    if curve.fell_back:
        return _fallen(record, curve.peak, reached)
    has_goal = curve.column == "episode_return" and target is not None
    if curve.stalled:
        finding = f"its {curve.measure} stayed near {curve.last:,.4g}"
    elif has_goal and reached - first < LEAST_FRACTION * ((target or 0) - first):
        finding = f"its return, {reached:,.4g}, is far from the {target:,.4g} that solves it"
    else:
        return None
    return f"{NOT_LEARNED}: {finding}. {_cause(record, metrics, curve.is_rising, past_matters)}"


def is_advice(note: str) -> bool:
    return note.startswith((NOT_LEARNED, FELL, ENDS_EARLY))


def _pay_for_lasting(step_rewards: np.ndarray, limit: int | None) -> float | None:
    """Where every step pays the same, the goal is to last until the time limit."""
    pays_to_last = is_constant(step_rewards) and step_rewards[0] > 0
    return float(step_rewards[0] * limit) if limit and pays_to_last else None


def _ends_early_for_pay(metrics: Any, limit: int | None) -> float | None:
    """The last episodes' length, if they are cut short while their steps cost about as much as
    ever. Where each step costs the same, a quick end is the task itself."""
    returns, lengths = (
        metrics[x][metrics["episodes"] > 0] for x in ("episode_return", "episode_length")
    )
    if not (tenth := len(returns) // 10):
        return None
    (first_pay, first), (last_pay, last) = (
        (returns[x].sum() / lengths[x].sum(), lengths[x].mean())
        for x in (np.s_[:tenth], np.s_[-tenth:])
    )
    line = np.column_stack([lengths, np.ones(len(lengths))])
    is_a_race = np.allclose(line @ np.linalg.lstsq(line, returns)[0], returns, rtol=1e-3)
    is_short = last < SHORT * max(first, limit or 0)
    return float(last) if is_short and last_pay < min(first_pay / 2, 0) and not is_a_race else None


def _fallen(record: Mapping[str, Any], before: float, after: float) -> str | None:
    if record.get("keep") == "best":
        return None
    return (
        f"{FELL} {before:,.4g} to {after:,.4g} during the run: "
        "--keep best saves the best policy on the way."
    )


def _cause(
    record: Mapping[str, Any], metrics: Any, rising: bool, past_matters: Callable[[], bool]
) -> str:
    more = "more --steps" if record["algo"] == "nac-replay" else MORE_STEPS
    if record["settings"].get("memory") is False and past_matters():
        return (
            "One observation does not show all that matters, since an episode's past tells more "
            "of what comes next: try --memory."
        )
    if len(metrics["steps"]) < FEW_UPDATES or rising:
        return f"It likely ended too soon: try {more}."
    if np.ptp(metrics["step_reward"]) == 0 and is_constant(metrics["episode_return"]):
        return (
            f"Nothing that it tried changed the reward: try {more}, a reward for progress, "
            "or --start from a policy fitted to demonstrations."
        )
    return f"It may need longer to find a way: try {more}, or another --seed."
