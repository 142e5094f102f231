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


class Fetch(gym.Env):
    """On a noisy floor, walk the white square to the green one, and not into the red one."""

    observation_space = gym.spaces.Box(0, 255, (64, 64, 3), np.uint8)
    action_space = gym.spaces.Discrete(4)
    MOVES = np.array([[0, 1], [0, -1], [1, 0], [-1, 0]])
    CELLS, SIDE = 6, 10
    COLOURS = ((40, 220, 40), (220, 40, 40), (255, 255, 255))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        cells = self.np_random.choice(self.CELLS**2, 3, replace=False)
        self.goal, self.pit, self.walker = np.column_stack(np.divmod(cells, self.CELLS))
        self.floor = self.np_random.integers(40, 60, (64, 64, 3), np.uint8)
        return self.draw(), {}

    def draw(self):
        frame = self.floor.copy()
        for cell, colour in zip((self.goal, self.pit, self.walker), self.COLOURS, strict=True):
            top, left = 3 + self.SIDE * cell
            frame[top : top + 8, left : left + 8] = colour
        return frame

    def step(self, action):
        self.walker = np.clip(self.walker + self.MOVES[action], 0, self.CELLS - 1)
        won, lost = ((self.walker == cell).all() for cell in (self.goal, self.pit))
        return self.draw(), float(won) - float(lost), bool(won or lost), False, {}


def without_velocities(task, kept):
    env = gym.make(task)
    space = gym.spaces.Box(env.observation_space.low[kept], env.observation_space.high[kept])
    return gym.wrappers.TransformObservation(env, lambda observation: observation[kept], space)


gym.register("Fetch-v0", Fetch, max_episode_steps=30)
gym.register("Recall-v0", Recall)
gym.register("BlindCartPole-v1", lambda: without_velocities("CartPole-v1", [0, 2]))
gym.register("BlindPendulum-v1", lambda: without_velocities("Pendulum-v1", [0, 1]))
gym.register("SlowPendulum-v1", lambda: Slowed(gym.make("Pendulum-v1")))
gym.register("StrictTaxi-v4", lambda: Strict(gym.make("Taxi-v4")))
