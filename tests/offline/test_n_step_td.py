from itertools import product

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import sparse

import natac
from experiments.chains import logged_walk
from experiments.td_tools import TRIAD, TRIAD_FEATURES, TRIAD_TARGET, td_iterates
from natac import tabular
from natac.logs.columns import Columns
from natac.logs.read import open_log
from natac.offline.algorithms.nac_td import Critic
from natac.offline.n_step_td import DENSE, run_sparse_td, run_td, windows
from natac.offline.settings import NacTd

from support import trajectory


@pytest.mark.parametrize(
    ("layout", "run"), [(np.asarray, run_td), (sparse.csr_array, run_sparse_td)]
)
@pytest.mark.parametrize("n", [1, 2, 3])
def test_the_expected_update_is_the_projected_bellman_operator(n, layout, run):
    rng, mdp = np.random.default_rng(n), tabular.garnet(2, 2, 0.9, seed=n)
    logger, target = rng.dirichlet([3, 3], (2, 2))
    psi, start = rng.normal(size=(2, 3)), rng.normal(size=(2, 3))
    occupancy = tabular.stationary_distribution(mdp, logger)

    def expected_update(arrange):
        total = 0
        for path in product(product(range(2), repeat=2), repeat=n + 1):
            s, a = np.array(path).T.copy()
            chance = (
                occupancy[s[0]]
                * logger[s, a].prod()
                * mdp.transitions[s[:-1], a[:-1], s[1:]].prod()
            )
            ratios, never = arrange((target / logger)[s, a]), np.zeros(n + 1, bool)
            weights = start.copy()
            run(
                weights,
                layout(psi[s]),
                a,
                windows(mdp.rewards[s, a], ratios, never, ~never, 0.9, n),
                np.ones(1),
            )
            total += chance * (weights - start)
        return total

    q = image = psi @ start.T
    for _ in range(n):
        image = mdp.rewards + 0.9 * mdp.transitions @ (target * image).sum(axis=1)
    exact = (occupancy[:, None] * logger * (image - q)).T @ psi
    assert_allclose(expected_update(lambda ratios: ratios), exact, atol=1e-12, rtol=0)
    assert not np.allclose(expected_update(np.flip), exact, atol=1e-3)


@given(st.integers(1, 12), st.integers(1, 40), st.integers(0, 1000))
def test_sliding_windows_equal_the_plain_sums_across_ends_and_zero_ratios(n, count, seed):
    rng = np.random.default_rng(seed)
    rewards, ratios = rng.normal(size=count), rng.choice([0, 0.5, 2, 3], count)
    kind = rng.choice(["linked", "terminal", "cut"], count, p=[0.8, 0.1, 0.1])
    kind[-1] = "cut"
    spans = windows(rewards, ratios, kind == "terminal", kind == "linked", 0.9, n)
    for k in range(count):
        total, carry, i = 0, 1, k
        while i < k + n and kind[i] == "linked":
            total, carry, i = total + carry * rewards[i], carry * 0.9 * ratios[i + 1], i + 1
        if i < k + n and kind[i] == "terminal":
            total, carry = total + carry * rewards[i], 0
        assert (spans.returns[k], spans.carries[k], spans.ends[k]) == pytest.approx(
            (total, carry, i)
        )


def test_the_two_state_example_diverges_at_one_step_and_converges_at_four():
    def iterates(n):
        return td_iterates(TRIAD, TRIAD_TARGET, TRIAD_FEATURES, n, np.full(900_000, 2e-4), seed=0)

    assert abs(iterates(1)[-1, 0]) > 1e4
    assert iterates(4)[50:].mean() == pytest.approx(2, abs=0.25)


def triad_critic(**settings):
    actions = np.random.default_rng(0).integers(2, size=400_000)
    log = pl.DataFrame({"action": actions, "reward": actions - 0.8})
    with pytest.warns(natac.NatacWarning), open_log(log, Columns(continuing=True), 0) as opened:
        rows = opened.log.shards[0]
    critic = Critic(DENSE, NacTd(gamma=0.9, **settings), 1, len(rows), horizon=10)
    # The example shares one weight between the actions, so they all pose as action 0.
    weights = critic.evaluate((0.5 + actions / 2)[:, None], rows, 0 * actions, 2.0 * actions, 1)
    return critic, weights.item()


def test_auto_raises_n_when_the_mean_update_is_unstable():
    critic, weight = triad_critic(critic_step_size=2e-4)
    assert (critic.n, critic.step_size) == (2, 2e-4)  # The first n that is stable.
    assert weight == pytest.approx(2, abs=1)


def test_divergence_at_a_given_n_is_reported_with_its_cause():
    with pytest.raises(natac.NatacError, match="unstable: raise --n-step"):
        triad_critic(n_step=1, critic_step_size=2e-4)


def test_noise_lowers_the_step_size_or_is_reported_and_nothing_is_saved(tmp_path):
    mdp = tabular.garnet(4, 2, 0.8)
    log = trajectory(mdp, mdp.uniform_policy(), 10_000)
    options = {"algo": "nac-td", "continuing": True, "gamma": 0.8, "critic_step_size": 4}
    with pytest.raises(natac.NatacError, match="too noisy"):
        natac.fit(log, n_step=1, **options)
    assert not list(tmp_path.iterdir())
    last = natac.fit(log, **options).result["last_iteration"]
    assert last["n_step"] == 1
    assert last["critic_step_size"] < 2


def test_algorithm_2_closes_the_gap_from_a_skewed_log():
    mdp = tabular.garnet(8, 3, 0.8, state_rewards=True, seed=7)
    log = logged_walk(mdp, 1_000_000, 0, np.tile([0.5, 0.3, 0.2], (8, 1)))
    run = natac.fit(log, algo="nac-td", continuing=True, gamma=0.8)
    best, uniform = mdp.optimal_value(), mdp.value(mdp.uniform_policy())
    assert best - mdp.value(run.policy.probabilities(np.arange(8))) < 0.25 * (best - uniform)
    assert run.result["verdict"] == "better"
