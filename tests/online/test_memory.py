"""--memory: its derivatives through time, and every way to use the policy."""

from contextlib import closing
from functools import partial

import gymnasium as gym
import jax
import numpy as np
import onnxruntime
import polars as pl
import pytest
from gymnasium import spaces
from gymnasium.vector import AutoresetMode
from numpy.testing import assert_allclose, assert_array_equal

import natac
from natac.api.act import label_rows
from natac.errors import NatacWarning
from natac.neural.actor import Actor
from natac.neural.natural_gradient import fisher_product
from natac.online.samples import drop_and_flatten
from natac.online.settings import Nac
from natac.policies.neural.cores import LIMIT, PAIRS
from natac.simulators.recipe import Recipe
from natac.simulators.sampling import Sampling
from natac.simulators.simulator import Simulator
from natac.training.first_policy import first_policy

from batches import PureDrift, batch_of
from support import SMALL

LENGTH = 30
OPTIONS = SMALL | {"memory": True, "steps": 6000}


class Recall(gym.Env):
    """A cue is shown at the start, and asked for 2 to 5 steps later."""

    observation_space, action_space = spaces.Box(0, 1, (3,)), spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.cue, self.left = self.np_random.integers(2), self.np_random.integers(2, 6)
        return np.float32([self.cue, 1 - self.cue, 0]), {}

    def step(self, action):
        self.left -= 1
        reward = float(self.left < 0 and action == self.cue)
        return np.float32([0, 0, self.left == 0]), reward, bool(self.left < 0), False, {}


def second_batch(source):
    simulator = Simulator(source, Recipe.of(source), 2, seed=0)
    policy = first_policy(simulator, Nac(memory=True, hidden=(4,)), None, seed=0)
    with closing(simulator.collector(policy, 2, 1, None)) as collector:
        collector.restore({})
        return policy, [collector.collect(policy, Sampling(LENGTH), n).batch for n in (1, 2)][-1]


@pytest.mark.parametrize(
    "source", [Recall, partial(batch_of, Recall, AutoresetMode.NEXT_STEP), PureDrift]
)
def test_memory_stops_at_an_episode_s_end_and_the_learner_retraces_it(source):
    policy, batch = second_batch(source)
    ended, later = batch.ended[:-1], batch.inputs.memory[1:]
    assert not later[ended].any()
    assert later[~ended][:, -2 * PAIRS :].all()
    assert_array_equal(later[~ended], batch.next_inputs.memory[:-1][~ended])

    stored = drop_and_flatten(batch.inputs)
    wiped = stored._replace(memory=stored.memory.copy())
    carried = np.arange(stored.memory.shape[1]) != policy.network.core.features
    wiped.memory[np.ix_(np.arange(2 * LENGTH) % LENGTH > 0, carried)] = 0

    def log_p(inputs, sequence):
        actor = Actor.of(policy, sequence=sequence)
        return jax.jit(actor.__call__)(policy.weights, inputs).log_probabilities[0]

    assert_allclose(log_p(wiped, LENGTH), log_p(stored, 1), atol=1e-6)
    assert abs(log_p(wiped, 1) - log_p(stored, 1)).max() > 1e-3


def test_the_fisher_product_through_time_equals_its_explicit_form():
    policy, batch = second_batch(Recall)
    inputs, rng = jax.tree.map(lambda x: x[:8, 0], batch.inputs), np.random.default_rng(0)
    rows = policy.unscaled(inputs, batch.next_inputs.memory[:8, 0])
    weights = policy.weights + 0.2 * rng.standard_normal(len(policy.weights))

    def probabilities(weights):
        """Step by step, in complex numbers."""
        *_, matrix, rates, angles = np.split(weights, -np.cumsum([PAIRS, PAIRS, 12 * PAIRS])[::-1])
        factor = np.exp(-np.exp(rates) + 1j * angles)
        state, logits = rows[0, -2 * PAIRS :], []
        for seen, begun in zip(rows[:, :6], rows[:, 6], strict=True):
            state = begun * state
            logits.append(policy.network.head.forward(weights)(np.r_[seen, begun, state][None])[0])
            driven = [1, 1j] @ (seen @ matrix.reshape(6, -1)).reshape(2, -1)
            after = (
                factor * ([1, 1j] @ state.reshape(2, -1)) + (1 - abs(factor) ** 2) ** 0.5 * driven
            )
            state = np.concatenate([after.real, after.imag]).clip(-LIMIT, LIMIT)
        return np.exp(logits) / np.exp(logits).sum(axis=1, keepdims=True)

    nudges = 1e-5 * np.eye(len(weights))
    scores = [
        np.log(probabilities(weights + x) / probabilities(weights - x)).ravel() / 2e-5
        for x in nudges
    ]
    fisher = (scores * probabilities(weights).ravel()) @ np.transpose(scores) / len(rows)
    vector = rng.standard_normal(len(weights))

    def product(sequence):
        actor = Actor.of(policy, sequence=sequence)
        return jax.jit(lambda w, v: fisher_product(actor, w, inputs)(v))(weights, vector)

    assert_allclose(product(8), fisher @ vector, atol=1e-4)
    assert abs(product(1) - fisher @ vector).max() > 1e-2


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return natac.load(natac.train(Recall, out=tmp_path_factory.mktemp("run"), **OPTIONS).path)


def test_it_recalls_what_a_policy_without_memory_can_not(run):
    assert natac.evaluate(run, env=Recall, episodes=100)["return_mean"] == 1
    plain = natac.train(Recall, **OPTIONS | {"memory": False})
    assert natac.evaluate(plain, env=Recall, episodes=100)["return_mean"] < 0.7


def test_it_resumes_exactly_on_other_workers(run):
    part = natac.train(Recall, callback=lambda row: row["iteration"] < 27, **OPTIONS)
    whole = natac.resume(part.path, env=Recall, workers=2)
    assert_array_equal(whole.policy.weights, run.policy.weights)


def test_every_way_to_act_carries_the_same_memory(run):
    natac.collect(Recall, policy=run, greedy=False, episodes=6, out="log.csv")
    log = pl.read_csv("log.csv")
    rows, shares = np.float32(log.select("^obs_.$")), log.select("^p_.$").to_numpy()
    session, state = onnxruntime.InferenceSession(natac.export(run)), None
    for row, start, wanted in zip(rows, log["step"] == 0, shares, strict=True):
        assert_allclose(run.policy.probabilities(row, episode_start=start), wanted, atol=1e-6)
        memory = run.policy.initial_memory(1) if start else state
        exported = session.run(None, {"observation": row[None], "memory": memory})
        action, state = run.policy.predict(row, state, episode_start=np.array([start]))
        assert action == run.policy.act(row, episode_start=start) == exported[0] == wanted.argmax()
        assert_allclose(exported[1][0], wanted, atol=1e-5)
        assert_allclose(exported[2], state, atol=1e-5)

    mixed = log.with_row_index().sort("step")
    (labelled,) = label_rows(run, mixed.drop("^p_.$", "action"), probabilities=True)
    assert_allclose(labelled.sort("index").select("^p_.$"), shares, atol=1e-6)
    with pytest.raises(natac.NatacError, match="rising steps"):
        list(label_rows(run, log.reverse()))
    with pytest.raises(natac.NatacError, match="no policy with memory"):
        natac.evaluate(run, log=log)


def test_one_environment_s_start_leaves_the_others_their_memory(run):
    policy, asked = natac.load(run.path).policy, [[0, 0, 1]] * 2
    with pytest.warns(NatacWarning, match="episode_start=True"):
        policy.act([[1, 0, 0], [0, 1, 0]])
    policy.act([[0, 0, 0], [1, 0, 0]], episode_start=[False, True])
    policy.act([[0, 0, 0]] * 2)
    assert policy.act(asked).tolist() == [1, 1]
    with pytest.raises(natac.NatacError, match="not for 3 environments"):
        policy.act([[0, 0, 0]] * 3)
