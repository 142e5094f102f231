"""The contract that every collector keeps. A new one goes in `COLLECTORS`."""

from contextlib import ExitStack, closing
from dataclasses import replace
from functools import partial

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.vector import AutoresetMode
from numpy.testing import assert_allclose, assert_array_equal, assert_equal

from natac.errors import NatacWarning
from natac.policies.neural.normaliser import Normaliser
from natac.simulators.batch import named
from natac.simulators.batched import Batched
from natac.simulators.copies import Copies
from natac.simulators.evaluation import Trial
from natac.simulators.recipe import Recipe
from natac.simulators.sampling import Sampling
from natac.simulators.simulator import Simulator

from batches import OlderPureDrift, PureDrift, batch_of
from support import Drift, neural_policy

ENVS, THREE = 3, Trial(range(3))
POLICY = replace(
    neural_policy(Drift, [1, 0, -1]),
    normaliser=Normaliser(np.ones(()), np.array([0.5]), np.array([4.0])),
)


def drift_in(mode):
    """In one mode, a reset overwrites a reused array before natac can see it."""
    if mode is not AutoresetMode.SAME_STEP:
        return "Drift-v0"
    return lambda: gym.wrappers.TransformObservation(gym.make("Drift-v0"), np.copy, None)


def collector_of(source):
    return Simulator(source, Recipe.of(source), ENVS, seed=0).collector(POLICY, ENVS, 1, None)


COLLECTORS = {
    "copies here": lambda: Copies(lambda: gym.make("Drift-v0"), POLICY, ENVS, 1, seed=0),
    "copies in processes": lambda: Copies(lambda: gym.make("Drift-v0"), POLICY, ENVS, 2, seed=0),
    **{
        f"batched, {mode.value}": partial(collector_of, partial(batch_of, drift_in(mode), mode))
        for mode in AutoresetMode
    },
    "compiled": partial(collector_of, PureDrift),
    "compiled, with one flag": partial(collector_of, OlderPureDrift),
}


@pytest.fixture(scope="module", params=COLLECTORS)
def pair(request):
    with ExitStack() as stack:
        yield [stack.enter_context(closing(COLLECTORS[request.param]())) for _ in range(2)]


@pytest.fixture
def collector(pair):
    pair[0].restore({})
    return pair[0]


def test_a_batch_holds_real_steps_from_separate_streams_in_raw_units(collector):
    batch, episodes, _ = collector.collect(POLICY, Sampling(50), 1)
    assert {array.shape[:2] for _, array in named(batch)} == {(50, ENVS)}
    assert len(np.unique(batch.inputs.observations)) == 50 * ENVS
    assert np.flatnonzero(batch.ended[:, 0]).tolist() == [22, 45]
    assert_array_equal(batch.truncated, batch.ended)
    assert_array_equal(batch.rewards, -abs(batch.next_inputs.observations[..., 0]))
    assert_allclose(
        batch.next_inputs.observations - batch.inputs.observations,
        0.3 * (batch.actions - 1),
        atol=0.4,
    )
    carried_on = (batch.inputs.observations[1:] == batch.next_inputs.observations[:-1])[..., 0]
    assert_array_equal(carried_on, ~batch.ended[:-1])
    totals = batch.rewards[:46].reshape(2, 23, ENVS).sum(axis=1).ravel()
    assert_allclose(
        sorted(x[:2] for x in episodes), [(total, 23) for total in sorted(totals)], rtol=1e-5
    )


def test_actions_follow_the_policy_that_is_passed(collector):
    sure = POLICY.with_arrays(POLICY.arrays() | {"weights": 1e6 * POLICY.weights})
    batch = collector.collect(sure, Sampling(30), 1).batch
    assert_array_equal(batch.actions, 2 * (batch.inputs.observations < 0.5))


def test_restarts_are_for_the_second_half_and_thinning_keeps_the_same_steps(collector):
    whole = collector.collect(POLICY, Sampling(20, restart_probability=1), 1).batch
    assert whole.restarted[:, 0].tolist() == [False] * 10 + [True] * 10
    collector.restore({})
    thinned = collector.collect(POLICY, Sampling(20, 1, send_every=4), 1).batch
    assert_equal(thinned, whole.thinned(4))


def test_staggered_copies_are_restarted_once_each(collector):
    restarts = [
        collector.collect(POLICY, Sampling(5, staggered=True), n).batch.restarted for n in (1, 2, 3)
    ]
    assert np.argwhere(restarts).tolist() == [[0, 4, 1], [1, 4, 2]]


def test_signals_come_beside_the_reward(collector):
    batch, episodes, _ = collector.collect(POLICY, Sampling(23, signals=("distance", "absent")), 1)
    assert_allclose(batch.signals["distance"], -batch.rewards)
    assert np.isnan(batch.signals["absent"]).all()
    assert_allclose([episode.tracked[0] for episode in episodes], -batch.rewards[-1])
    totals = [episode.tracked_totals for episode in episodes]
    assert_allclose(totals, [(-episode.total, 0) for episode in episodes], rtol=1e-5)


def test_another_carries_on_from_its_state_and_scoring_changes_nothing(collector, pair):
    for number in (1, 2):
        collector.collect(POLICY, Sampling(15), number)
    state = collector.state()
    scores = collector.score(POLICY, THREE)
    following = collector.collect(POLICY, Sampling(30), 3)
    if isinstance(collector, Batched):
        with pytest.warns(NatacWarning, match="will differ from an unbroken one"):
            pair[1].restore(state)
        collector.restore({})
        unscored = [
            collector.collect(POLICY, Sampling(x), n) for n, x in enumerate((15, 15, 30), 1)
        ]
        assert_equal(unscored[-1], following)
    else:
        pair[1].restore(state)
        assert_equal(pair[1].collect(POLICY, Sampling(30), 3), following)
    collector.stop()
    assert (
        collector.score(POLICY, THREE)
        == scores
        != collector.score(POLICY, THREE._replace(greedy=False))
    )
