"""What keeps `nac` from settling early: its noise, its batches, and its critic's first guess."""

from contextlib import closing

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from numpy.testing import assert_allclose

import natac
from natac.online.settings import Nac
from natac.online.surrogate import damping_factor, independent_states
from natac.runs.metrics import read_metrics
from natac.simulators.copies import Copies
from natac.simulators.exploration import PERSISTENCE, draws
from natac.simulators.sampling import Sampling

from support import SMALL, Drift, neural_policy


class Clock(gym.Env):
    """It shows the time, and pays nothing."""

    observation_space = spaces.Box(0, np.inf, (1,))
    action_space = spaces.Box(-1, 1, (6,))

    def reset(self, *, seed=None, options=None):
        self.time = 0
        return np.zeros(1, np.float32), {}

    def step(self, action):
        self.time += 1
        return np.float32([self.time]), 0.0, False, self.time == 40, {}


POLICY = neural_policy(Clock, [0] * 6 + [np.log(0.3)] * 6)


@pytest.mark.parametrize("share", [0, 0.5, 1])
def test_slow_noise_persists_and_keeps_the_policys_spread(share):
    rngs = np.random.default_rng(0).spawn(1000)
    noise = (
        0.3 * draws(POLICY.actions, rngs, range(1000), Sampling(20, slow_fraction=share), 1).noise
    )
    assert_allclose(noise.std(axis=(1, 2)), 0.3, rtol=0.05)
    for lag in (1, 5):
        correlation = (noise[lag:] * noise[:-lag]).mean() / 0.3**2
        assert correlation == pytest.approx(share * PERSISTENCE**lag, abs=0.04)


@pytest.mark.parametrize(
    ("progress", "steps", "share"),
    [(0, 0, 0.5), (0.05, 50_000, 0.25), (0.1, 100_000, 0), (0.5, 10_000, 0.25), (0.5, 20_000, 0)],
)
def test_slow_noise_fades_by_a_tenth_of_the_run_or_20k_steps(progress, steps, share):
    assert Nac(slow_noise=0.5).sampling(progress, steps).slow_fraction == pytest.approx(share)


@pytest.mark.parametrize(("staggered", "times_shown"), [(True, 40), (False, 10)])
def test_a_staggered_batch_shows_every_part_of_an_episode(staggered, times_shown):
    with closing(Copies(Clock, POLICY, 4, 1, seed=0)) as collector:
        collector.restore({})
        for number in range(1, 6):
            batch, episodes, _ = collector.collect(
                POLICY, Sampling(10, staggered=staggered), number
            )
            assert all(length == 40 for _, length in episodes)
    assert len(np.unique(batch.inputs.observations)) == times_shown


@pytest.mark.parametrize(("repeats", "factor"), [(1, 1), (5, 1), (50, 9)])
def test_repeated_states_count_once_and_few_of_them_raise_the_damping(repeats, factor):
    rows = np.random.default_rng(0).normal(size=(2400 // repeats, 200)).repeat(repeats, axis=0)
    assert independent_states(rows) == pytest.approx(2400 / repeats, rel=0.15)
    assert damping_factor(rows, 150) == pytest.approx(factor, rel=0.2)
    assert damping_factor(rows, 0) == damping_factor(np.ones((2400, 1)), 120) == 1


class Unpaid(Drift):
    def step(self, action):
        return super().step(action)[0], 0.0, False, self.steps % 20 == 0, {}


@pytest.mark.parametrize(("critic_init", "explores"), [("zero", True), ("orthogonal", False)])
def test_until_there_is_a_reward_the_policy_keeps_exploring(critic_init, explores):
    run = natac.train(Unpaid, steps=20_000, critic_init=critic_init, **SMALL)
    assert (read_metrics(run.path)["entropy"][-1] > 0.95 * np.log(3)) == explores
