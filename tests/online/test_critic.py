from types import SimpleNamespace

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose

import natac
from natac.online.critics.advantage import generalised_advantages
from natac.online.critics.value import LayerNormalised
from natac.online.learner import task_of
from natac.online.samples import drop_and_flatten, minibatches
from natac.online.settings import Nac
from natac.policies.neural.network import Inputs
from natac.runs.files import read_arrays

from support import SMALL, Constant, Drift, batch_with, neural_policy


@pytest.mark.parametrize(
    ("ending", "length", "value"), [("truncated", 5, 10), ("terminated", 1, 1)]
)
def test_the_critic_learns_a_known_value(ending, length, value):
    options = {"gamma": 0.9, "scale_rewards": False, "critic_step_size": 0.01, **SMALL}
    run = natac.train(lambda: Constant(ending, length), steps=10_000, **options)
    weights = read_arrays(run.path / "checkpoint.safetensors")[0]["learner.critic.weights"]
    learned = LayerNormalised((1, 64, 64, 1)).forward(weights)(np.ones((1, 1))).item()
    assert learned == pytest.approx(value, abs=0.1)


@pytest.mark.parametrize(
    ("gamma", "expected"), [(0.998, [0.99, 0.99, 0.994, 0.998, 0.998]), (0.9, [0.9] * 5)]
)
def test_a_high_gamma_is_reached_gradually_and_a_low_one_holds_throughout(gamma, expected):
    policy = neural_policy(Drift)
    task = task_of(Nac(gamma=gamma, critic_hidden=()), policy, None)
    critic = task.critic.init(np.random.default_rng(0))._replace(
        weights=np.array([0.0, 1.0])
    )  # V = 1
    state, nothing = SimpleNamespace(actor=policy.weights, critic=critic), np.zeros((1, 1, 1))
    inputs, never = Inputs(nothing, nothing[..., :0], nothing), np.zeros((1, 1), bool)
    step = batch_with(inputs=inputs, next_inputs=inputs, rewards=nothing[0], terminated=never)
    targets = [
        task.critic.assess(task.actor, state, step, x).targets.item()
        for x in (0, 0.1, 0.35, 0.6, 1)
    ]
    assert_allclose(targets, expected, rtol=1e-6)


def test_lambda_one_is_monte_carlo_and_stops_at_both_kinds_of_end():
    def column(*values):
        return np.array(values)[:, None]

    batch = batch_with(
        rewards=column(1.0, 2, 4, 8, 16),
        terminated=column(False, True, False, False, False),
        truncated=column(False, False, False, True, False),
    )
    values, next_values = column(3.0, 5, 7, 9, 11), column(5.0, 99, 9, 20, 40)
    returns = generalised_advantages(batch, values, next_values, 0.5, 1.0) + values
    assert_allclose(returns, column(1 + 2 / 2, 2, 4 + 8 / 2 + 20 / 4, 8 + 20 / 2, 16 + 40 / 2))


def test_data_drop_keeps_one_of_every_m_steps_of_each_environment():
    steps = np.arange(6)[:, None] + np.array([0, 100])
    assert drop_and_flatten(steps, 3).tolist() == [0, 3, 100, 103]


def test_an_epoch_of_minibatches_holds_every_sample_once():
    epochs = np.sort(minibatches(jax.random.key(0), 12, 4, 2).reshape(2, 12))
    assert (epochs == np.arange(12)).all()
