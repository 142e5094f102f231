"""From a simulator with one Box action to a log, a policy, and back."""

import gymnasium as gym
import numpy as np
import onnxruntime
import polars as pl
import pytest

import natac

from support import neural_policy

pytestmark = pytest.mark.filterwarnings("ignore::natac.NatacWarning")


class Aiming(gym.Env):
    """Two steps, each best at twice the observation. At random an episode loses 16/3."""

    observation_space = gym.spaces.Box(-1, 1, (1,))

    def __init__(self, bound=2.0):
        self.action_space = gym.spaces.Box(-bound, bound, (1,))

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.steps = 0
        return self._observe(), {}

    def _observe(self):
        self.target = self.np_random.uniform(-1, 1, 1).astype(np.float32)
        return self.target

    def step(self, action):
        assert self.action_space.contains(action)
        self.steps += 1
        reward = -float((action - 2 * self.target)[0] ** 2)
        return self._observe(), reward, self.steps == 2, False, {}


def test_collect_fit_evaluate_and_export():
    collected = natac.collect(Aiming, episodes=600, out="log.parquet")
    assert collected["return_mean"] == pytest.approx(-16 / 3, abs=0.5)
    run = natac.load(natac.fit("log.parquet", amount=True, out="run").path)
    assert run.result["verdict"] == "better"
    played = natac.evaluate(run, env=Aiming, episodes=150)["return_mean"]
    assert played > -1.5

    natac.collect(Aiming, episodes=400, out="next.csv", policy=run, epsilon=0.5, seed=1)
    on_levels = np.isin(pl.read_csv("next.csv")["action"], run.policy.actions)
    assert on_levels.mean() == pytest.approx(0.5, abs=0.06)
    judged = natac.evaluate(run, log="next.csv")["policy"]
    assert judged["low"] - 0.1 < played < judged["high"] + 0.1

    natac.export(run)
    states = np.float32([[-0.7], [0.1], [0.6]])
    exported = onnxruntime.InferenceSession("policy.onnx").run(["action"], {"observation": states})
    assert exported[0].tolist() == run.policy.act(states, greedy=True)
    assert exported[0] == pytest.approx(2 * states[:, 0], abs=0.6)

    with pytest.raises(natac.NatacError, match="not this environment's"):
        natac.evaluate(run, env=lambda: Aiming(bound=1.0))


def test_a_random_amount_needs_bounds():
    with pytest.raises(natac.NatacError, match="needs bounds"):
        natac.collect(lambda: Aiming(np.inf), episodes=1, out="log.csv")


def test_a_trained_policy_is_judged_at_its_own_amounts():
    policy = neural_policy(Aiming(), hidden=(8,), gain=0.5)
    natac.collect(Aiming, episodes=800, out="log.csv")
    states = np.linspace(-1, 1, 101, dtype=np.float32)[:, None]
    truth = -2 * np.mean((policy.act(states) - 2 * states) ** 2)
    judged = natac.score("log.csv", policy=policy, gamma=1)["policy"]
    assert judged["low"] < truth < judged["high"] < judged["low"] + 1.5
