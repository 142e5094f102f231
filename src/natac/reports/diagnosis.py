"""What a training run's metrics suggest, in plain words."""

from collections.abc import Iterator

import numpy as np

from natac.reports.curve import Curve

MIN_UPDATES = 10


def diagnose(metrics: dict[str, np.ndarray]) -> list[str]:
    """How the return went; then, unless it is still rising, what may hold it back."""
    if len(metrics["episodes"]) < MIN_UPDATES:
        return ["The run is too short to judge: extend it with natac resume and a larger --steps."]
    curve = Curve.read(metrics)
    best, last = curve.peak, curve.last
    is_bounded = any(name.endswith(("_at_most_price", "_at_least_price")) for name in metrics)
    if is_bounded and (curve.stalled or curve.fell_back):
        return [
            f"The return ended near {last:,.4g}, and was {best:,.4g} at its highest. Keeping a "
            "bound costs return, so read it beside the totals."
        ]
    if curve.stalled and not curve.fell_back:
        trend = f"The run stalled from the start: the return stayed near {last:,.4g}."
    elif curve.fell_back:
        trend = (
            f"The return fell back from {best:,.4g} to {last:,.4g}. The policy may be trading a "
            "long episode for quick reward: try a larger --gamma, or smaller steps."
        )
    elif curve.is_rising:
        return [f"The return was still rising, at {last:,.4g}: more steps should help."]
    else:
        trend = (
            f"The return levelled off near {last:,.4g}. If the task allows more, the run has "
            "stalled in a local optimum: try another --seed, or a larger --gamma."
        )
    return [trend, *_suspects(metrics, learned=curve.fell_back or not curve.stalled)]


def _suspects(metrics: dict[str, np.ndarray], learned: bool) -> Iterator[str]:
    late = {name: values[len(values) // 2 :] for name, values in metrics.items()}
    if not metrics["episodes"].any():
        yield "No episode ever ended: give the environment a time limit if it should restart."
    if not learned and np.ptp(metrics["step_reward"]) == 0:
        yield (
            "The reward never varied, so there was nothing to learn from: "
            "reward progress towards the goal, or start some episodes near it."
        )
        return
    if "step_accepted" in late and late["step_accepted"].mean() < 0.5:
        yield "Most late policy steps were rejected: try a larger --batch-size, or a smaller --kl."
    if not learned and "explained_variance" in late and np.median(late["explained_variance"]) < 0.1:
        yield (
            "The critic explains almost none of the return: "
            "the observation may lack what decides the reward."
        )
    # With replay the first update has no entropy, and the later ones hold it at a target.
    start, end = metrics["entropy"][0], late["entropy"][-1]
    if 0 <= end < 0.02 * start or end < start - 2 * max(abs(start), 1):
        yield "The policy has almost stopped exploring, so more steps will change little."
