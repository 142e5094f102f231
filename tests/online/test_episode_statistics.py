"""How the ends of a task's episodes, and the signal in its batches, change `nac`'s updates."""

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from numpy.testing import assert_allclose

import natac
from natac.online.episode_statistics import EpisodeStatistics
from natac.runs.metrics import read_metrics

from support import SMALL, batch_with


class Effort(gym.Env):
    """Acting costs. The observation's first entry is always 0, so no reward bears on its weights.

    Episodes terminate for the first `falls_for` steps, and reach a time limit from then on.
    """

    observation_space = spaces.Box(0, np.inf, (2,))

    def __init__(self, actuators=6, falls_for=np.inf, cost=1.0):
        self.action_space = spaces.Box(-1, 1, (actuators,))
        self.falls_for, self.cost, self.steps = falls_for, cost, 0

    def reset(self, *, seed=None, options=None):
        self.time = 0
        return np.zeros(2, np.float32), {}

    def step(self, action):
        self.time, self.steps = self.time + 1, self.steps + 1
        over, falls = self.time == 7, self.steps <= self.falls_for
        reward = -self.cost * float(action @ action)
        return np.float32([0, self.time]), reward, over and falls, over and not falls, {}


def trained(task, steps=4000, **options):
    return natac.train(lambda: Effort(**task), steps=steps, hidden=8, **SMALL, **options)


def after_batches(length, terminated):
    seen = EpisodeStatistics()
    for ended in np.split(np.arange(1, 4001)[:, None] % length == 0, 32):
        batch = batch_with(truncated=ended > terminated, terminated=ended & terminated)
        seen = seen.with_endings(batch)
    return seen


@pytest.mark.parametrize(
    ("length", "terminated", "gamma"),
    [(1000, False, 0.999), (200, False, 0.995), (5, False, 0.99), (5, True, 1)],
)
def test_the_horizon_is_the_time_limit_but_at_least_100_steps(length, terminated, gamma):
    assert after_batches(length, terminated).highest_gamma == pytest.approx(gamma)


def test_a_short_time_limit_lowers_the_default_gamma_and_never_a_given_one():
    default, low, high = (
        trained({"actuators": 1, "falls_for": 0}, 600, scale_rewards=False, **given).policy.weights
        for given in ({}, {"gamma": 0.99}, {"gamma": 0.999})
    )
    assert abs(default - low).max() < abs(default - high).max() / 20


@pytest.mark.parametrize(
    ("terminated", "pay", "variance", "weight"),
    [
        (True, 1, 4, 1),
        (True, 1, 0.04, 0.01),
        (True, 1, 400, 2),
        (False, 1, 0.04, 1),
        (True, 0, 0.04, 1),
    ],
)
def test_in_a_balancing_task_a_batch_weighs_as_its_variance(terminated, pay, variance, weight):
    seen = after_batches(5, terminated)._replace(usual_variance=4.0)
    rewards, falls = np.array([1, pay, -5]), np.array([False, False, True])
    batch = batch_with(rewards=rewards, terminated=falls)
    assert seen.weight(batch, variance) == pytest.approx(weight)


class Fading(Effort):
    def step(self, action):
        observation, reward, *rest = super().step(action)
        return observation, (2 + reward) * (1 if self.steps <= 900 else 0.01), *rest


@pytest.mark.parametrize("weighs", [True, False])
def test_the_steps_shorten_when_the_signal_fades(weighs):
    options = {"final_share": 1, "gamma": 0.1, "critic_step_size": 1e-9, "weigh_batches": weighs}
    kl = read_metrics(natac.train(lambda: Fading(1), steps=4000, **options, **SMALL).path)["kl"]
    assert (0 < kl[-1] < kl[:18].mean() / 20) == weighs


@pytest.mark.parametrize(
    ("task", "shrinks"), [({}, True), ({"falls_for": 0}, False), ({"cost": 0}, False)]
)
def test_unused_weights_decay_where_episodes_terminate_and_there_is_a_signal(task, shrinks):
    first, last = (
        np.linalg.norm(trained(task, **given).policy.weights[:8])
        for given in ({"steps": 200, "policy_decay": 0}, {})
    )
    assert last < 0.95 * first if shrinks else last == pytest.approx(first)


@pytest.mark.parametrize(("falls_for", "updates"), [(np.inf, 6), (100, 2), (0, 0)])
def test_noise_is_held_until_an_episode_lasts_or_for_three_tenths_of_the_run(falls_for, updates):
    entropy = read_metrics(trained({"falls_for": falls_for}).path)["entropy"]
    std = np.exp(entropy / 6) / np.sqrt(2 * np.pi * np.e)
    assert np.flatnonzero(std > 0.5999).tolist() == list(range(1, 1 + updates))


@pytest.mark.parametrize(("falls_for", "std"), [(np.inf, 0.2), (0, 0.4)])
def test_a_robot_that_can_fall_ends_with_little_noise(falls_for, std):
    run = trained({"cost": 0, "falls_for": falls_for})
    assert_allclose(np.exp(run.policy.weights[-6:]), std, rtol=1e-5)


def test_noise_that_the_user_chose_is_not_raised():
    run = trained({"cost": 0}, 400, initial_std=0.2)
    assert_allclose(np.exp(run.policy.weights[-6:]), 0.2, rtol=1e-5)
