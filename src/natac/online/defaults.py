"""Defaults that follow from the simulator and the length of the run, and never from a name."""

from collections.abc import Collection
from dataclasses import replace
from typing import Any, NamedTuple

from natac.online.settings import Online

# For simulators whose steps are cheap, tuned on gymnax's CartPole and Breakout.
FEWEST_COPIES, UPDATES_WANTED, LARGEST_BATCH = 64, 250, 16_384
SHORTEST_ROLLOUT, USUAL_ROLLOUT = 16, 64
LARGE_BATCH = 8000
NAC_ON_LARGE_BATCHES: dict[str, Any] = {
    "cg_steps": 10,
    "fisher_drop": 8,
    "critic_epochs": 3,
    "critic_norm": False,
}

NAC_ON_PICTURES: dict[str, Any] = {
    "batch_size": 1000,
    "first_gamma": 0.9,
    "gae_lambda": 0.9,
    "lambda_rise": 0.1,
    "critic_epochs": 3,
    "cg_steps": 8,
}
"""Each sample is costly, and a network this large learns the noise of a long horizon by heart.
Tuned on the benchmarks' Fetch."""

ON_PICTURES: dict[str, dict[str, Any]] = {
    "nac": NAC_ON_PICTURES,
    "nac-replay": {"critic_minibatch": 32},  # Each row is costly.
}

CATCH_UP_FRACTION, LONGEST_CATCH_UP, LONGEST_WITH_REPLAY = 0.1, 40_000, 5000
FINE_TUNING: dict[str, Any] = {"first_gamma": 1.0, "dip_gamma": 1.0, "lambda_rise": 0.0}
"""The short horizons that a new policy learns from would undo a good one."""

WITH_BOUNDS: dict[str, Any] = {"entropy_cost": 0.0, "dip_gamma": 1.0}
"""A policy that has to mix its actions must not be made to decide, and a price can only settle
while the horizon that it is paid over does."""


class Situation(NamedTuple):
    steps: int
    envs: int | None
    """The number of copies, if the user or the simulator fixes it."""
    steps_are_cheap: bool
    """One call steps many copies for about the cost of one."""
    is_compiled: bool
    sees_pictures: bool
    has_box_actions: bool
    has_finite_states: bool
    """An observation is one `Discrete`."""
    ends_on_time: bool
    """Then `steps` is an estimate."""
    has_start: bool
    has_bounds: bool
    logged_steps: int
    given: Collection[str]
    """The settings that the user chose."""


def suited(algo: str, settings: Online, situation: Situation) -> Online:
    changes: dict[str, Any] = {}
    if "gamma" in situation.given:
        changes |= {"limit_horizon": False, "dip_gamma": 1.0}
    if situation.sees_pictures:
        changes |= ON_PICTURES.get(algo, {})
    if situation.has_bounds:
        changes |= WITH_BOUNDS
    if situation.has_start or situation.logged_steps:
        longest = LONGEST_WITH_REPLAY if settings.replays else LONGEST_CATCH_UP
        changes |= FINE_TUNING | {
            "catch_up": min(int(CATCH_UP_FRACTION * situation.steps), longest)
        }
    settings = _with(settings, changes)
    return _with(settings, _for_the_batch(algo, settings, situation))


def _with(settings: Online, changes: dict[str, Any]) -> Online:
    return replace(settings, **{x: changes[x] for x in changes.keys() & settings.flags().keys()})


def _for_the_batch(algo: str, settings: Any, situation: Situation) -> dict[str, Any]:
    """All that the kind of simulator changes. Where steps are cheap the update is the cost, so it
    does less for each step of a larger batch."""
    if not situation.steps_are_cheap or "critic_epochs" not in settings.flags():
        return {"envs": situation.envs or settings.envs}
    grows = not (situation.sees_pictures or "batch_size" in situation.given)
    wanted = min(situation.steps // UPDATES_WANTED, LARGEST_BATCH) if grows else 0
    # A call from Python costs about the same for more copies.
    envs = situation.envs or max(
        FEWEST_COPIES, 0 if situation.is_compiled else wanted // USUAL_ROLLOUT
    )
    if "batch_size" in situation.given:
        return {"envs": envs}
    batch_size = max(wanted, settings.batch_size, SHORTEST_ROLLOUT * envs)
    growth = (batch_size / settings.batch_size) ** 0.5
    return {
        "envs": envs,
        "batch_size": batch_size,
        "critic_epochs": max(round(settings.critic_epochs / growth), 1),
        "critic_minibatch": round(settings.critic_minibatch * growth),
    } | (NAC_ON_LARGE_BATCHES if algo == "nac" and batch_size >= LARGE_BATCH else {})
