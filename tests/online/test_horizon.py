"""How a time limit changes the discount."""

from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces

import natac
from natac import progress
from natac.online.horizon import Truncations
from natac.online.settings import Nac
from natac.runs.checkpoint import load_checkpoint

from support import SMALL, SMALL_REPLAY, batch_with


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
    assert seen.highest_gamma(Nac()) == pytest.approx(gamma)
    assert seen.highest_gamma(Nac(limit_horizon=False)) == 1


def test_a_short_time_limit_lowers_the_default_gamma_and_never_a_given_one():
    options = SMALL | {"steps": 600, "hidden": 8, "scale_rewards": False}
    default, low, high = (
        natac.train(Effort, **options, **given).policy.weights
        for given in ({}, {"gamma": 0.95}, {"gamma": 0.999})
    )
    assert abs(default - low).max() < abs(default - high).max() / 20


class Wage(Effort):
    """Pays 1 a step, for ever."""

    def step(self, action):
        return np.zeros(1, np.float32), 1.0, False, False, {}


@pytest.mark.filterwarnings("ignore::natac.NatacWarning")
def test_replay_s_gamma_dips_in_mid_run():
    """A wage of 1 a step, discounted by γ, comes to 1 / (1 − γ)."""
    options = SMALL_REPLAY | {"steps": 8000, "envs": 1, "gamma": 0.99, "dip_gamma": 0.9}
    options |= {"updates_per_step": 0.01, "max_steps": 10_000, "eval_episodes": 1}

    def horizon_at(steps):
        until = {"callback": lambda row: row["steps"] < steps}
        natac.train(Wage, out="run", overwrite=True, **until, **options)
        return load_checkpoint(Path("run"), None)[0].learner["returns.running"].max()

    assert [horizon_at(x) for x in (1000, 2100, 8000)] == pytest.approx([100, 10, 100], rel=0.05)


@pytest.mark.filterwarnings("ignore::natac.NatacWarning")
@pytest.mark.parametrize("dip_gamma", [0.9, 1])
def test_the_progress_line_says_when_the_return_may_dip(dip_gamma):
    options = SMALL_REPLAY | {"steps": 8000, "envs": 1, "gamma": 0.99, "dip_gamma": dip_gamma}
    options |= {"updates_per_step": 0.01, "max_steps": 10, "eval_episodes": 1}
    lines = {}
    with progress.listening(lambda line, steps, _: lines.update({steps: line})):
        natac.train(Wage, out="run", **options)
    marked = [steps for steps, line in lines.items() if "may dip until 75%" in line]
    assert len(lines) > 10
    assert marked == [steps for steps in lines if dip_gamma < 1 and 1200 < steps < 6000]
