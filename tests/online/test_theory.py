"""The NAC-DD paper's Algorithm 1 against exact answers."""

import gymnasium as gym
import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose

import natac
from experiments.theory_tools import TheoryOnMdp
from natac import tabular
from natac.online.algorithms.nac_dd_theory import natural_gradient_by_sgd
from natac.online.autocorrelation import decorrelation_lag
from natac.online.critics.projected_td import QNetwork, Transitions
from natac.online.samples import drop_and_flatten, phases

from support import SMALL, Everything


def test_the_network_and_one_update_follow_the_equations():
    network = QNetwork(3, (4, 4))
    state = network.init(np.random.default_rng(0))
    here, there = np.eye(3, dtype=np.float32)[:2]

    def q(weights, x):
        first, second = weights[:12].reshape(3, 4), weights[12:].reshape(4, 4)
        return state.signs @ (np.tanh(np.tanh(x @ first) / 2 @ second) / 2) / 2

    start = state.weights.astype(float)
    gradient = np.array([q(start + h, here) - q(start - h, here) for h in 1e-5 * np.eye(28)]) / 2e-5
    move = -0.7 * (q(start, here) - 1 - 0.9 * q(start, there)) * gradient
    step = Transitions(here[None], np.float32([1]), np.float32([0.9]), there[None])
    td = jax.jit(lambda radius: network.projected_td(state, step, 0.7, radius)[0].weights)
    assert set(state.signs) == {-1, 1}
    assert_allclose(td(10.0) - start, move, atol=1e-6)
    assert_allclose(td(0.01) - start, 0.01 * move / np.linalg.norm(move), atol=1e-6)


@pytest.mark.parametrize("seed", range(3))
def test_the_sampled_natural_gradient_approaches_the_exact_one(seed):
    mdp = tabular.garnet(4, 2, 0.7, branching=4, seed=seed)
    theta = np.random.default_rng(seed).normal(0, 0.3, (4, 2))
    policy = tabular.softmax_policy(mdp, theta)
    weights = theta.ravel().astype(np.float32)
    # Eq. 14 with the critic's (1 − γ)·Q estimates (1 − γ)² times Eq. 4's ω*.
    exact = (1 - mdp.gamma) ** 2 * tabular.natural_gradient(mdp, theta).reshape(4, 2)

    def error(samples):
        theory = TheoryOnMdp(mdp, gamma=0.7, batch_size=samples, drop=2, npg_step_size=80 / samples)
        batch = drop_and_flatten(phases(theory.sample(policy, np.random.default_rng(seed)))[1])
        taken = batch.inputs.observations.argmax(axis=1), batch.actions[:, 0].astype(int)
        q = np.float32((1 - mdp.gamma) * mdp.q(policy)[taken])
        omega = np.asarray(
            jax.jit(lambda *x: natural_gradient_by_sgd(theory.task, *x))(weights, batch, q)
        )
        return np.linalg.norm(omega.reshape(4, 2) - exact) / np.linalg.norm(exact)

    assert error(400_000) < min(0.3, error(2000) / 3)


def test_it_closes_much_of_the_gap_where_only_looking_ahead_helps():
    mdp = tabular.garnet(8, 3, 0.8, state_rewards=True, seed=7)
    options = {"algo": "nac-dd-theory", "steps": "80k", "workers": 1, "envs": 8, "drop": 1}

    def closed(gamma):
        run = natac.train(
            lambda: gym.wrappers.TimeLimit(mdp.env(), 200), eval_episodes=1, gamma=gamma, **options
        )
        gain = mdp.value(run.policy.probabilities(np.arange(8))) - mdp.value(mdp.uniform_policy())
        return gain / (mdp.optimal_value() - mdp.value(mdp.uniform_policy()))

    assert closed(0.8) > 0.55
    assert closed(0.0) < 0.4


@pytest.mark.slow
def test_it_runs_on_any_space():
    options = {"steps": 16_000, "batch_size": 1000, "step_size": 4, "envs": 8, "workers": 1}
    run = natac.train(Everything, algo="nac-dd-theory", drop=1, gamma=0.5, **options)
    assert run.result["return_mean"] > 2.9  # The best is 4.5, and random play gets 1.9.


@pytest.mark.parametrize("memory", [0.0, 0.7, 0.95])
def test_the_measured_lag_is_that_of_a_known_process(memory):
    noise = np.random.default_rng(0).normal(size=(5000, 16, 1))
    for time in range(1, len(noise)):
        noise[time] += memory * noise[time - 1]
    expected = np.ceil(np.log(0.25) / np.log(memory)) if memory else 1
    assert decorrelation_lag(np.dstack([noise, np.ones_like(noise)])) == pytest.approx(
        expected, rel=0.15
    )


def test_auto_drops_more_from_a_slower_chain_and_counts_what_it_measured():
    def run(stay):
        transitions = np.tile([[[stay, 1 - stay]], [[1 - stay, stay]]], (1, 2, 1))
        env = tabular.MDP(transitions, [0, 1], 0.9).env
        options = {"drop": "auto", "callback": lambda row: False, "eval_episodes": 1, **SMALL}
        return natac.train(
            lambda: gym.wrappers.TimeLimit(env(), 500), steps="200k", **options
        ).result

    assert run(0.5)["drop"] == 1
    slow = run(0.95)
    assert slow["drop"] == pytest.approx(np.log(0.25) / np.log(0.9), rel=0.35)
    assert slow["steps"] == 4000 + 200 * slow["drop"]
