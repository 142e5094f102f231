"""The user's own controller and random play, and what a result says of its episodes."""

import gymnasium as gym
import numpy as np
import polars as pl
import pytest
from gymnasium import spaces
from numpy.testing import assert_allclose

import natac
from natac.cli.main import main

from support import SMALL, Everything


class Tank(gym.Env):
    """Two valves, for 10 steps. Each costs its distance from 3, and 9 or more trips the plant."""

    observation_space, action_space = spaces.Box(0, 10, (1,)), spaces.Box(0, 10, (2,))

    def reset(self, *, seed=None, options=None):
        self.time = 0
        return np.float32([0]), {}

    def step(self, action):
        assert self.action_space.contains(action)
        self.time += 1
        cost, trips = float(abs(action - 3).sum()), bool(action[0] >= 9)
        return np.float32([self.time]), -cost, trips, self.time == 10, {"flow": action.sum()}


class Ramp:
    def __init__(self):
        self.level = 0

    def __call__(self, observation):
        self.level += 3
        return [self.level, 3]


class Resettable(Ramp):
    def reset(self):
        self.level = 0


def steady(observation):
    return np.array([4.0, 4.0])


@pytest.mark.parametrize(
    ("controller", "total", "length", "share", "flow"),
    [(steady, -20, 10, 0, 80), (Ramp, -9, 3, 1, 27), (Resettable(), -9, 3, 1, 27)],
)
def test_a_controller_is_scored_with_how_its_episodes_end(controller, total, length, share, flow):
    result = natac.evaluate(controller, env=Tank, episodes=3, track="flow")
    assert_allclose(result["returns"], [total] * 3, rtol=1e-5)
    assert (result["length_mean"], result["terminated_share"]) == (length, share)
    assert result["outcomes"]["flow"]["total"] == pytest.approx(flow)


def test_random_play_is_uniform_and_is_what_every_result_is_set_beside():
    many = natac.evaluate("random", env=Tank, episodes=400)
    length = (1 - 0.9**10) / 0.1
    assert many["length_mean"] == pytest.approx(length, rel=0.06)
    assert many["return_mean"] == pytest.approx(-2 * 2.9 * length, rel=0.06)
    beside = natac.evaluate(steady, env=Tank)["random_return"]
    assert beside == pytest.approx(np.mean(many["returns"][:20]))


def test_the_commands_take_a_controller_and_a_wrapper_by_name(tmp_path, capfd):
    (tmp_path / "pole_rules.py").write_text("def lean(x):\n    return int(x[2] + x[3] > 0)\n")
    wrapper = "gymnasium.wrappers:TimeLimit(max_episode_steps=30)"
    main(["eval", "pole_rules:lean", "--env", "CartPole-v1", "--wrapper", wrapper])
    assert "They last 30.0 steps on average: all ran out of time." in capfd.readouterr().out
    flags = ["--episodes", "3", "--epsilon", "0.2", "--out", "log.csv"]
    main(["collect", "CartPole-v1", "--policy", "pole_rules:lean", *flags])
    log = pl.read_csv("log.csv").drop_nulls()
    obeyed = log["action"] == (log["obs_2"] + log["obs_3"] > 0)
    assert_allclose(log["propensity"], np.where(obeyed, 0.9, 0.1))


@pytest.mark.parametrize(
    ("controller", "options", "words"),
    [
        (lambda _: 1, {"env": Tank}, "returned 1: return one action of Box"),
        (lambda _: [np.nan, 1], {"env": Tank}, "return one action"),
        (lambda _: 2, {"env": "CartPole-v1"}, "return one action of Discrete"),
        (lambda _: 0.5, {"env": "CartPole-v1"}, "return one action of Discrete"),
        (lambda _: 1 / 0, {"env": Tank}, "The controller raised ZeroDivisionError"),
        (lambda _: 5, {"env": "Taxi-v4"}, "the mask rules out"),
        (steady, {}, "give --env"),
        (steady, {"log": "log.csv"}, "only in a simulator"),
        ("support:nothing", {"env": Tank}, "Can't find the controller"),
        ("random", {"env": Tank, "wrapper": "gymnasium.wrappers:TimeLimit(len('x'))"}, "plain"),
    ],
)
def test_a_mistake_is_named(controller, options, words):
    with pytest.raises(natac.NatacError, match=words):
        natac.evaluate(controller, **options)


def test_collect_adds_noise_in_half_ranges_and_logs_what_the_simulator_got():
    natac.collect(Tank, policy=steady, noise=0.1, episodes=100, out="log.parquet")
    log = pl.read_parquet("log.parquet").drop_nulls()
    valves = log.select("action_0", "action_1").to_numpy()
    assert_allclose([valves.mean(0), valves.std(0)], [[4, 4], [0.5, 0.5]], rtol=0.07)
    assert_allclose(log["reward"], -abs(valves - 3).sum(1), rtol=1e-5)


def test_collect_writes_any_space_within_its_mask():
    assert natac.collect(Everything, episodes=50, out="log.csv")["rows"] >= 50
    names = [x for x in pl.read_csv("log.csv").columns if x.startswith("action")]
    assert len(names) == sum(x.size for x in natac.spaces.leaves(Everything.action_space, "action"))


def test_training_starts_from_a_controller_and_describes_its_episodes():
    result = natac.train(Tank, start=steady, steps=600, catch_up=1000, **SMALL).result
    assert result["return_mean"] == pytest.approx(-20, abs=1)
    assert (len(result["returns"]), result["length_mean"]) == (20, 10)
    assert result["random_return"] == natac.evaluate("random", env=Tank)["return_mean"]
