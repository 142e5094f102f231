"""What a log shows with no flag. Each log has a twin that lacks the trait, and nothing is found."""

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy.signal import lfilter

import natac
from natac.logs.structure.carry_over import FADES, faded_sums

from support import offers, read_log

pytestmark = pytest.mark.filterwarnings("ignore::natac.NatacWarning")


def found(log, **columns):
    return read_log(log, **columns)[0].counts["found"]


def covers(interval, truth):
    return interval["low"] <= truth <= interval["high"]


def trial(rows=1500):
    rng = np.random.default_rng(0)
    log = pl.DataFrame(rng.normal(size=(rows, 3)), ["x", "y", "reward"])
    return log.with_columns(action=rng.integers(2, size=rows))


@pytest.mark.parametrize("state", [["x", "y"], []])
def test_copies_count_once(state):
    log = trial().select(*state, "action", "reward").with_columns(propensity=0.5)
    once, thrice = (natac.score(pl.concat([log] * n), always=1, one_step=True) for n in (1, 3))
    assert (once["found"], thrice["found"]) == ([], ["copies"])
    assert thrice["widening"]["sampling"] == pytest.approx(once["widening"]["sampling"], rel=0.1)
    assert "67% of the rows are copies" in thrice["notes"][-1]
    assert thrice["notes"][:-1] == once["notes"]


def test_copied_episodes_share_a_group():
    log = trial().with_columns(episode=np.arange(1500) // 3)
    twice = pl.concat([log, log.with_columns(pl.col("episode") + 500)])
    rows = read_log(twice)[1]
    assert len({*zip(rows.reward, rows.group, strict=True)}) == 1500


def test_rows_that_repeat_by_chance_or_by_rule_are_no_copies():
    rng = np.random.default_rng(0)
    state, action = rng.integers(400, size=3000), rng.integers(2, size=3000)
    log = pl.DataFrame({"state": state, "action": action})
    for reward in (rng.integers(2, size=3000), rng.normal(size=(400, 2))[state, action]):
        assert found(log.with_columns(reward=reward), one_step=True) == []


def test_a_drift_along_the_rows_is_no_gain():
    rng, late = np.random.default_rng(1), np.linspace(0, 1, 1500)
    log = trial().with_columns(
        pl.col("reward") + 2 * late, action=rng.random(1500) < 0.2 + 0.6 * late
    )
    ordered, shuffled = (
        natac.score(x, always=True, one_step=True) for x in (log, log[rng.permutation(1500)])
    )
    assert ordered["found"] == ordered["adjusted"] == ["row order"]
    assert covers(ordered["gain"], 0)
    assert (shuffled["found"], shuffled["verdict"]) == ([], "better")


@pytest.mark.parametrize("by", [["action"], ["reward"], ["action", "reward"]])
def test_an_order_that_follows_the_decision_is_not_used(by):
    assert found(trial().sort(by), one_step=True) == []


@pytest.mark.parametrize("spell", [lambda x: 1000 * x, lambda x: np.char.add("s", x.astype(str))])
def test_an_id_that_matters_widens_the_interval_whatever_its_name(spell):
    rng, store = np.random.default_rng(1), np.arange(1500) % 30
    log = trial().with_columns(place=spell(store), propensity=0.5)
    assert found(log, one_step=True) == []
    log = log.with_columns(reward=0.2 * log["reward"] + log["action"] * rng.normal(size=30)[store])
    noticed, named, fixed = (
        natac.score(log, always=1, one_step=True, **options)
        for options in ({}, {"unit": "place"}, {"categorical": "place"})
    )
    assert noticed["found"] == ["repeated id"]
    margins = [x["widening"]["sampling"] for x in (noticed, named, fixed)]
    assert margins[0] == pytest.approx(margins[1], rel=0.25)
    assert margins[0] > 3 * margins[2]


def test_an_id_of_very_uneven_sizes_leaves_a_clear_gain_clear():
    rng = np.random.default_rng(1)
    nights = np.where(
        rng.random(1500) < 0.85, rng.integers(4, size=1500), rng.integers(4, 30, 1500)
    )
    log = trial().with_columns(nights=nights, propensity=0.5)
    effect = 2 + 0.3 * rng.normal(size=30)[nights]
    log = log.with_columns(reward=0.05 * log["reward"] + log["action"] * effect)
    result = natac.score(log, always=1, one_step=True)
    assert (result["found"], result["verdict"]) == (["repeated id"], "better")


@pytest.mark.parametrize("options", [{}, {"unit": "who"}, {"unit": "who", "adjust": "who"}])
def test_a_units_own_level_does_not_pass_for_an_effect(options):
    rng, who = np.random.default_rng(1), np.arange(1500) % 150
    level, log = rng.normal(size=150)[who], trial()
    amount = rng.normal(5 + level + log["x"].to_numpy())
    log = log.with_columns(pl.col("reward") + 2 * level, who=who, action=amount)
    result = natac.score(log, always=5.8, amount=True, one_step=True, **options)
    assert "unit means" in result["found"]
    # Unadjusted, the level passes for a gain of 0.8.
    assert covers(result["gain"], 0) and abs(result["gain"]["value"]) < 0.25


def test_a_cluster_trial_gets_the_difference_of_its_clusters_means():
    rng, village = np.random.default_rng(1), np.arange(1500) % 60
    means = 1.0 * (village % 2) + rng.normal(0, 0.3, 60)[village]
    log = trial().with_columns(pl.col("reward") + means, village=village, action=village % 2)
    result = natac.score(log, always=1, one_step=True, unit="village")
    difference = log.filter(action=1)["reward"].mean() - log["reward"].mean()
    assert (result["found"], result["verdict"]) == ([], "better")
    assert result["gain"]["value"] == pytest.approx(difference, abs=0.07)


def test_faded_sums_start_again_with_each_episode():
    values = np.random.default_rng(0).normal(size=(2, 40))
    expected = np.column_stack([lfilter([0, 1], [1, -x], values).ravel() for x in FADES])
    assert_allclose(faded_sums(values.reshape(-1, 1), np.arange(80) % 40), expected, atol=0.01)


def coupons(owed, keen=0.0):
    """A coupon sells 0.5 now, and takes `owed` from later steps. Keen people get more, and buy."""
    rng = np.random.default_rng(0)
    trait = keen * rng.choice([-1, 1], (200, 1))
    action = 1 * (rng.random((200, 15)) < 0.5 + 0.3 * trait)
    means = trait + 0.5 * action - owed * lfilter([0, 0.2], [1, -0.8], action)
    columns = {"action": action, "reward": rng.normal(means, 0.5), "x": rng.normal(size=3000)}
    return pl.DataFrame({k: x.ravel() for k, x in columns.items()}).with_columns(
        episode=np.arange(3000) // 15
    )


def test_past_actions_that_still_cost_are_charged():
    result = natac.score(coupons(owed=2), always=1, gamma=1)
    assert result["found"] == result["adjusted"] == ["past actions"]
    assert covers(result["gain"], 0.5 * np.sum(0.5 - 2 * (1 - 0.8 ** np.arange(15))))
    assert result["verdict"] == "worse"
    assert found(coupons(owed=0)) == found(coupons(owed=0, keen=1)) == []


def test_a_lasting_trait_that_the_log_lacks_widens_the_interval():
    result = natac.score(coupons(owed=0, keen=1), always=1, gamma=1)
    assert covers(result["gain"], 15 * 0.25)
    assert result["gain"]["low"] + result["widening"]["imbalance"] > 15 * 0.25


def subscribers():
    """They join over two years, and leave with a chance of 10% a month."""
    rng = np.random.default_rng(0)
    lengths = rng.geometric(0.1, 600)
    episode, step = np.repeat(np.arange(600), lengths), np.concatenate([*map(np.arange, lengths)])
    month = np.datetime64("2024-01") + rng.integers(24, size=600)[episode] + step
    columns = {"episode": episode, "date": month.astype("datetime64[D]"), "reward": 1.0}
    return pl.DataFrame(columns | {"action": rng.integers(2, size=len(step))})


def test_episodes_that_end_with_the_export_are_cut_short():
    whole = subscribers()
    export = whole.filter(pl.col("date").dt.year() < 2026)
    result = natac.score(export, always=1, gamma=1)
    assert result["found"] == ["cut episodes"]
    assert covers(result["logged"], 10) and result["logged"]["low"] > len(export) / 600
    finished = whole.filter(pl.col("date").max().over("episode").dt.year() < 2026)
    assert found(whole) == found(finished) == found(export.with_columns(terminated=False)) == []


def test_dates_that_add_nothing_to_episodes_are_left_out():
    log = subscribers().with_columns(reward=offers(6500)["reward"][: len(subscribers())])
    dated, plain = (natac.score(x, always=1) for x in (log, log.drop("date")))
    assert (dated["gain"], dated["adjusted"]) == (plain["gain"], [])
    seasonal = log.with_columns(pl.col("reward") + pl.col("date").dt.year() % 2)
    assert read_log(seasonal)[0].counts["adjusted"] == ["date"]
