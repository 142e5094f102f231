"""Variants of Gymnasium's tasks, for natac and its peers alike."""

import time

import gymnasium as gym
import numpy as np

WAIT_SECONDS = 0.02


class Slowed(gym.Wrapper):
    def step(self, action):
        time.sleep(WAIT_SECONDS)
        return self.env.step(action)


class Strict(gym.Wrapper):
    """Any illegal action ends the run."""

    def step(self, action):
        taxi = self.unwrapped
        if not taxi.action_mask(taxi.s)[action]:
            raise ValueError(f"action {action} is illegal in state {taxi.s}")
        return self.env.step(action)


class Recall(gym.Env):
    """One of four cues is shown once, among noise, and is asked for 20 steps later."""

    observation_space = gym.spaces.Box(-np.inf, np.inf, (7,))
    action_space = gym.spaces.Discrete(4)
    DELAY = 20

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.cue, self.time = self.np_random.integers(4), 0
        return self.observe(), {}

    def observe(self):
        cue = np.eye(4)[self.cue] * (self.time == 0)
        return np.float32([*cue, self.time == self.DELAY, *self.np_random.normal(size=2)])

    def step(self, action):
        asked = self.time == self.DELAY
        self.time += 1
        return self.observe(), float(asked and action == self.cue), asked, False, {}


def without_velocities(task, kept):
    env = gym.make(task)
    space = gym.spaces.Box(env.observation_space.low[kept], env.observation_space.high[kept])
    return gym.wrappers.TransformObservation(env, lambda observation: observation[kept], space)


gym.register("Recall-v0", Recall)
gym.register("BlindCartPole-v1", lambda: without_velocities("CartPole-v1", [0, 2]))
gym.register("BlindPendulum-v1", lambda: without_velocities("Pendulum-v1", [0, 1]))
gym.register("SlowPendulum-v1", lambda: Slowed(gym.make("Pendulum-v1")))
gym.register("StrictTaxi-v4", lambda: Strict(gym.make("Taxi-v4")))
