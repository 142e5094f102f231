"""How a time limit changes the discount."""

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces

import natac
from natac.online.horizon import Truncations

from support import SMALL, batch_with


class Effort(gym.Env):
    """Acting costs, and an episode is cut after 7 steps."""

    observation_space, action_space = spaces.Box(0, np.inf, (1,)), spaces.Box(-1, 1, (1,))

    def reset(self, *, seed=None, options=None):
        self.time = 0
        return np.zeros(1, np.float32), {}

    def step(self, action):
        self.time += 1
        return np.float32([self.time]), -float(action @ action), False, self.time == 7, {}


@pytest.mark.parametrize(
    ("length", "terminated", "gamma"),
    [(1000, False, 0.999), (50, False, 0.98), (5, False, 0.95), (5, True, 1)],
)
def test_the_horizon_is_the_time_limit_but_at_least_20_steps(length, terminated, gamma):
    seen = Truncations()
    for ended in np.split(np.arange(1, 4001)[:, None] % length == 0, 32):
        seen = seen.updated(batch_with(truncated=ended > terminated, terminated=ended & terminated))
    assert seen.highest_gamma == pytest.approx(gamma)


def test_a_short_time_limit_lowers_the_default_gamma_and_never_a_given_one():
    options = SMALL | {"steps": 600, "hidden": 8, "scale_rewards": False}
    default, low, high = (
        natac.train(Effort, **options, **given).policy.weights
        for given in ({}, {"gamma": 0.95}, {"gamma": 0.999})
    )
    assert abs(default - low).max() < abs(default - high).max() / 20
