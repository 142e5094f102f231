"""gymnax's interface, in each of its versions, as two pure functions."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import gymnasium as gym
import jax
import jax.numpy as jnp
import numpy as np
from gymnasium import spaces
from gymnasium.envs.registration import EnvSpec
from jax import Array

from natac.errors import NatacError, warn
from natac.simulators.environment import blame_simulator

RUN_SELDOM = {"xla_backend_optimization_level": 0}
"""For code that takes longer to optimise than to run."""


class EnvState(NamedTuple):
    """Where one environment stands."""

    state: Any
    observation: Any
    length: Any


class Functional:
    def __init__(self, env: Any, params: Any) -> None:
        self.env, self.params = env, params
        self.time_limit = getattr(params, "max_steps_in_episode", None)
        with blame_simulator():
            self.observation_space = _as_gymnasium(env.observation_space(params))
            self.action_space = _as_gymnasium(env.action_space(params))

    def reset(self, key: Array) -> EnvState:
        observation, state = self.env.reset(key, self.params)
        return EnvState(state, observation, jnp.int32(0))

    def step(self, key: Array, place: EnvState, action: Any) -> tuple[Any, ...]:
        """Where it really led, the reward, terminated, ended, and the arrays in `info`. After an
        end, `reset`."""
        arguments, length = (key, place.state, action, self.params), place.length + 1
        observation, state, reward, *flags, info = self.env.step(*arguments)
        if len(flags) == 2:
            terminated, truncated = map(_flag, flags)
        else:  # Older versions have one flag, and have reset by now.
            if hasattr(type(self.env), "step_env") and "final_observation" not in info:
                observation, state, reward, *flags, info = self.env.step_env(*arguments)
            elif self.time_limit is not None and "final_observation" not in info:
                observation = self._before_a_reset(place.observation, observation, flags[0])
            truncated = _flag(self.time_limit is not None and length >= self.time_limit)
            terminated = _flag(flags[0]) & ~truncated
        after = EnvState(state, info.get("final_observation", observation), length)
        numbers = {key: jnp.asarray(value) for key, value in info.items() if _is_numeric(value)}
        return after, _number(reward), terminated, terminated | truncated, numbers

    @staticmethod
    def _before_a_reset(before: Any, after: Any, done: Array) -> Any:
        warn(
            "The environment hides an episode's last observation, so a time limit bootstraps from "
            'the one before: give it in info["final_observation"].'
        )
        return jax.tree.map(lambda old, new: jnp.where(done, old, new), before, after)


def _is_numeric(value: Any) -> bool:
    return isinstance(getattr(value, "dtype", None), np.dtype) or isinstance(value, int | float)


def _number(value: Any) -> Array:
    return jnp.asarray(value, jnp.float32).reshape(())


def _flag(value: Any) -> Array:
    return jnp.asarray(value, bool).reshape(())


def _as_gymnasium(space: Any) -> spaces.Space:
    if isinstance(space, spaces.Space):
        return space
    if isinstance(parts := getattr(space, "spaces", None), Mapping):
        return spaces.Dict({key: _as_gymnasium(part) for key, part in parts.items()})
    if parts is not None:
        return spaces.Tuple(map(_as_gymnasium, parts))
    if hasattr(space, "n"):
        return spaces.Discrete(int(space.n))
    if not hasattr(space, "low"):
        raise NatacError(
            f"natac can't use a {type(space).__name__} space: use Box, Discrete, Dict or Tuple."
        )
    shape = tuple(np.atleast_1d(space.shape).astype(int).tolist())
    dtype = np.dtype(getattr(space, "dtype", np.float32))
    dtype = np.dtype(np.float32) if dtype.kind == "f" else dtype
    low, high = (np.broadcast_to(x, shape).astype(dtype) for x in (space.low, space.high))
    return spaces.Box(low, high, shape, dtype.type)


class OneByOne(gym.Env):
    """As a plain environment, for playing a few episodes."""

    has_dead_ends = True

    def __init__(self, functional: Functional) -> None:
        self.functional = functional
        self.observation_space = functional.observation_space
        self.action_space = functional.action_space
        limit = functional.time_limit
        self.spec = EnvSpec("Functional", max_episode_steps=limit and int(limit))

        def step(seed: Array, place: EnvState, action: Any) -> Any:
            key = jax.random.fold_in(jax.random.key(seed), place.length)
            return functional.step(key, place, action)

        self._step = jax.jit(step)
        self._reset = jax.jit(
            lambda seed: functional.reset(jax.random.key(seed ^ 1)), compiler_options=RUN_SELDOM
        )

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        self._seed = np.uint32((seed or 0) % 2**32)
        self._place = self._reset(self._seed)
        return jax.device_get(self._place.observation), {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        self._place, reward, terminated, ended, info = self._step(self._seed, self._place, action)
        observation = jax.tree.map(np.asarray, self._place.observation)
        return observation, float(reward), bool(terminated), bool(ended) > bool(terminated), info
