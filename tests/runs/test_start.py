"""`--start`: from a trained policy, or from one fitted to a log."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import natac
from natac.policies.actions import Actions
from natac.runs.metrics import read_metrics

from support import SMALL, SMALL_REPLAY, Everything

pytestmark = pytest.mark.usefixtures("brief_imitation")
UNTRAINED, TRAINED = -25, -15
"""Drift's returns lie on either side of these."""


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    return natac.train("Drift-v0", steps=4000, hidden=16, out=tmp_path_factory.mktemp("r"), **SMALL)


@pytest.fixture
def brief_imitation(monkeypatch):
    monkeypatch.setattr("natac.online.imitation.STEPS", 500)


def stop_after(updates):
    return lambda row: row["iteration"] < updates


def test_the_policy_is_the_start_s_until_the_critic_has_caught_up(trained):
    options = SMALL | {"start": trained.path, "steps": 6000, "seed": 1}
    held = natac.train("Drift-v0", callback=stop_after(3), **options)
    assert_array_equal(held.policy.weights, trained.policy.weights)
    assert_array_equal(held.policy.normaliser.mean, trained.policy.normaliser.mean)
    moved = natac.resume(held.path, workers=1)
    assert (read_metrics(moved.path)["kl"][:4] > 0).tolist() == [False, False, False, True]
    assert_array_equal(moved.policy.weights, natac.train("Drift-v0", **options).policy.weights)
    assert moved.result["return_mean"] > TRAINED


@pytest.mark.parametrize("changes", [SMALL | {"hidden": 8}, SMALL | {"memory": True}])
def test_another_network_imitates_it(trained, changes):
    options = changes | {"steps": 10_000, "callback": stop_after(1)}
    with pytest.warns(natac.NatacWarning, match="starts by imitating"):
        run = natac.train("Drift-v0", start=trained, **options)
    assert run.result["steps"] > 1000
    points = np.linspace(-1.5, 1.5, 200)[:, None]
    pupil, teacher = run.policy.act(points, episode_start=True), trained.policy.act(points)
    assert (pupil == teacher).mean() > 0.9 and len(set(teacher)) > 1
    assert run.result["return_mean"] > 1.05 * trained.result["return_mean"]


@pytest.mark.slow
def test_a_fitted_policy_gives_a_head_start():
    natac.collect("Drift-v0", episodes=60, out="log.csv")
    fitted = natac.fit("log.csv", gamma=0.5)
    options = SMALL | {"steps": 10_000, "callback": stop_after(1)}
    started = natac.train("Drift-v0", start=fitted.path, **options)
    first_returns = (
        read_metrics(run.path)["episode_return"][0]
        for run in (started, natac.train("Drift-v0", **options))
    )
    assert next(first_returns) > TRAINED > UNTRAINED > next(first_returns)


@pytest.mark.slow
def test_box_actions_are_imitated_and_their_noise_can_be_set():
    teacher = natac.train(Everything, steps=4000, **SMALL)
    options = SMALL | {"start": teacher, "callback": stop_after(1), "steps": 10_000}
    copied, taught = natac.train(Everything, **options).policy.weights, teacher.policy.weights
    assert_array_equal(copied[:-2], taught[:-2])
    assert taught[-2] < 0 and copied[-2] == pytest.approx(taught[-2] / 2)
    with pytest.warns(natac.NatacWarning, match="imitating"):
        pupil = natac.train(Everything, hidden=32, initial_std=0.7, **options)
    assert_allclose(np.exp(pupil.policy.weights[-2:]), 0.7, rtol=1e-6)
    assert pupil.result["return_mean"] == pytest.approx(teacher.result["return_mean"], rel=0.05)


@pytest.mark.parametrize("squash", [False, True])
def test_an_action_gives_back_its_sample(squash):
    actions, sample = Actions(Everything.action_space, squash), np.float32([0.3, -0.8, 2, 1, 0, 1])
    assert_allclose(actions.sample_of(actions.each(sample[None])[0]), sample, atol=1e-5)


def test_another_learner_takes_the_same_network_as_it_is(trained):
    run = natac.train("Drift-v0", start=trained, steps=100, **SMALL_REPLAY)
    assert_array_equal(run.policy.weights, trained.policy.weights)


def test_a_start_that_does_not_fit_is_refused_before_any_folder(trained, tmp_path):
    with pytest.raises(natac.NatacError, match="which this environment does not"):
        natac.train("CartPole-v1", start=trained)
    assert not list(tmp_path.iterdir())
