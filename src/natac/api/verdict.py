"""The part of a result that `fit`, `score` and `evaluate` on a log share."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from natac.episodes import States
from natac.errors import warn
from natac.judge.models import Policy
from natac.judge.verdict import judge
from natac.logs.read import OpenLog


def verdict_on(
    opened: OpenLog, policies: Sequence[Policy], gamma: float, seed: int
) -> dict[str, Any]:
    layout, log = opened.layout, opened.log
    verdict = judge(log, policies, gamma, seed)
    single = verdict["single_action"]
    single["action"] = opened.schema.actions.labels[single["action"]]
    if verdict["held_back"]:
        warn(f"The verdict is held back: {verdict['held_back']}.")
    estimated = not (layout.probabilities or "propensity" in layout.roles)
    if verdict["verdict"] == "better" and estimated and opened.unused:
        warn(
            f"The verdict did not use {', '.join(opened.unused[:10])}. If the logged actions "
            "depended on any of them, it may be wrong: name those in --adjust."
        )
    given = "estimated" if estimated else "propensities"
    return {
        **opened.counts,
        "setting": "continuing" if log.continuing else "one-step" if log.one_step else "episodes",
        "gamma": gamma,
        "quantities": layout.quantities,
        "categories": layout.categories,
        "logging_policy": "distribution" if layout.probabilities else given,
        **verdict,
    }


def on_rows(policy: Callable[[States, np.ndarray], np.ndarray]) -> Policy:
    """Shows a policy the state and the open actions, and nothing else of a row."""
    return lambda rows: policy(rows.states, rows.allowed)
