"""`train --log`, on a task where only the log has found the reward."""

from pathlib import Path

import gymnasium as gym
import numpy as np
import polars as pl
import pytest
from gymnasium import spaces
from numpy.testing import assert_allclose, assert_array_equal

import natac
from natac.online.buffer import Buffer
from natac.training.logged import logged_steps

from support import SMALL_REPLAY, Everything, neural_policy, saved


class Lock(gym.Env):
    """Only one setting of the dials pays: 1 in 4,096."""

    observation_space, action_space = spaces.Box(0, 1, (1,)), spaces.MultiDiscrete([8] * 4)
    KEY = (1, 7, 3, 5)

    def reset(self, *, seed=None, options=None):
        return np.ones(1, "f"), {}

    def step(self, action):
        return np.ones(1, "f"), float(tuple(action) == self.KEY), True, False, {}


def test_the_learner_finds_what_is_rare_in_the_log_and_resumes_without_it():
    dials = np.tile([Lock.KEY, *[(0, 0, 0, 0)] * 3], (50, 1))  # Cloning it would earn nothing.
    log = pl.DataFrame(dials, ["a", "b", "c", "d"]).with_columns(light=1, pay=pl.col("a"))
    log.write_csv("log.csv")
    options = SMALL_REPLAY | {"steps": 1500, "warm_up": 0, "updates_per_step": 0.5}
    options |= {"log": "log.csv", "action": "a,b,c,d", "reward": "pay", "one_step": True}
    whole = natac.train(Lock, **options)
    assert whole.result["return_mean"] == 1
    part = natac.train(Lock, callback=lambda row: row["steps"] < 700, **options)
    Path("log.csv").unlink()
    resumed = natac.resume(part.path, env=Lock, workers=1)
    assert_array_equal(resumed.policy.weights, whole.policy.weights)


def test_what_collect_writes_comes_back_as_the_same_steps():
    natac.collect(Everything, episodes=30, out="log.csv")
    policy, log = neural_policy(Everything), pl.read_csv("log.csv")
    steps = logged_steps("log.csv", {}, policy, (), (), 0)
    actions = policy.actions.stacked(steps.actions[:, 0])
    order = np.lexsort([steps.rewards[:, 0]]), np.lexsort([log["reward"].to_numpy()])
    assert_allclose(actions["dial"][order[0], 0, 0], log["action_dial_0"][order[1]], rtol=1e-5)
    assert_array_equal(actions["rest"][0][order[0]], log["action_rest_0"][order[1]])
    assert_array_equal(steps.inputs.observations[order[0], 0, 1], log["cue"][order[1]] == 6)


def test_a_window_of_the_log_stops_where_its_episode_does():
    text = "episode,state,action,reward,terminated\n1,0,1,1,0\n1,1,0,2,0\n1,2,,,0\n2,0,1,8,1\n"
    env = gym.make("FrozenLake-v1")
    steps = logged_steps(saved(text), {}, neural_policy(env), (), (), 0)
    windows = Buffer(steps, 3, 3).windows(np.arange(3), np.zeros(3, int), 3, 0.5)
    assert_allclose([windows.rewards, windows.discounts], [[2, 2, 8], [0.25, 0.5, 0]])
    assert windows.next_inputs.observations[0].argmax() == 2
    for change, cause in ((("1,8", "9,8"), "action 9"), (("1,1,0,2", "1,,0,2"), "empty cells")):
        with pytest.raises(natac.NatacError, match=cause):
            logged_steps(saved(text.replace(*change)), {}, neural_policy(env), (), (), 0)
    with pytest.raises(natac.NatacError, match="nac-replay"):
        natac.train("FrozenLake-v1", log="log.csv", algo="ppo")
