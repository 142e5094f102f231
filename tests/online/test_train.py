import equinox as eqx
import gymnasium as gym
import jax
import numpy as np
import psutil
import pytest
from numpy.testing import assert_array_equal

import natac
from natac.online.algorithms import RECORDS
from natac.online.settings import ALGORITHMS
from natac.runs.metrics import read_metrics

from support import SMALL, Constant, Drift


def test_it_learns_cartpole_and_the_loaded_policy_scores_the_same():
    run = natac.train("CartPole-v1", steps="40k", workers=2)
    assert run.result["return_mean"] > 400
    assert natac.evaluate(run.path)["return_mean"] == run.result["return_mean"]
    batch = np.random.default_rng(0).normal(0, 0.1, (5, 4))
    actions, state = natac.load(run.path).policy.predict(batch, state=None, episode_start=None)
    assert actions.tolist() == [run.policy.act(row) for row in batch]
    assert state is None


@pytest.mark.parametrize("algo", sorted(ALGORITHMS.keys() - {"nac-dd-theory", "nac-replay"}))
def test_every_algorithm_learns_to_centre_the_point(algo):
    steps = {"pg": 16_000, "nac-dd": 36_000}.get(algo, 8000)
    run = natac.train("Drift-v0", algo=algo, steps=steps, **SMALL)
    assert read_metrics(run.path)["episode_return"][:2].mean() < -25
    assert run.result["return_mean"] > -13


def test_the_seed_decides_the_policy_and_the_workers_do_not():
    before = psutil.Process().children()
    one, three, other = (
        natac.train("Drift-v0", steps=1000, seed=seed, **SMALL | {"workers": workers})
        for seed, workers in ((0, 1), (0, 3), (1, 1))
    )
    assert_array_equal(one.policy.weights, three.policy.weights)
    assert one.result["return_mean"] == three.result["return_mean"]
    assert not np.array_equal(one.policy.weights, other.policy.weights)
    assert psutil.Process().children() == before


def test_every_algorithm_has_its_record():
    assert RECORDS.keys() == set(ALGORITHMS.values())


def test_a_diverging_learner_stops_the_run():
    with pytest.raises(natac.NatacError, match="diverged at update 1"):
        natac.train(lambda: gym.wrappers.TransformReward(Drift(), lambda _: 3e38), **SMALL)


def test_scoring_along_the_way_changes_nothing():
    plain, scored = (natac.train("Drift-v0", steps=800, eval_every=n, **SMALL) for n in (0, 2))
    assert_array_equal(scored.policy.weights, plain.policy.weights)
    scores = read_metrics(scored.path)["greedy_return"]
    assert np.isnan(scores).tolist() == [True, False, True, False]
    assert scores[-1] == pytest.approx(natac.evaluate(plain, episodes=3)["return_mean"])


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("raise", "ValueError: the valve is stuck"),
        ("die", "exit status 7"),
        ("reward", "reward holds NaN or infinity at step 6 of an episode"),
        ("observation", "observation holds NaN or infinity at step 6 of an episode"),
    ],
)
def test_a_faulty_environment_ends_the_run_and_the_last_good_policy_stays(fault, message):
    before = psutil.Process().children()
    with pytest.raises(natac.NatacError, match=message):
        natac.train("Drift-v0", env_kwargs={"fault": fault}, out="run", **SMALL | {"workers": 2})
    assert psutil.Process().children() == before
    good = natac.train("Drift-v0", callback=lambda row: row["iteration"] < 2, **SMALL)
    assert_array_equal(natac.load("run").policy.weights, good.policy.weights)


def test_an_endless_episode_is_capped_and_the_user_is_told():
    run = natac.train(lambda: Constant("truncated"), steps=200, **SMALL)
    with pytest.warns(natac.NatacWarning, match="1 of 1 episodes were cut at the cap of 10,000"):
        assert natac.evaluate(run, env=Constant, episodes=1)["return_mean"] == 10_000


def test_dropped_steps_are_counted():
    run = natac.train("Drift-v0", steps=1200, drop=3, **SMALL)
    assert read_metrics(run.path)["steps"].tolist() == [600, 1200]


class Blob(gym.Env):
    """Say in which half of a picture the bright spot is."""

    observation_space = gym.spaces.Box(0, 255, (1, 6, 6), np.uint8)
    action_space = gym.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        picture = self.np_random.integers(0, 50, (1, 6, 6), np.uint8)
        row, self.column = self.np_random.integers(6, size=2)
        picture[0, row, self.column] = 255
        return picture, {}

    def step(self, action):
        return np.zeros((1, 6, 6), np.uint8), float(action == self.column // 3), True, False, {}


class ConvNet(eqx.Module):
    convolution: eqx.nn.Conv2d
    head: eqx.nn.Linear

    def __init__(self, shape, outputs, key):
        first, second = jax.random.split(key)
        self.convolution = eqx.nn.Conv2d(shape[0], 3, 3, stride=3, key=first)
        self.head = eqx.nn.Linear(12, outputs, key=second)

    def __call__(self, picture):
        return self.head(jax.nn.tanh(self.convolution(picture)).ravel())


def test_a_convolutional_network_learns_and_is_asked_for_again():
    run = natac.train(Blob, network=ConvNet, critic=ConvNet, steps=6000, **SMALL | {"workers": 2})
    assert run.result["return_mean"] >= 0.95
    loaded = natac.load(run.path, network=ConvNet)
    assert natac.evaluate(loaded, env=Blob)["return_mean"] == run.result["return_mean"]
    with pytest.raises(natac.NatacError, match="network="):
        natac.load(run.path)
    with pytest.raises(natac.NatacError, match="critic="):
        natac.resume(run.path, steps=7000, env=Blob, network=ConvNet)
    with pytest.raises(natac.NatacError, match="network="):
        natac.export(run.path)


def test_a_network_of_the_wrong_size_is_refused():
    with pytest.raises(natac.NatacError, match="must return 3"):
        natac.train(Drift, network=lambda shape, outputs, key: eqx.nn.Linear(1, 2, key=key))
