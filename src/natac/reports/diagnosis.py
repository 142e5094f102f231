"""What a training run's metrics suggest, in plain words."""

from collections.abc import Iterator

import numpy as np

from natac.reports.plots import progress_measure, smoothed

MIN_UPDATES = 10


def diagnose(metrics: dict[str, np.ndarray]) -> list[str]:
    """How the return went; then, unless it is still rising, what may hold it back."""
    returns = metrics[progress_measure(metrics)[0]]
    returns = returns[np.isfinite(returns)]
    if len(returns) < MIN_UPDATES:
        return ["The run is too short to judge: extend it with natac resume and a larger --steps."]
    fifths = np.array_split(returns, 5)
    first, middle, last = returns[:3].mean(), fifths[2].mean(), fifths[4].mean()
    best = max(smoothed(returns)[len(returns) // 10 :].max(), last)
    noise = 3 * np.diff(returns).std() / np.sqrt(min(len(fifths[4]), 3))
    late_noise = 3 * np.diff(returns[len(returns) // 2 :]).std() / np.sqrt(len(fifths[4]))

    if best - first <= noise:
        trend = f"The run stalled from the start: the return stayed near {last:,.4g}."
    elif best - last > max(0.3 * (best - first), noise):
        trend = (
            f"The return fell back from {best:,.4g} to {last:,.4g}. The policy may be trading a "
            "long episode for quick reward: try a larger --gamma, or smaller steps."
        )
    elif last - middle > max(0.05 * (best - first), late_noise):
        return [f"The return was still rising, at {last:,.4g}: more steps should help."]
    else:
        trend = (
            f"The return levelled off near {last:,.4g}. If the task allows more, the run has "
            "stalled in a local optimum: try another --seed, or a larger --gamma."
        )
    return [trend, *_suspects(metrics, learned=best - first > noise)]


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
