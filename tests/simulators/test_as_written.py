"""Simulators with the wrappers, bounds and faults that people really write."""

import random
import subprocess
import sys
import time
from functools import partial

import gymnasium as gym
import jax
import jax.numpy as jnp
import numpy as np
import onnxruntime
import pytest
from gymnasium import spaces, wrappers

import natac
from natac.simulators import watched

from batches import PureDrift
from support import ENVIRONMENT, SMALL, Drift

QUICK = {"steps": 200, "eval_episodes": 2, **SMALL}
NORMALISED = [
    lambda: wrappers.NormalizeObservation(Drift()),
    lambda: wrappers.ClipReward(wrappers.NormalizeReward(Drift()), -1, 1),
    lambda: wrappers.vector.NormalizeObservation(gym.make_vec("Drift-v0", 4)),
    lambda: gym.make_vec("Drift-v0", 4, wrappers=[wrappers.NormalizeReward]),
]


@pytest.mark.parametrize("make", NORMALISED)
def test_a_wrapper_with_running_statistics_is_refused(make):
    with pytest.raises(natac.NatacError, match=r"Normalize\w+ keeps running statistics"):
        natac.train(make, **QUICK)


@pytest.mark.filterwarnings("ignore::natac.NatacWarning")
@pytest.mark.parametrize("unseeded", [None, "reset", "step"])
def test_draws_that_the_seed_does_not_decide_get_a_note(unseeded):
    class Careless(gym.Wrapper):
        def reset(self, *, seed=None, options=None):
            return super().reset(seed=None if unseeded == "reset" else seed)

        def step(self, action):
            return super().step(random.choice([action, 0]) if unseeded == "step" else action)

    notes = natac.train(lambda: Careless(gym.make("Drift-v0")), **QUICK).result["notes"]
    assert any("does not repeat from a seed" in note for note in notes) == bool(unseeded)


class Faint(gym.Env):
    """A spot on the left or the right, far dimmer than the bounds allow."""

    observation_space = spaces.Box(0, 255, (16, 16), np.float32)
    action_space = spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.side, self.frame = self.np_random.integers(2), np.zeros((16, 16), np.float32)
        self.frame[4:9, 8 * self.side :][:, :5] = 0.002
        return self.frame, {}

    def step(self, action):
        return self.frame, float(action == self.side), True, False, {}


def test_a_faint_picture_of_floats_is_learned():
    assert natac.train(Faint, steps=1600, **SMALL).result["return_mean"] == 1


class Aim(gym.Env):
    observation_space = spaces.Box(-1, 1, (1,))

    def __init__(self, bound):
        self.action_space = spaces.Box(-bound, bound, (1,))

    def reset(self, *, seed=None, options=None):
        return np.zeros(1, np.float32), {}

    def step(self, action):
        return np.zeros(1, np.float32), -abs(action[0] - 0.5), True, False, {}


@pytest.mark.filterwarnings("ignore::natac.NatacWarning")
@pytest.mark.parametrize("bound", [1, 100])
def test_bounds_far_wider_than_the_actions_are_named(bound):
    notes = natac.train(partial(Aim, bound), **QUICK).result["notes"]
    assert any("bounds, -100 to 100" in note for note in notes) == (bound == 100)


class DeadEnd(PureDrift):
    """Its mask closes everything from the third step on."""

    def observation_space(self, params):
        return spaces.Dict(point=Drift.observation_space, action_mask=spaces.MultiBinary(3))

    def reset(self, key, params):
        point, state = PureDrift().reset(key, params)
        return {"point": point, "action_mask": jnp.ones(3, bool)}, state

    def step(self, key, state, action, params):
        point, state, reward, done, _ = self.step_env(key, state, action, params)
        seen = {"point": point, "action_mask": jnp.full(3, state.time < 3)}
        return seen, state, reward, False, done, {"cost": 0.5, "both": jnp.zeros(2)}


def test_a_jax_simulator_s_dead_end_is_scored_and_a_cost_gets_its_total():
    result = natac.train(DeadEnd, track="cost", **QUICK).result
    assert result["outcomes"] == {"cost": {"total": 11.5, "last": 0.5}}
    with pytest.raises(natac.NatacError, match=r"info\['both'\] has shape \(2,\)"):
        natac.train(DeadEnd, track="both", callback=pytest.fail, **QUICK)
    assert not jax.config.values["jax_compilation_cache_dir"]


def test_a_batch_gets_a_seed_of_31_bits_and_its_cost_a_total():
    class Costly(gym.Wrapper):
        def reset(self, *, seed=None, options=None):
            assert (seed or 0) < 2**31
            return super().reset(seed=seed)

        def step(self, action):
            return *super().step(action)[:4], {"cost": 2}

    make = partial(gym.make_vec, "Drift-v0", wrappers=[Costly])
    result = natac.train(make, track="cost", **QUICK | {"eval_episodes": 9}).result
    assert result["outcomes"] == {"cost": {"total": 46, "last": 2}}


@pytest.mark.parametrize("options", [SMALL, {}])
def test_a_simulator_that_hangs_ends_a_timed_run(options, monkeypatch):
    class Hanging(Drift):
        def step(self, action):
            time.sleep(600 * (self.steps > 9))
            return super().step(action)

    monkeypatch.setattr(watched, "GRACE_SECONDS", 0.5)
    with pytest.raises(natac.NatacError, match="see if it hangs"):
        natac.train(Hanging, time=0.5, **options)


IN_FLOAT64 = """
import natac, batches, support
natac.train("Drift-v0", steps=200, eval_episodes=1, **support.SMALL_REPLAY)
natac.train(batches.PureDrift, steps=400, eval_episodes=1, **support.SMALL)
"""


def test_jax_may_be_set_to_float64():
    line, wide = [sys.executable, "-c", IN_FLOAT64], ENVIRONMENT | {"JAX_ENABLE_X64": "1"}
    done = subprocess.run(line, env=wide, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


class Alternate(gym.Env):
    """It pays for a change, and shows nothing: only a policy that samples does well."""

    observation_space = spaces.Discrete(1)
    action_space = spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        self.last, self.steps = 0, 0
        return 0, {}

    def step(self, action):
        reward, self.last, self.steps = float(action != self.last), action, self.steps + 1
        return 0, reward, self.steps == 20, False, {}


@pytest.mark.filterwarnings("ignore::natac.NatacWarning")
def test_a_run_that_scores_better_by_sampling_samples_wherever_it_is_used():
    run = natac.load(natac.train(Alternate, steps=400, **SMALL).path)
    assert not run.result["greedy"] and run.result["return_mean"] > 8
    assert natac.evaluate(run, env=Alternate)["return_mean"] == run.result["return_mean"]
    assert natac.evaluate(run, env=Alternate, greedy=True)["return_mean"] <= 1
    zeros = np.zeros(1000, np.int64)
    served = onnxruntime.InferenceSession(run.policy.to_onnx()).run(None, {"observation": zeros})
    assert 0.3 < served[0].mean() < 0.7 and 0.3 < run.policy.act(zeros).mean() < 0.7
