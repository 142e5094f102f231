"""Played episodes as the keys of a result, the same for `train` and `eval`."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from natac.errors import SimulatorError, warn
from natac.simulators import tracking
from natac.simulators.evaluation import EPISODES, Score, Trial


def summary(scores: Sequence[Score], keys: Sequence[str]) -> dict[str, Any]:
    returns = np.array([score.total for score in scores])
    result: dict[str, Any] = {
        "return_mean": float(returns.mean()),
        "return_std": float(returns.std()),
        "returns": returns.tolist(),
        "length_mean": float(np.mean([score.length for score in scores])),
        "terminated_share": float(np.mean([score.terminated for score in scores])),
    }
    if keys:
        result["tracked"] = last = _by_key(keys, [score.tracked for score in scores])
        totals = _by_key(keys, [score.tracked_totals for score in scores])
        result["outcomes"] = {key: {"total": totals[key], "last": last[key]} for key in keys}
    return result


def random_return(play: Callable[[Trial], Sequence[Score]], trial: Trial) -> float | None:
    """From the same starts as the trial's first episodes."""
    try:
        scores = play(Trial(trial.episodes[:EPISODES], max_steps=trial.max_steps, at_random=True))
    except SimulatorError as error:
        warn(f"Random play has no return to compare with. {error}")
        return None
    return float(np.mean([score.total for score in scores]))


def _by_key(keys: Sequence[str], rows: list[tuple[float, ...]]) -> dict[str, float | None]:
    means = zip(keys, tracking.means(rows, len(keys)), strict=True)
    return {key: None if math.isnan(mean) else mean for key, mean in means}
