"""The learner with boosted trees, on logs whose best policy is known."""

from dataclasses import replace

import lightgbm
import numpy as np
import onnxruntime
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit

import natac
from natac.logs.columns import Columns
from natac.logs.read import open_log
from natac.models import boosting
from natac.offline import fit as offline
from natac.offline.learners import learner_for
from natac.offline.settings import Nac
from natac.policies.tables.fitted import FittedPolicy

pytestmark = pytest.mark.filterwarnings("ignore::natac.NatacWarning")


def learned(frame, sample_rows=10**6, **roles):
    """The policy from the whole log, without the folds' and the verdict."""
    rng = np.random.default_rng(0)
    with open_log(frame, Columns(**roles or {"one_step": True}), 0) as opened:
        log = opened.log
        model, _ = learner_for(log, log.sample(sample_rows, rng), Nac(), None, rng)(log.folds)
    return FittedPolicy(model, opened.schema)


def treated(effect, rows=4000, columns=20, seed=0):
    """Those with a high first column do better anyway, and are treated more."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(rows, columns))
    action = 1 * (rng.random(rows) < expit(x[:, 0]))
    reward = rng.normal(2 * (x[:, 0] > 0) + action * effect(x))
    return pl.DataFrame(x).with_columns(action=action, reward=reward)


def share_of_best(policy, effect, columns=20):
    x = np.random.default_rng(99).normal(size=(5000, columns))
    return (policy.probabilities(x)[:, 1] - 0.5) @ effect(x) / (abs(effect(x)).sum() / 2)


@pytest.mark.parametrize(
    ("effect", "least"),
    [
        (lambda x: np.where(abs(x[:, 3]) < 0.7, 0.6, -0.6), 0.85),
        (lambda x: 0.6 * np.sign(x[:, 3] * x[:, 7]), 0.85),
        (lambda x: x[:, 1:].sum(axis=1) / 8, 0.88),
    ],
    ids=["a band", "two columns that agree", "many small effects"],
)
def test_it_finds_the_few_columns_that_matter_and_the_many(effect, least):
    assert share_of_best(learned(treated(effect)), effect) > least


def test_rows_beyond_the_sample_still_teach():
    def effect(x):
        return x[:, 1:].sum(axis=1) / 16

    log = treated(effect, rows=20_000)
    assert share_of_best(learned(log, sample_rows=2000), effect) > 0.8
    assert share_of_best(learned(log.head(2000)), effect) < 0.75


def test_gains_are_in_the_rewards_units():
    def effect(x):
        return np.where(x[:, 1] > 0, 1.0, -0.5)

    log = treated(effect, columns=3).with_columns(pl.col("reward") * 1000 + 1e6)
    x = np.random.default_rng(1).normal(size=(2000, 3))
    found = np.diff(learned(log).gains(x))[:, 0]
    assert found[x[:, 1] > 0.2].mean() == pytest.approx(1000, abs=150)
    assert found[x[:, 1] < -0.2].mean() == pytest.approx(-500, abs=150)


def test_a_cause_that_the_policy_may_not_use_does_not_mislead_it():
    log, x = treated(lambda x: -0.3, columns=3), np.random.default_rng(1).normal(size=(500, 2))
    adjusted = learned(log, one_step=True, adjust="column_0")
    assert adjusted.state_columns == ["column_1", "column_2"]
    assert adjusted.probabilities(x)[:, 1].mean() < 0.1
    assert learned(log.drop("column_0")).probabilities(x)[:, 1].mean() > 0.9


def test_a_folds_policy_never_sees_that_folds_rewards():
    with open_log(treated(lambda x: x[:, 1], 900, 3), Columns(one_step=True), 0) as opened:
        rows = opened.log.shards[0]
        spoiled = replace(rows, reward=np.where(rows.fold == 1, -rows.reward, rows.reward))
        logs = opened.log, replace(opened.log, shards=[spoiled])
        fits = [offline.fit(log, Nac(), 0).by_fold for log in logs]
    same = [
        np.array_equal(*(model(rows.states, rows.allowed) for model in pair))
        for pair in zip(*fits, strict=True)
    ]
    assert same == [False, True, False]


def test_it_pays_now_for_a_reward_two_steps_on():
    """Investing costs 0.3, and where `fit` is positive it pays 1 a little later."""
    rng, episodes, steps = np.random.default_rng(0), 800, []
    seeded = grown = np.zeros(episodes)
    for step in range(5):
        fit, action = rng.normal(size=episodes), rng.integers(2, size=episodes)
        state = {"fit": fit, "seeded": seeded, "grown": grown, "day": step}
        outcome = {"action": action, "reward": rng.normal(grown - 0.3 * action, 0.3)}
        steps.append(pl.DataFrame(state | outcome | {"episode": np.arange(episodes)}))
        seeded, grown = 1.0 * action * (fit > 0), seeded
    policy = learned(pl.concat(steps), episode="episode", quantity="day,seeded,grown")

    def invests(fit, day):
        return policy.probabilities({"fit": fit, "seeded": 0, "grown": 0, "day": day})[1]

    assert min(invests(1.0, 0), invests(0.5, 2)) > 0.9
    assert max(invests(-1.0, 0), invests(1.0, 3), invests(1.0, 4)) < 0.1


@pytest.mark.parametrize(("smooth", "kind"), [(True, "boosted"), (False, "one-hot")])
def test_held_out_rows_choose_between_counts_and_trees(smooth, kind):
    rng = np.random.default_rng(0)
    place, action = rng.integers(6, size=(3, 5000)), rng.integers(2, size=5000)
    # No one or two of the three columns say anything about the second effect.
    effect = np.sign(place[0] - 2.5) / 2 if smooth else 4 * (place.sum(axis=0) % 6 < 3) - 2
    log = pl.DataFrame(place.T, ["floor", "aisle", "shelf"])
    log = log.with_columns(action=action, reward=rng.normal((action - 0.5) * effect))
    policy = learned(log, one_step=True, categorical="floor,aisle,shelf")
    assert policy.model.features.kind == kind


def test_a_table_whose_rows_repeat_still_serves_new_rows():
    def effect(x):
        return np.sign(x[:, 1])

    rng = np.random.default_rng(0)
    x, action = np.tile(rng.normal(size=(150, 4)), (20, 1)), rng.integers(2, size=3000)
    log = pl.DataFrame(x).with_columns(action=action, reward=rng.normal(action * effect(x)))
    assert share_of_best(learned(log), effect, columns=4) > 0.85


def test_an_amount_stays_within_what_such_a_state_was_given_also_in_onnx():
    """More is always better, but the light never had over 20, although the heavy had 60."""
    rng = np.random.default_rng(0)
    weight = rng.uniform(0, 1, 3000)
    dose = 10 + 40 * (weight > 0.5) + rng.uniform(-10, 10, 3000)
    log = pl.DataFrame({"weight": weight, "action": dose, "reward": rng.normal(dose, 3)})
    run, asked = natac.fit(log, one_step=True, amount=True), np.float32([[0.1], [0.4], [0.8]])
    assert_allclose(run.policy.act(asked), [18, 18, 58], atol=3.5)
    found = onnxruntime.InferenceSession(natac.export(run)).run(None, {"observation": asked})
    assert_allclose(found[1], natac.load(run.path).policy.probabilities(asked), atol=1e-4)


def test_the_arrays_answer_as_lightgbm_does(monkeypatch):
    rng, models, as_text = np.random.default_rng(0), [], lightgbm.Booster.model_to_string
    monkeypatch.setattr(
        lightgbm.Booster,
        "model_to_string",
        lambda *a, **k: models.append(as_text(*a, **k)) or models[0],
    )
    x = np.c_[rng.normal(size=(3000, 4)), rng.integers(2, size=3000)]
    target = np.sin(3 * x[:, 1]) * x[:, 4] + (x[:, 2] > 1)
    target /= np.sqrt(np.mean(target**2))
    binned, held_out = boosting.Binned.of(x, np.arange(1, 5)), np.arange(3000) < 500
    forest = boosting.boost(binned, target, np.ones(3000), held_out, boosting.CAREFUL, output=1)
    assert len(forest) > 20
    new = np.vstack([x, 5 * rng.normal(size=(500, 5))])
    expected = lightgbm.Booster(model_str=models[0]).predict(new[:, 1:] + boosting.SHIFT)
    assert_allclose(forest(new, 3), np.c_[0 * expected, expected, 0 * expected], atol=1e-9)


def test_one_row_is_read_as_it_is_in_a_table():
    log = treated(lambda x: x[:, 1], 600, 3).with_columns(plan=np.resize(["a", "B c"], 600))
    policy, row = learned(log), {"column_0": 1, "column_1": 0.01, "column_2": -2.0, "plan": "a"}
    changes = [{"plan": " b  C"}, {"plan": "new"}, {"column_1": None}, {"column_1": "0.5"}]
    for change in [{}, *changes, {"Allowed 1": 0}, {"note": "x"}, {"column_0": True}]:
        assert_array_equal(
            policy.probabilities(row | change), policy.probabilities([row | change])[0]
        )
    with pytest.raises(natac.NatacError, match="column_2"):
        policy.act(row | {"column_2": 1e31})


@pytest.mark.filterwarnings("error::natac.NatacWarning")
def test_the_far_tail_of_a_skewed_column_is_not_taken_for_missing():
    log = treated(lambda x: np.sign(x[:, 1] - 1), columns=2)
    log = log.with_columns((2 * pl.col("column_1")).exp())
    assert learned(log).act(log.top_k(5, by="column_1")) == [1] * 5
