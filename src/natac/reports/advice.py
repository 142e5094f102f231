"""What to try after a run that did not learn. Any other run gets no advice."""

from collections.abc import Mapping
from typing import Any

import numpy as np

FEW_UPDATES, FEWEST_FOR_A_TREND = 25, 10
SIGNIFICANT = 2.3
"""Standard errors. Few, since advice to a run that did learn is the worse mistake."""
LEAST_SHARE = 0.25
"""Of the way from the first return to the one that the task's spec counts as solved."""
FALLEN_SHARE = 0.5
MORE_STEPS = "more --steps (or --algo nac-replay, which needs fewer)"
NOT_LEARNED, FELL = "The run did not learn the task", "The return fell from"


def advice(
    record: Mapping[str, Any], metrics: Any, greedy: np.ndarray | None, limit: int | None = None
) -> str | None:
    """`greedy` has the result's returns, unless their episodes were cut short. `limit` is the
    task's own on an episode's steps."""
    # Episodes that ended early on say nothing of a policy that has since stopped ending them.
    has_episodes = metrics["episodes"][len(metrics["episodes"]) // 2 :].any()
    target = record.get("solved_at")
    if target is None:
        target = _pay_for_lasting(metrics["step_reward"], limit)
    series = metrics["episode_return" if has_episodes else "step_reward"]
    series = series[np.isfinite(series)]
    if greedy is not None and target is not None and greedy.mean() >= target:
        return None
    early, late = series[: max(len(series) // 20, 1)], series[-max(len(series) // 5, 1) :]
    first, last = early.mean(), late.mean()
    scatter = np.median(abs(np.diff(series))) if len(series) > 3 else abs(first) / 4
    noise = SIGNIFICANT * scatter * (1 / len(early) + 1 / len(late)) ** 0.5
    reached = last
    if greedy is not None and has_episodes:
        reached = max(last, greedy.mean() - 2 * greedy.std() / len(greedy) ** 0.5)

    tenths = np.array_split(series, min(len(series), 10))
    peak = max(part.mean() for part in tenths)
    if record.get("start"):
        fell = first - reached > max(noise, abs(first) / 10)
        return _fallen(record, first, reached) if fell else None
    if peak - first > noise and peak - reached > max(FALLEN_SHARE * (peak - first), noise):
        return _fallen(record, peak, reached)

    measure = "return" if has_episodes else "reward per step"
    if reached - first <= noise and not _has_upward_trend(series):
        finding = f"its {measure} stayed near {last:,.4g}"
    elif has_episodes and target is not None and reached - first < LEAST_SHARE * (target - first):
        finding = f"its return, {reached:,.4g}, is far from the {target:,.4g} that solves it"
    else:
        return None
    rising = last - np.mean([part.mean() for part in tenths[4:7]] or last) > noise
    return f"{NOT_LEARNED}: {finding}. {_cause(record, metrics, rising)}"


def is_advice(note: str) -> bool:
    return note.startswith((NOT_LEARNED, FELL))


def _pay_for_lasting(step_rewards: np.ndarray, limit: int | None) -> float | None:
    """Where every step pays the same, the goal is to last until the time limit."""
    pays_to_last = _is_constant(step_rewards) and step_rewards[0] > 0
    return float(step_rewards[0] * limit) if limit and pays_to_last else None


def _has_upward_trend(series: np.ndarray) -> bool:
    if len(series) < FEWEST_FOR_A_TREND or _is_constant(series):
        return False
    correlation = np.corrcoef(np.arange(len(series)), series)[0, 1]
    return correlation * (len(series) - 2) ** 0.5 > SIGNIFICANT * max(1 - correlation**2, 0) ** 0.5


def _fallen(record: Mapping[str, Any], before: float, after: float) -> str | None:
    if record.get("keep") == "best":
        return None
    return (
        f"{FELL} {before:,.4g} to {after:,.4g} during the run: "
        "--keep best saves the best policy on the way."
    )


def _cause(record: Mapping[str, Any], metrics: Any, rising: bool) -> str:
    more = "more --steps" if record["algo"] == "nac-replay" else MORE_STEPS
    can_remember = record["settings"].get("memory") is False
    if len(metrics["steps"]) < FEW_UPDATES or rising:
        hidden = ", and --memory if one observation does not show all that matters"
        return f"It likely ended too soon: try {more}{hidden * (can_remember and not rising)}."
    if np.ptp(metrics["step_reward"]) == 0 and _is_constant(metrics["episode_return"]):
        return (
            f"Nothing that it tried changed the reward: try {more}, a reward for progress, "
            "or --start from a policy fitted to demonstrations."
        )
    if can_remember:
        return f"One observation may not show all that matters: try --memory, or else {more}."
    return f"It may need longer to find a way: try {more}."


def _is_constant(values: np.ndarray) -> bool:
    return len(np.unique(values[np.isfinite(values)])) <= 1
