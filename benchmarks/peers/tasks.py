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


class Catch(gym.Env):
    """Two fruits fall down a noisy sky. Catch the green one in the basket, and not the red one."""

    observation_space = Fetch.observation_space
    action_space = gym.spaces.Discrete(3)
    LANES, SIDE = 8, 8

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.ripe, self.rotten = self.np_random.choice(self.LANES, 2, replace=False)
        self.basket, self.height = self.np_random.integers(self.LANES), 0
        self.sky = self.np_random.integers(40, 60, (64, 64, 3), np.uint8)
        return self.draw(), {}

    def draw(self):
        frame, top = self.sky.copy(), 5 * self.height
        places = (top, self.ripe), (top, self.rotten), (58, self.basket)
        for (top, lane), colour in zip(places, Fetch.COLOURS, strict=True):
            frame[top : top + 6, self.SIDE * lane + 1 : self.SIDE * lane + 7] = colour
        return frame

    def step(self, action):
        self.basket, self.height = np.clip(self.basket + action - 1, 0, 7), self.height + 1
        landed = self.height == 10
        caught = float(self.basket == self.ripe) - float(self.basket == self.rotten)
        return self.draw(), landed * caught, landed, False, {}


class Static(gym.Env):
    """Atari-sized stacks of noise, for measuring memory."""

    observation_space = gym.spaces.Box(0, 255, (4, 84, 84), np.uint8)
    action_space = gym.spaces.Discrete(6)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.np_random.integers(256, size=(4, 84, 84), dtype=np.uint8), {}

    def step(self, action):
        return self.reset()[0], float(action == 0), False, False, {}


def without_velocities(task, kept):
    env = gym.make(task)
    space = gym.spaces.Box(env.observation_space.low[kept], env.observation_space.high[kept])
    return gym.wrappers.TransformObservation(env, lambda observation: observation[kept], space)


gym.register("Catch-v0", Catch)
gym.register("Fetch-v0", Fetch, max_episode_steps=30)
gym.register("Static-v0", Static, max_episode_steps=200)
gym.register("Recall-v0", Recall)
gym.register("BlindCartPole-v1", lambda: without_velocities("CartPole-v1", [0, 2]))
gym.register("BlindPendulum-v1", lambda: without_velocities("Pendulum-v1", [0, 1]))
gym.register("SlowPendulum-v1", lambda: Slowed(gym.make("Pendulum-v1")))
gym.register("StrictTaxi-v4", lambda: Strict(gym.make("Taxi-v4")))
