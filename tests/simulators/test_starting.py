"""The ways to name a simulator: an id, module:name, an object, and wrappers around them."""

import sys
import threading
from pathlib import Path

import gymnasium as gym
import numpy as np
import onnxruntime
import pytest
from numpy.testing import assert_array_equal

import natac
from natac.errors import NatacWarning
from natac.simulators.objects import copier
from natac.simulators.recipe import Recipe

from batches import Countdown
from support import SMALL, SMALL_FLAGS, Drift, result_of

PLANT = """
import gymnasium as gym
from support import Drift

def make(days=23):
    return gym.wrappers.TimeLimit(Drift(), days)

def register_plants():
    gym.register("Plant-v0", make)

class Paid(gym.RewardWrapper):
    def reward(self, reward):
        return 1.0

class Doubled(gym.RewardWrapper):
    def reward(self, reward):
        return 2 * reward
"""


@pytest.fixture
def plant(monkeypatch):
    Path("plant.py").write_text(PLANT)
    monkeypatch.syspath_prepend(".")
    yield
    sys.modules.pop("plant", None)


def test_a_function_and_its_wrappers_are_stored_for_every_later_command(plant):
    flags = "--env-arg", "days=5", "--wrapper", "plant:Paid", "--wrapper", "plant:Doubled"
    made = result_of("train", "plant:make", *flags, "--steps", 200, *SMALL_FLAGS, "--out", "run")
    assert made["return_mean"] == natac.evaluate("run")["return_mean"] == 10
    assert natac.resume("run", steps=400, workers=1).result["return_mean"] == 10
    assert natac.evaluate("run", wrapper="plant:Paid")["return_mean"] == 5
    log = natac.collect("plant:make", policy="run", episodes=1, out="log.csv")
    assert log["return_mean"] == 10


@pytest.mark.parametrize(
    ("source", "wrapper", "message"),
    [
        ("plant:Plant-v0", None, r"needs plant.register_plants\(\) to register"),
        ("Plant-v0", None, "module:Id"),
        ("CartPol-v1", None, "Did you mean: `CartPole`"),
        ("Hopper-v1", None, "Hopper-v5"),
        ("plant.py:make", None, "without .py"),
        ("plant:register_plants", None, "returned a NoneType"),
        ("plant:Paid", None, "check its name and arguments"),
        ("plant:make", "Paid", "module:Class"),
        ("plant:make", lambda env: env, "stored by name"),
        (7, None, "int is no environment"),
    ],
)
def test_a_wrong_name_is_told_its_cure(plant, monkeypatch, source, wrapper, message):
    monkeypatch.setattr(gym, "register", lambda *_: None)
    with pytest.raises(natac.NatacError, match=message):
        natac.train(source, wrapper=wrapper)
    assert not Path("runs").exists()


def test_an_id_with_no_version_is_the_newest():
    assert Recipe.of("CartPole").open().spec.id == "CartPole-v1"


def test_an_object_is_copied_and_learns_as_its_id_does():
    by_id = natac.train("Drift-v0", steps=400, **SMALL)
    by_object = natac.train(gym.make("Drift-v0"), steps=400, **SMALL)
    assert_array_equal(by_object.policy.weights, by_id.policy.weights)


def test_a_copy_that_lost_a_change_is_not_used():
    hopper = gym.make("Hopper-v5")
    assert copier(hopper)
    hopper.unwrapped.model.opt.gravity[2] = -3
    assert copier(hopper) is None


def test_an_object_that_can_not_be_copied_is_stepped_alone_and_left_open():
    env = gym.wrappers.TimeLimit(Drift(), 23)
    env.lock, env.close = threading.Lock(), lambda: pytest.fail("It was closed.")
    with pytest.warns(NatacWarning, match="stepped alone"):
        run = natac.train(env, steps=200, batch_size=200)
    assert run.config["settings"]["envs"] == 1
    with pytest.raises(natac.NatacError, match="envs=1"):
        natac.train(env, envs=2)


def test_text_in_an_observation_is_left_out_with_a_note():
    with pytest.warns(NatacWarning, match=r"does not see observation\['note'\] \(a Text\)"):
        run = natac.load(natac.train(Countdown, steps=200, **SMALL).path)
    mask = np.ones((1, 5), bool)
    action = run.policy.act({"time": 2, "note": "any"}, mask=mask)
    inputs = {"observation_time": np.array([2]), "action_mask": mask}
    assert onnxruntime.InferenceSession(natac.export(run)).run(None, inputs)[0] == action
    assert natac.collect(Countdown, policy=run, episodes=3, out="log.csv")["rows"] >= 3
