"""What keeps a learner from settling early: its noise, its batches, its critic's first guess."""

from contextlib import closing
from functools import partial

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from numpy.testing import assert_allclose

import natac
from natac.online.settings import NacReplay
from natac.online.surrogate import damping_factor, independent_states
from natac.policies.actions import Actions
from natac.policies.neural.network import Inputs
from natac.runs.metrics import read_metrics
from natac.simulators.copies import Copies
from natac.simulators.exploration import colour_for, draws, one_for_all
from natac.simulators.sampling import Sampling

from support import SMALL, Drift, batch_with, neural_policy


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


def noise_of(space, colour, batches=5, gain=1.0):
    sampling, generators = Sampling(25, colour=colour, explorer_gain=gain), partial(one_for_all, 0)
    each = (draws(Actions(space), generators, range(400), sampling, x + 1) for x in range(batches))
    return np.concatenate([x.noise for x in each])


@pytest.mark.parametrize("colour", [0, 0.5, 1])
def test_coloured_noise_has_its_spectrum_across_batches_and_keeps_the_policys_spread(colour):
    noise = noise_of(spaces.Box(-1, 1, (3,)), colour, gain=3)
    for own, exponent, gain in ((noise[:, ::4], colour, 1), (noise[:, 3::4], 2 * colour, 3)):
        power = (abs(np.fft.rfft(own, axis=0)[1:]) ** 2).mean(axis=(1, 2))
        slope = np.polyfit(np.log(np.arange(1, 63)), np.log(power), 1)[0]
        assert slope == pytest.approx(-exponent, abs=0.05)
        assert own.std() == pytest.approx(gain, rel=0.05)


def test_coloured_noise_picks_each_choice_with_its_probability_and_holds_it():
    probabilities = np.array([0.6, 0.3, 0.1])
    chosen = (np.log(probabilities) + noise_of(spaces.Discrete(3), 1, batches=20)).argmax(axis=2)
    assert_allclose(np.bincount(chosen.ravel()) / chosen.size, probabilities, atol=0.02)
    assert (chosen[1:] == chosen[:-1]).mean() > probabilities @ probabilities + 0.2


@pytest.mark.parametrize(("correlation", "colour"), [(0.95, 0.9), (0.5, 0.25), (0, 0), (-0.8, 0)])
def test_the_noise_persists_as_the_observation_does(correlation, colour):
    before, fresh = np.random.default_rng(0).normal(size=(2, 500, 8, 5))
    after = correlation * before + (1 - correlation**2) ** 0.5 * fresh
    before[..., :2] = after[..., :2] = 7  # These never change, and the next is no quantity.
    after[..., 2] = fresh[..., 2]
    batch = batch_with(
        inputs=Inputs(1e3 * before, None, None), next_inputs=Inputs(1e3 * after, None, None)
    )
    assert colour_for(batch, np.arange(5) != 2) == pytest.approx(colour, abs=0.03)


def test_the_explorers_calm_down_before_the_end():
    assert [NacReplay().sampling(x).explorer_gain for x in (0, 0.35, 0.7, 1)] == [6, 6**0.5, 1, 1]


@pytest.mark.parametrize(("staggered", "times_shown"), [(True, 40), (False, 10)])
def test_a_staggered_batch_shows_every_part_of_an_episode(staggered, times_shown):
    with closing(Copies(Clock, POLICY, 4, 1, seed=0)) as collector:
        collector.restore({})
        for number in range(1, 6):
            batch, episodes, _ = collector.collect(
                POLICY, Sampling(10, staggered=staggered), number
            )
            assert all(episode.length == 40 for episode in episodes)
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
