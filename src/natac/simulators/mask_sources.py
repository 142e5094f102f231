"""Where an environment keeps its action mask."""

from collections.abc import Callable
from typing import Any

import gymnasium as gym
from gymnasium import spaces
from gymnasium.vector import AsyncVectorEnv, SyncVectorEnv, VectorEnv

from natac.errors import NatacError, warn
from natac.policies.masks import KEY, count_choices
from natac.spaces import leaves

MaskReader = Callable[[Any, dict[str, Any]], Any]
"""From a step's observation and info to its mask."""


def mask_reader(env: gym.Env, info: dict[str, Any], observed: bool = True) -> MaskReader | None:
    """How to get this environment's mask. Without `observed`, its observation is no source."""
    if KEY in info:
        return from_info
    if env.has_wrapper_attr("action_masks"):
        method = env.get_wrapper_attr("action_masks")
        return lambda *_: method()
    if observed and observes_mask(env.observation_space, env.action_space):
        return from_observation
    return None


def batch_mask_reader(env: VectorEnv, info: dict[str, Any]) -> MaskReader | None:
    """The same, for all the environments of a batch at once."""
    inner: Any = env.unwrapped
    if KEY in info:
        return from_info
    for layer in (env, inner):
        if method := getattr(layer, "action_masks", None):
            return lambda *_: method()
    of_copies = isinstance(inner, SyncVectorEnv | AsyncVectorEnv)
    if of_copies and all(inner.call("has_wrapper_attr", "action_masks")):
        return lambda *_: list(inner.call("action_masks"))
    observed = observes_mask(env.single_observation_space, env.single_action_space)
    return from_observation if observed else None


def from_info(observation: Any, info: dict[str, Any]) -> Any:
    if KEY not in info:
        raise NatacError(f"reset gave info[{KEY!r}], but a step did not: give it at every step.")
    return info[KEY]


def from_observation(observation: Any, info: dict[str, Any]) -> Any:
    return observation[KEY]


def observes_mask(space: spaces.Space, action_space: spaces.Space) -> bool:
    if not isinstance(space, spaces.Dict) or KEY not in space.spaces:
        return False
    flags = sum(leaf.size for leaf in leaves(space[KEY], "observation"))
    choices = count_choices(action_space)
    if flags != choices:
        warn(
            f"observation[{KEY!r}] is not used as a mask: it has {flags} entries, "
            f"and the action has {choices} discrete choices."
        )
    return flags == choices
