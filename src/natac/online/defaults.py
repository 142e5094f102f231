"""Defaults that follow from the simulator and the length of the run, and never from a name."""

from collections.abc import Callable, Collection
from dataclasses import replace
from typing import Any, NamedTuple

from natac.online.settings import BOX_DAMPING, Online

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

REPLAY_ON_PICTURES: dict[str, Any] = {"critic_minibatch": 32}
"""Each row is costly."""

FEW_ACTUATORS, MANY_ACTUATORS = 2, 4
SLOW_NOISE, FALLING_NOISE_BUDGET, MOST_FALLING_NOISE = 0.5, 3.6, 0.6
POLICY_DECAY, USUAL_INPUTS, MOST_CAUTION = 0.001, 20, 5
NAC_WITH_FEW_ACTUATORS: dict[str, Any] = {"gamma": 0.999, "first_gamma": 1.0, "weigh_batches": True}
"""Under a short horizon a swimmer settles for one long glide, and a lander for hovering."""
NAC_WITH_MANY_ACTUATORS: dict[str, Any] = {
    "hidden": (128, 128),
    "gae_lambda": 0.95,
    "lambda_rise": 0.05,
    "critic_norm": False,
}
"""Tuned on HalfCheetah, Walker2d and Ant."""

CATCH_UP_FRACTION, LONGEST_CATCH_UP, LONGEST_WITH_REPLAY = 0.1, 40_000, 5000
FINE_TUNING: dict[str, Any] = {"first_gamma": 1.0, "lambda_rise": 0.0}
"""The short horizons that a new policy begins with would undo a good one."""


class Situation(NamedTuple):
    steps: int
    envs: int | None
    """The number of copies, if the user or the simulator fixes it."""
    steps_are_cheap: bool
    """One call steps many copies for about the cost of one."""
    is_compiled: bool
    sees_pictures: bool
    inputs: int
    """The numbers in an observation, as a network gets it."""
    box_entries: int
    """Of an action."""
    has_start: bool
    given: Collection[str]
    """The settings that the user chose."""


def suited(algo: str, settings: Online, situation: Situation) -> Online:
    changes = FOR_ALGORITHM[algo](settings, situation) if algo in FOR_ALGORITHM else {}
    if situation.has_start:
        longest = LONGEST_WITH_REPLAY if settings.replays else LONGEST_CATCH_UP
        changes |= FINE_TUNING | {
            "catch_up": min(int(CATCH_UP_FRACTION * situation.steps), longest)
        }
    settings = _with(settings, changes)
    return _with(settings, _for_the_batch(algo, settings, situation))


def _with(settings: Online, changes: dict[str, Any]) -> Online:
    return replace(settings, **{x: value for x, value in changes.items() if x in settings.flags()})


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


def _for_replay(settings: Online, situation: Situation) -> dict[str, Any]:
    return dict(REPLAY_ON_PICTURES) if situation.sees_pictures else {}


def _for_nac(settings: Online, situation: Situation) -> dict[str, Any]:
    if situation.sees_pictures:
        return dict(NAC_ON_PICTURES)
    entries = situation.box_entries
    if not entries:
        return {}
    changes: dict[str, Any] = {"limit_horizon": "gamma" not in situation.given}
    if entries >= MANY_ACTUATORS:
        return changes | _for_many_actuators(situation, settings.learn_std)
    if entries <= FEW_ACTUATORS:  # Slow noise would throw a robot with more on its back.
        changes["slow_noise"] = 0.0 if situation.has_start else SLOW_NOISE
        return changes | NAC_WITH_FEW_ACTUATORS
    return changes


def _for_many_actuators(situation: Situation, learns_std: bool) -> dict[str, Any]:
    """With more inputs, a step fits more of its batch's noise."""
    caution = min(max(situation.inputs / USUAL_INPUTS, 1), MOST_CAUTION)
    changes = NAC_WITH_MANY_ACTUATORS | {"damping": caution * BOX_DAMPING}
    if situation.has_start:
        return changes
    if "initial_std" not in situation.given and learns_std:
        noise = FALLING_NOISE_BUDGET / situation.box_entries
        changes["falling_std"] = min(noise, MOST_FALLING_NOISE)
    return changes | {"policy_decay": caution * POLICY_DECAY}


FOR_ALGORITHM: dict[str, Callable[[Online, Situation], dict[str, Any]]] = {
    "nac": _for_nac,
    "nac-replay": _for_replay,
}
