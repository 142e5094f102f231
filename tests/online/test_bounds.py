"""Bounds on an episode's totals, on a task whose best policy is known."""

from functools import partial

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from numpy.testing import assert_allclose, assert_array_equal

import natac
from natac.online.loop import Best
from natac.online.prices import Bound, Prices
from natac.reports import text
from natac.training.bounds import Played, chosen

from support import SMALL, SMALL_REPLAY


class Fares(gym.Env):
    """Five rides, by bus or by taxi. A taxi pays 1 more and costs a fare. Within two fares, the
    best policy has to mix them, for a return of 2."""

    observation_space, action_space = spaces.Box(0, 1, (1,)), spaces.Discrete(2)

    def __init__(self, fare=1.0, six_values=False):
        self.fare, self.six_values = fare, six_values

    def reset(self, *, seed=None, options=None):
        self.rides = 0
        return np.ones(1, "f"), {}

    def step(self, action):
        self.rides += 1
        start, ends = (np.ones(1, "f"), float(action)), (False, self.rides == 5)
        if self.six_values:
            return *start, self.fare * action, *ends, {}
        return *start, *ends, {"cost": self.fare * action, "walked": 1 - action}


gym.register("Fares-v0", Fares, max_episode_steps=5)


def taxi_share(run):
    return run.policy.probabilities(np.ones(1))[1]


def test_the_policy_mixes_its_actions_to_keep_the_bound_in_any_unit():
    run = natac.train(Fares, algo="nac", steps=12_000, at_most="cost=2", **SMALL)
    assert 0.33 < taxi_share(run) < 0.43 and not run.result["greedy"]
    (bound,) = natac.evaluate(run.path, env=Fares, episodes=200)["bounds"]
    assert bound["low"] < 5 * taxi_share(run) < bound["high"]
    assert "price of cost" in natac.report(run).read_text()
    # A power of two leaves every rounding as it was.
    options = {"algo": "nac", "steps": 12_000, "env_kwargs": {"fare": 1024, "six_values": True}}
    in_cents = natac.train("Fares-v0", at_most={"cost": 2048}, **options, **SMALL)
    assert_allclose(in_cents.policy.weights, run.policy.weights, atol=1e-4)


def test_replay_keeps_a_bound_from_below_and_resumes_exactly():
    options = SMALL_REPLAY | {"steps": 6000, "updates_per_step": 0.15, "at_least": "walked=4"}
    whole = natac.train(Fares, **options)
    assert 0.05 < taxi_share(whole) < 0.25
    part = natac.train(Fares, callback=lambda row: row["steps"] < 2900, **options)
    assert_array_equal(
        natac.resume(part.path, env=Fares, workers=1).policy.weights, whole.policy.weights
    )


def test_a_missed_bound_is_said_first_and_a_missing_entry_at_once():
    train = partial(natac.train, Fares, algo="nac", steps=600, **SMALL)
    run = train(at_most="cost=-1")
    assert text.training(run.config, run.path).startswith(
        "The bound on cost, at most -1, is broken"
    )
    with pytest.raises(natac.NatacError, match=r"first batch gave info\['cots'\]"):
        train(at_most="cots=1")
    with pytest.raises(natac.NatacError, match="can't both hold"):
        train(at_most="cost=1", at_least="cost=2")
    with pytest.raises(natac.NatacError, match="Bounds work with"):
        train(algo="ppo", at_most="cost=1")


def test_a_price_settles_where_the_total_meets_its_bound():
    prices, rng = Prices.initial(1), np.random.default_rng(0)
    for progress in np.linspace(0, 1, 400):
        totals = 100 / prices.values * rng.gamma(10, 0.1, (30, 1))
        prices = prices.updated(totals - 20, progress)
    assert np.exp(prices.integral) == pytest.approx(5, rel=0.05)


@pytest.mark.parametrize("earlier", [0, 100])
def test_a_price_moves_from_the_first_batches_also_when_a_run_is_extended(earlier):
    prices, excess = Prices.initial(1), np.ones((30, 1))
    for progress in np.linspace(0, 1, earlier):
        prices = prices.updated(0 * excess, progress)
    first = prices.integral
    for progress in np.linspace(0, 0.05, 6) + earlier / 200:
        prices = prices.updated(excess, progress)
    assert prices.integral - first > 1


def test_a_policy_that_fails_by_luck_plays_on():
    def play(kept, numbers):
        noise = np.where(np.array(numbers) % 2, 3.0, -3.0) + (np.array(numbers) < 20) * 0.9
        return Played(np.full(len(numbers), 1.0 - kept.steps), noise[:, None] - 9 * kept.steps)

    candidates, bounds = [Best(None, 0), Best(None, 1)], [Bound("cost", "at_most", 10)]
    assert [chosen(candidates, play, (20, most), bounds).steps for most in (20, 400)] == [1, 0]


def test_the_best_policy_within_bounds_is_chosen_or_else_the_nearest():
    def choice(*figures):
        def play(kept, numbers):
            gain, excess = figures[kept.steps]
            return Played(np.full(len(numbers), gain), np.full((len(numbers), 1), excess))

        candidates = [Best(None, number) for number in range(len(figures))]
        return chosen(candidates, play, (20, 20), [Bound("cost", "at_most", 10)]).steps

    assert choice((9.0, 1.0), (3.0, -1.0), (4.0, -2.0), (2.0, -1.0)) == 2
    assert choice((9.0, 3.0), (3.0, 1.0), (4.0, 2.0)) == 1
