"""Simulators that step in batches, for the tests."""

from typing import NamedTuple

import gymnasium as gym
import jax
import jax.numpy as jnp
import numpy as np
from gymnasium import spaces
from gymnasium.vector import SyncVectorEnv

from support import Drift


def batch_of(source, mode, num_envs=1):
    def make():
        return gym.make(source) if isinstance(source, str) else source()

    return SyncVectorEnv([make] * num_envs, copy=False, autoreset_mode=mode)


class Params(NamedTuple):
    max_steps_in_episode: int = 23


class State(NamedTuple):
    point: jax.Array
    time: jax.Array
    key: jax.Array


class PureDrift:
    """Drift with gymnax's interface, whose `step` resets by itself."""

    default_params = Params()

    def observation_space(self, params):
        return Drift.observation_space

    def action_space(self, params):
        return Drift.action_space

    def reset(self, key, params):
        point = 2 * jax.random.normal(key, (1,))
        return point, State(point, 0, key)  # Whole, where a step's is not.

    def step_env(self, key, state, action, params):
        point = state.point + 0.3 * action + 0.1 * jax.random.normal(key, (1,))
        state = State(point, state.time + 1.0, key)
        done, distance = state.time >= params.max_steps_in_episode, abs(point[0])
        return point, state, -distance, done, {"distance": distance}

    def step(self, key, state, action, params):
        point, state, reward, done, info = self.step_env(key, state, action, params)
        pairs = self.reset(jax.random.fold_in(key, 1), params), (point, state)
        fresh = jax.tree.map(lambda new, old: jnp.where(done, new, old), *pairs)
        return *fresh, reward, False, done, info | {"final_observation": point}


class OlderPureDrift(PureDrift):
    def step(self, *arguments):
        observation, state, reward, _, done, _ = super().step(*arguments)
        return observation, state, reward, done, {}


class Countdown(gym.Env):
    """Episodes of 1 to 6 steps, with the time in the observation. Long ones are cut at 4."""

    observation_space = spaces.Dict(time=spaces.Discrete(5), note=spaces.Text(3))
    action_space = spaces.Discrete(5)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time, self.end = 0, self.np_random.integers(1, 7)
        return self.seen()

    def seen(self):
        mask = (np.arange(5) == self.time) & (self.time != self.end)
        return {"time": self.time, "note": "a"}, {"action_mask": mask}

    def step(self, action):
        assert action == self.time
        self.time += 1
        observation, info = self.seen()
        return observation, 1.0, bool(self.time == self.end), self.time == 4, info
