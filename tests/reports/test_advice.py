"""A run that did not learn says so, and no other does."""

import re

import gymnasium as gym
import numpy as np
import pytest

import natac
from benchmarks.peers.tasks import Recall
from natac.reports.advice import advice
from natac.simulators.environment import reward_threshold

from support import SMALL, Constant

RECORD = {"algo": "nac", "settings": {"memory": False}}


def advice_on(returns, greedy, seed=0, past_matters=False, **record):
    rng = np.random.default_rng(seed)
    noisy = np.interp(np.linspace(0, 1, 100), np.linspace(0, 1, len(returns)), returns)
    noisy += rng.normal(size=100)
    metrics = {"episode_return": noisy, "step_reward": noisy, "episodes": np.ones(100)}
    metrics |= {"steps": np.arange(100), "episode_length": np.full(100, 50)}
    return advice(RECORD | record, metrics, rng.normal(greedy, 3, 20), None, lambda: past_matters)


@pytest.mark.parametrize(
    ("returns", "greedy", "record", "words"),
    [
        ([0, 0], 0, {}, "may need longer"),
        ([0, 0], 0, {"past_matters": True}, "try --memory"),
        ([0, 0], 0, {"past_matters": True, "settings": {"memory": True}}, "may need longer"),
        ([0, 20, 20, 20], 20, {"solved_at": 500}, "far from the 500"),
        ([0, 30], 30, {"solved_at": 500}, "ended too soon"),
        ([0, 50, 50, 0], 0, {}, "--keep best"),
        ([50, 20], 20, {"start": "run"}, "--keep best"),
    ],
)
def test_each_failure_gets_its_cause(returns, greedy, record, words):
    given = [advice_on(returns, greedy, seed, **record) for seed in range(100)]
    assert sum(words in (x or "") for x in given) >= 90


@pytest.mark.parametrize(
    ("returns", "greedy", "record"),
    [
        ([0, 20], 20, {}),
        ([0, 20, 20, 20], 20, {}),
        ([0, 0], 20, {}),
        ([50, 50], 50, {"start": "run"}),
        ([50, 50], 50, {"solved_at": 40}),
        ([0, 300], 300, {"solved_at": 500}),
    ],
)
def test_a_run_that_learned_or_had_no_need_gets_none(returns, greedy, record):
    assert not any(advice_on(returns, greedy, seed, **record) for seed in range(20))


@pytest.mark.parametrize(
    ("env", "steps", "words"),
    [
        (Recall, 8000, "try --memory"),
        (lambda: Constant("terminated"), 6000, "Nothing that it tried changed the reward"),
        (
            "benchmarks.peers.tasks:BlindCartPole-v1",
            12_000,
            "far from the 500 that solves it. One obs",
        ),
        ("MountainCar-v0", 6000, "Nothing that it tried changed the reward"),
        ("CartPole-v1", 400, "ended too soon"),
        ("Drift-v0", 6000, None),
    ],
)
def test_real_runs(env, steps, words):
    run = natac.train(env, steps=steps, **SMALL)
    notes, page = run.result["notes"], natac.report(run).read_text(encoding="utf-8")
    assert words in notes[-1] if words else not notes
    assert bool(re.search("levelled off|still rising|stalled|too short", page)) == (not words)


@pytest.mark.parametrize(
    ("lengths", "pay", "limit", "warned"),
    [
        ((200, 3), (-1, -1.2), None, True),
        ((12, 2), (-1, -0.9), 500, True),
        ((200, 20), (-1, -1), 200, False),  # A race to the goal.
        ((200, 20), (-3, -0.5), 200, False),  # It gets nearer, and then arrives.
        ((200, 20), (1, 0.4), 200, False),
        ((200, 190), (-1, -1.2), 200, False),
    ],
)
def test_it_says_when_ending_early_pays(lengths, pay, limit, warned):
    lengths, pay = np.linspace(*lengths, 100), np.linspace(*pay, 100)
    metrics = {"episode_return": lengths * pay, "episode_length": lengths, "step_reward": pay}
    words = advice(
        RECORD, metrics | {"steps": np.arange(100), "episodes": np.ones(100)}, None, limit
    )
    assert ("Ending an episode early pays" in (words or "")) == warned


def test_a_changed_task_has_no_known_goal():
    assert reward_threshold(gym.make("CartPole-v1")) == 475
    assert reward_threshold(gym.make("CartPole-v1", max_episode_steps=100)) is None
    assert reward_threshold(gym.make("FrozenLake-v1", map_name="8x8")) is None
