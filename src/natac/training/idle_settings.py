"""A setting that the user gives is obeyed or refused. These are the ones that may not be obeyed."""

from collections.abc import Iterator
from typing import Any

from natac.errors import NatacError
from natac.online.settings import ALGORITHMS
from natac.policies.actions import Actions
from natac.settings import flag_name
from natac.simulators.simulator import Simulator

OF_BOX_ACTIONS = ("initial_std", "learn_std", "noise")
OF_DISCRETE_ACTIONS = ("entropy_bonus", "entropy_cost", "entropy_share")
OF_THE_CRITIC = ("critic_hidden", "critic_init", "critic_norm")


def refuse_idle_settings(record: dict[str, Any], simulator: Simulator) -> None:
    """One that turns a thing off is obeyed where that thing is absent."""
    settings = record["settings"]
    for names, cause in _idle(record, simulator):
        for name in (x for x in names if x in record["given"] and settings[x]):
            raise NatacError(f"{flag_name(name)} has no effect {cause}: leave it out.")


def _idle(record: dict[str, Any], simulator: Simulator) -> Iterator[tuple[tuple[str, ...], str]]:
    settings = ALGORITHMS[record["algo"]](**record["settings"])
    actions = Actions(simulator.action_space)
    if not actions.continuous:
        yield OF_BOX_ACTIONS, "without Box actions"
    if not actions.logits:
        yield OF_DISCRETE_ACTIONS, "without discrete actions"
    if not simulator.resets_singly:
        yield ("stagger",), "on a VectorEnv that can't reset one environment alone"
    if "network" in record["own"] and not settings.memory:
        yield ("hidden",), "on your own network"
    if "critic" in record["own"] and not (settings.memory or settings.replays):
        yield OF_THE_CRITIC, "on your own critic"
    if record["algo"] == "npg" and record["settings"]["step_size"] != "auto":
        yield ("kl",), "beside a fixed --step-size"
