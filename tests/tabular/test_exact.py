import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import natac
from natac import tabular
from natac.tabular import bounds

from support import trajectory

mdps = st.builds(
    tabular.garnet,
    states=st.integers(2, 6),
    actions=st.integers(2, 4),
    gamma=st.floats(0.3, 0.9),
    branching=st.just(6),
    seed=st.integers(0, 10**6),
)


def flip_flop(leave, gamma=0.9):
    return tabular.MDP([[[1 - leave, leave]], [[leave, 1 - leave]]], [0, 1], gamma, [1, 0])


def test_a_two_state_chain_has_its_closed_forms():
    mdp = flip_flop(0.01)
    policy, memory = mdp.uniform_policy(), 0.98
    value = (1 / (1 - 0.9) - 1 / (1 - 0.9 * memory)) / 2
    assert mdp.value(policy) == pytest.approx(value)
    assert_allclose(tabular.stationary_distribution(mdp, policy), [0.5, 0.5])
    assert tabular.discounted_distribution(mdp, policy)[1] == pytest.approx(0.1 * value)
    assert tabular.mixing_time(mdp, policy) == np.ceil(np.log(0.5) / np.log(memory))
    farthest = 1 - 0.1 * value
    expected = np.ceil(np.log(0.25 / farthest) / np.log(0.9 * memory))
    assert tabular.restart_mixing_time(mdp, policy) == expected


@pytest.mark.parametrize(("leave", "message"), [(1, "periodic"), (0, "several stationary")])
def test_a_chain_that_never_mixes_is_refused(leave, message):
    with pytest.raises(natac.NatacError, match=message):
        tabular.mixing_time(flip_flop(leave), np.ones((2, 1)))


def test_rows_that_do_not_sum_to_one_are_refused():
    with pytest.raises(natac.NatacError, match="sum to 1"):
        tabular.MDP([[[0.9]]], [1], 0.5)


def test_toy_text_optima():
    assert tabular.MDP.from_gymnasium("FrozenLake-v1").optimal_value() == pytest.approx(
        0.5420, abs=1e-4
    )
    thirteen_steps = -(1 - 0.9**13) / (1 - 0.9)
    assert tabular.MDP.from_gymnasium("CliffWalking-v1", 0.9).optimal_value() == pytest.approx(
        thirteen_steps
    )


def test_the_simulator_visits_states_as_often_as_the_solver_says():
    mdp = tabular.garnet(5, 2, 0.9)
    states = trajectory(mdp, mdp.uniform_policy(), 20_000)["state"].to_numpy()
    expected = tabular.stationary_distribution(mdp, mdp.uniform_policy())
    assert_allclose(np.bincount(states, minlength=5) / len(states), expected, atol=0.015)


@given(mdps)
def test_the_optimum_is_that_of_value_iteration(mdp):
    values = np.zeros(mdp.states)
    for _ in range(300):
        values = (mdp.rewards + mdp.gamma * mdp.transitions @ values).max(axis=1)
    assert_allclose(mdp.v(mdp.optimal_policy()), values)


@given(mdps)
def test_the_gradient_is_the_slope_and_the_natural_gradient_is_the_advantage(mdp):
    theta = np.random.default_rng(0).normal(size=mdp.rewards.size)

    def value(theta):
        return mdp.value(tabular.softmax_policy(mdp, theta))

    slopes = [(value(theta + h) - value(theta - h)) / 2e-6 for h in 1e-6 * np.eye(len(theta))]
    assert_allclose(tabular.policy_gradient(mdp, theta), slopes, atol=1e-7)
    q = mdp.q(tabular.softmax_policy(mdp, theta))
    centred = (q - q.mean(axis=1, keepdims=True)).ravel()
    assert_allclose(tabular.natural_gradient(mdp, theta), centred / (1 - mdp.gamma), atol=1e-7)


@given(mdps, st.integers(1, 4), st.floats(0.1, 5))
def test_algorithm_4_improves_stays_under_fact_e_1_and_equals_qnpg(mdp, n, step_size):
    policies, errors = tabular.npg(mdp, mdp.uniform_policy(), n, 30, step_size)
    gaps = mdp.optimal_value() - np.array(list(map(mdp.value, policies)))
    assert errors.max() < 1e-9
    assert (np.diff(gaps) <= 1e-12).all()
    assert gaps[-1] < gaps[0]
    assert all(gap <= bounds.fact_e_1(mdp, t, step_size) for t, gap in enumerate(gaps))
    assert_allclose(tabular.qnpg(mdp, 30, step_size)[0], policies, atol=1e-8)


def test_stepping_downhill_breaks_fact_e_1():
    mdp = tabular.garnet(4, 2, 0.5)
    worst = tabular.npg(mdp, mdp.uniform_policy(), 1, 100, -1)[0][-1]
    assert mdp.optimal_value() - mdp.value(worst) > bounds.fact_e_1(mdp, 100, 1)


@given(mdps)
def test_a_long_lookahead_gives_the_projection_of_q(mdp):
    features = np.random.default_rng(0).normal(size=(*mdp.rewards.shape, 2))
    logger, policy = mdp.uniform_policy(), mdp.optimal_policy()
    root = np.sqrt(tabular.stationary_distribution(mdp, logger)[:, None] * logger)
    best = np.linalg.lstsq(
        (root[..., None] * features).reshape(-1, 2), (root * mdp.q(policy)).ravel()
    )[0]
    assert_allclose(
        tabular.projected_fixed_point(mdp, policy, logger, 300, features), best, atol=1e-9
    )


def test_the_bounds_on_a_case_small_enough_to_work_out():
    # One state, two actions: κ = λ_min = ½, t_α = 1, ζ = 2, Q = (2, 1) and f(γζ) = f(1) = n + 1.
    mdp = tabular.MDP([[[1], [1]]], [[1, 0]], 0.5)
    setup, policy = bounds.Sampled(mdp, mdp.uniform_policy(), 2, 0.5), np.array([[1.0, 0]])
    c1 = (5**0.5 + 1) ** 2
    c2 = 114 * 9 * c1
    assert tabular.smallest_safe_n(mdp, setup.behaviour, 0.5) == 2
    assert bounds.largest_step_size(setup, policy) == pytest.approx(0.5 / (456 * 9 * 4))
    assert bounds.theorem_2_1(setup, policy, 0.01, 14) == pytest.approx(c1 * 0.9975**10 + c2 * 0.16)
    quick = c1 * (14 / 100) ** 2 + 8 * np.e * c2 * 64 * 4 / 100
    assert bounds.theorem_a_2(setup, policy, 8, 10, 1, 90) == pytest.approx(quick)
    slow = c1 * np.exp(-0.5 * (10 - 14**0.5)) + 4 * c2 * 4 / 0.25 / 10
    assert bounds.theorem_a_2(setup, policy, 1, 10, 0.5, 90) == pytest.approx(slow)
    terms = (0.8, 1.6, 16 * 9 * 0.9975**5, 44 * 4 * 9 * 3 * 0.4)
    assert bounds.theorem_2_2(setup, 10, 14, 0.01, 0.1) == pytest.approx(terms)
    assert bounds.theorem_d_1(mdp, 10, 0.1) == pytest.approx(2.4)
