"""Defaults that follow from the simulator and the length of the run, and never from a name."""

from dataclasses import replace
from typing import Any, NamedTuple, TypeVar

from natac.online.settings import ActorCritic, Nac, Online

S = TypeVar("S", bound=Online)

# For simulators that step in batches, tuned on gymnax's CartPole and Breakout.
COPIES_IN_A_BATCH, UPDATES_WANTED, LARGEST_BATCH, SHORTEST_ROLLOUT = 64, 250, 16_384, 16
LARGE_BATCH = 8000
NAC_ON_LARGE_BATCHES: dict[str, Any] = {"cg_steps": 10, "fisher_drop": 8, "critic_epochs": 3}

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


class Situation(NamedTuple):
    steps: int
    envs: int | None
    """The number of copies, if the user or the simulator fixes it."""
    in_batches: bool
    sees_pictures: bool
    batch_is_given: bool = False


def copies_for_a_batch(settings: Online) -> int:
    """For a simulator that steps in batches, and leaves their size open."""
    return COPIES_IN_A_BATCH if isinstance(settings, ActorCritic) else settings.envs


def suited(settings: S, situation: Situation) -> S:
    envs = copies_for_a_batch(settings) if situation.in_batches else settings.envs
    settings = replace(settings, envs=situation.envs or envs)
    if isinstance(settings, Nac) and situation.sees_pictures:
        settings = replace(settings, **NAC_ON_PICTURES)
    if situation.batch_is_given or not situation.in_batches:
        return settings
    cheap = isinstance(settings, ActorCritic) and not situation.sees_pictures
    wanted = min(situation.steps // UPDATES_WANTED, LARGEST_BATCH) if cheap else 0
    return _grown(settings, max(wanted, settings.batch_size, SHORTEST_ROLLOUT * settings.envs))


def _grown(settings: S, batch_size: int) -> S:
    """Where steps are cheap, the update is the cost: it does less for each of a larger batch."""
    changes: dict[str, Any] = {"batch_size": batch_size}
    if isinstance(settings, ActorCritic):
        growth = (batch_size / settings.batch_size) ** 0.5
        changes["critic_epochs"] = max(round(settings.critic_epochs / growth), 1)
        changes["critic_minibatch"] = round(settings.critic_minibatch * growth)
    if isinstance(settings, Nac) and batch_size >= LARGE_BATCH:
        changes |= NAC_ON_LARGE_BATCHES
    return replace(settings, **changes)
