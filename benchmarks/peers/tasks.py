"""Variants of Gymnasium's tasks, for natac and its peers alike."""

import time

import gymnasium as gym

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


gym.register("SlowPendulum-v1", lambda: Slowed(gym.make("Pendulum-v1")))
gym.register("StrictTaxi-v4", lambda: Strict(gym.make("Taxi-v4")))
