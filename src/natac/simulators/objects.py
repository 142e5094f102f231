"""A simulator that the user has made already: lending it, and copying it where that is safe."""

import pickle
from collections.abc import Callable
from copy import deepcopy
from functools import partial
from typing import Any

import cloudpickle
import gymnasium as gym
from gymnasium.utils.env_checker import data_equivalence
from gymnasium.vector import VectorEnv, VectorWrapper

from natac.policies.actions import Actions
from natac.seeds import Stream, generator
from natac.simulators.environment import blame_simulator, close_env, with_cost_in_info
from natac.simulators.mask_sources import mask_reader
from natac.simulators.team import Team, is_team

COMPARED_STEPS = 200


class Lent(gym.Wrapper):
    def close(self) -> None:
        """Its owner closes it."""


class LentBatch(VectorWrapper):
    def close(self, **kwargs: Any) -> None:
        """Its owner closes it."""


def is_functional(value: Any) -> bool:
    """gymnax's interface: the spaces are methods. `gymnax.make` pairs it with its parameters."""
    env = value[0] if isinstance(value, tuple) and len(value) == 2 else value
    methods = "reset", "step", "observation_space", "action_space"
    return not (isinstance(env, type) or is_team(env)) and all(
        callable(getattr(env, x, None)) for x in methods
    )


def lender(simulator: Any) -> Callable[[], Any]:
    if isinstance(simulator, VectorEnv):
        return partial(LentBatch, simulator)
    if is_team(simulator):
        return partial(Team, simulator, is_lent=True)
    return partial(Lent, simulator) if isinstance(simulator, gym.Env) else lambda: simulator


def copier(env: Any) -> Callable[[], gym.Env] | None:
    """A function that makes copies, unless one plays differently: a MuJoCo or Box2D copy is made
    anew from its arguments, and so loses whatever was changed since."""
    try:
        copy_of = partial(pickle.loads, cloudpickle.dumps(env))
        copy = copy_of()
    except Exception:
        return None
    try:
        with blame_simulator():
            ours, theirs = (_play(Team(x) if is_team(x) else x) for x in (env, copy))
            return copy_of if data_equivalence(ours, theirs, exact=True) else None
    finally:
        close_env(copy)


def _play(env: gym.Env) -> tuple[Any, ...]:
    """The same random play each time, within any mask."""
    actions, rng, seen, over = Actions(env.action_space), generator(0, Stream.ACT), [], True
    for step in range(COMPARED_STEPS):
        if over:
            observation, info = env.reset(seed=step)
            read_mask = mask_reader(env, info)
        mask = actions.read_given_mask(read_mask and read_mask(observation, info), 1)
        action = actions.each(actions.plain(mask).sample(rng))[0]
        observation, reward, terminated, truncated, info = with_cost_in_info(env.step(action))
        over = terminated or truncated
        seen.append(deepcopy((observation, reward, over)))
    return tuple(seen)
