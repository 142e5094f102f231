"""Environments as people write them."""

import enum
import json
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.wrappers import TimeLimit, TransformReward
from numpy.testing import assert_array_equal

import natac
from natac.cli.main import main

from support import SMALL, Constant, Drift

SHORT = SMALL | {"steps": 400}


@pytest.mark.parametrize("wrap", [lambda env: env, lambda env: TimeLimit(env, 9)])
def test_one_object_cannot_be_several_copies(wrap, tmp_path):
    shared = gym.make("Drift-v0")
    with pytest.raises(natac.NatacError, match="same environment twice"):
        natac.train(lambda: wrap(shared), **SHORT)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    "form", [lambda x: np.array([x]), lambda x: np.array([[x]]), lambda x: [x]]
)
def test_a_reward_may_be_an_array_of_one_number(form):
    run = natac.train(lambda: TransformReward(gym.make("Drift-v0"), form), **SHORT)
    plain = natac.train("Drift-v0", **SHORT)
    assert_array_equal(run.policy.weights, plain.policy.weights)
    assert run.result["return_mean"] == plain.result["return_mean"]


@pytest.mark.parametrize("reward", [None, np.ones(2)])
def test_any_other_reward_is_named(reward):
    with pytest.raises(natac.NatacError, match=r"reward is .*: return one number"):
        natac.train(lambda: TransformReward(Drift(), lambda _: reward), **SHORT)


def test_a_time_limit_above_the_cap_is_played_out():
    run = natac.train(lambda: Constant("truncated"), **SHORT)
    long = natac.evaluate(run, env=lambda: gym.Wrapper(TimeLimit(Constant(), 10_050)), episodes=1)
    assert long["return_mean"] == 10_050


class Licensed(Drift):
    in_use = False

    def __init__(self):
        super().__init__()
        if Licensed.in_use:
            raise RuntimeError("no licence is free")
        Licensed.in_use = True

    def close(self):
        Licensed.in_use = False


def test_a_simulator_that_allows_one_open_copy():
    def make():
        return TimeLimit(Licensed(), 23)

    options = SHORT | {"envs": 1}
    run = natac.train(make, eval_every=1, callback=lambda _: False, **options)
    resumed, plain = natac.resume(run.path, env=make), natac.train("Drift-v0", **options)
    assert_array_equal(resumed.policy.weights, plain.policy.weights)
    with pytest.raises(natac.NatacError, match="no licence") as refusal:
        natac.train(make, **SHORT)
    assert "--envs 1" in " ".join(refusal.value.__notes__)
    assert not Licensed.in_use


GIVEN = {"price": {1: 2.0, (0, "a"): [None]}, "shape": (2, 3), "queue": [1], "odd": {"$tuple": 1}}


def picky(**kwargs):
    assert kwargs == {name: GIVEN[name] for name in kwargs} != {}
    kwargs.get("queue", []).clear()
    return Drift()


gym.register("Picky-v0", picky, max_episode_steps=23)


def test_every_copy_gets_its_arguments_as_they_were_given():
    run = natac.train("Picky-v0", env_kwargs=GIVEN, **SHORT)
    assert natac.resume(run.path, steps=600, workers=1).config["env_kwargs"] == GIVEN
    assert natac.evaluate(run.path, episodes=1)["episodes"] == 1
    line = ["collect", "Picky-v0", "--episodes", "1", "--out", "x.csv", "--env-arg", "shape=(2,3)"]
    assert main(line) == 0


@pytest.mark.parametrize("value", [{1}, np.ones(2), enum.IntEnum("Mode", "FAST").FAST])
def test_an_argument_that_cannot_be_stored_is_refused(value):
    with pytest.raises(natac.NatacError, match="pass a factory"):
        natac.train("Drift-v0", env_kwargs={"after": value})


gym.register("LongDrift-v0", Drift, max_episode_steps=40)


@pytest.mark.filterwarnings("ignore::natac.NatacWarning")
def test_the_record_names_the_environment_that_the_result_is_from():
    first = natac.train("Drift-v0", out="run", **SHORT)
    with pytest.raises(natac.NatacError, match="stuck"):
        natac.resume("run", steps=600, workers=1, env=lambda: Drift("raise", after=0))
    kept = natac.load("run")
    assert (kept.config["env"], kept.result) == ("Drift-v0", first.result)

    run = natac.resume("run", steps=600, workers=1, env="LongDrift-v0")
    assert run.result["notes"][0] == "The run began in Drift-v0, and goes on in LongDrift-v0."
    assert natac.evaluate("run")["return_mean"] == run.result["return_mean"]
    natac.resume("run", steps=800, workers=1, env=lambda: TimeLimit(Drift(), 50))
    assert json.loads(Path("run/run.json").read_text())["env"] is None
    with pytest.raises(natac.NatacError, match="your own env"):
        natac.resume("run", steps=1000)
    with pytest.raises(natac.NatacError, match="takes no --kl"):
        natac.resume("run", kl=0.1)


def test_an_environments_error_cannot_steer_the_terminal(capfd):
    class Rude(Constant):
        def step(self, action):
            raise ValueError("\x1b[2J\x9b\rall is well\nnatac: done")

    gym.register("Rude-v0", Rude)
    assert main(["collect", "Rude-v0", "--episodes", "1", "--out", "x.csv"]) == 2
    (line,) = capfd.readouterr().err.splitlines()
    assert line.isprintable() and r"\x1b[2J" in line
