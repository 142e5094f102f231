"""Logs whose truth is known, and in which a plain comparison of rewards is wrong."""

from dataclasses import replace

import gymnasium as gym
import numpy as np
import polars as pl
import pytest
from scipy.special import expit

import natac
from benchmarks.fit.known_logs import Table
from benchmarks.verdict import confounded_logs as families
from natac.judge import labels

pytestmark = pytest.mark.filterwarnings("ignore::natac.NatacWarning")


def covers(interval, truth):
    return interval["low"] <= truth <= interval["high"]


def scored(family, log=None, **options):
    log = family.log(0) if log is None else log
    return natac.score(log, policy=lambda frame: 1 * family.rule(frame), **family.options | options)


def true_gain(family, actions=2):
    return family.gain(lambda frame: np.eye(actions)[1 * family.rule(frame)])


@pytest.mark.parametrize(
    ("make", "cause"),
    [(families.threshold, "x0"), (families.season, "date"), (families.shops, "shop")],
)
def test_a_logged_cause_is_adjusted_for_and_only_that_saves_the_verdict(make, cause):
    family = make()
    result = scored(family)
    assert result["verdict"] != "better" and not result["held_back"]
    blind = scored(family, family.log(0).sample(fraction=1, shuffle=True, seed=0), ignore=cause)
    assert blind["verdict"] == "better"
    errors = [abs(x["gain"]["value"] - true_gain(family)) for x in (result, blind)]
    assert errors[0] < min(errors[1] / 2, 1.5 * result["widening"]["sampling"])


@pytest.mark.slow
def test_a_cause_that_the_policy_may_not_use_can_be_named():
    log = families.threshold().log(0).with_columns(profit=2 * pl.col("reward"))
    blind = natac.fit(log, one_step=True, state="x1").result
    assert blind["verdict"] == "better"
    assert any("x0" in note and "--adjust" in note for note in blind["notes"])
    assert not any("profit" in note for note in blind["notes"])
    run = natac.fit(log, one_step=True, state="x1", adjust="x0")
    assert run.policy.state_columns == ["x1"]
    assert run.result["verdict"] != "better"
    assert natac.evaluate(run, log=families.threshold().log(1))["adjusted"] == ["x0"]


def test_one_customers_rows_count_as_one():
    family = families.repeat_customers()
    log = family.log(0).with_columns(pl.col("reward") + 0.15 * pl.col("action"))
    kept, noticed, unknown = (
        natac.score(log, always=1, one_step=True, state="plan", **options)
        for options in ({"unit": "customer"}, {}, {"ignore": "customer"})
    )
    by_customer = log.group_by("customer").agg(pl.col("reward").mean())["reward"]
    margin = 1.97 * by_customer.std() / np.sqrt(200)
    assert kept["logged"]["high"] - kept["logged"]["value"] == pytest.approx(margin, rel=0.03)
    assert kept["widening"]["sampling"] > 3 * unknown["widening"]["sampling"]
    assert noticed["gain"] == pytest.approx(kept["gain"], abs=0.04)
    assert "repeated id" in noticed["found"] and "repeated id" not in kept["found"]
    assert any("--unit customer" in note for note in noticed["notes"])


def test_a_course_of_treatment():
    family = replace(families.patients(), episodes=1500)
    result = scored(family)
    assert covers(result["gain"], true_gain(family, 3))
    assert result["verdict"] == "better"


def test_drugs_that_do_nothing_gain_nothing_although_the_untreated_look_well():
    family = replace(families.patients(idle=True, propensities=False), episodes=700)
    log = family.log(0)
    untreated = log.filter(action=0)["reward"].mean() - log["reward"].mean()
    gain = natac.score(log, always=0)["gain"]
    assert covers(gain, 0) and gain["high"] < 8 * untreated


@pytest.mark.slow
def test_an_effect_that_takes_fifty_steps_is_seen_whatever_the_rewards_mean():
    family = replace(families.slow_effect(), episodes=200)
    result = scored(family)
    assert covers(result["gain"], true_gain(family))
    assert result["gain"]["low"] > 0.6 * true_gain(family)
    shifted = scored(family, family.log(0).with_columns(pl.col("reward") + 1000))
    assert shifted["gain"] == pytest.approx(result["gain"], rel=0.1)


def flat_values(_, decisions):
    table = np.full((len(decisions.rows), 2), 0.5)
    return labels.LabelValues(decisions.rows, table[:, 0], table)


@pytest.mark.parametrize("broken", [("Q",), ("logger",), ("Q", "logger")])
def test_either_model_alone_is_enough(broken, monkeypatch):
    if "Q" in broken:
        monkeypatch.setattr(labels.ByAction, "__call__", flat_values)
    if "logger" in broken:
        monkeypatch.setattr(labels.Logistic, "__call__", lambda _, __, x: np.full((len(x), 2), 0.5))
    result = natac.score(families.threshold().log(0), always=1, one_step=True)
    assert (abs(result["gain"]["value"] + 0.025) < 0.06) == (len(broken) == 1)


@pytest.mark.parametrize("state", ["few", "many"])
def test_given_propensities_undo_a_cause_that_the_log_lacks_in_episodes_too(state):
    rng = np.random.default_rng(0)
    lucky = rng.random(6000) < 0.5
    chance = np.where(lucky, 0.8, 0.2)
    action = rng.random(6000) < chance
    place = rng.integers(2, size=6000) if state == "few" else rng.normal(size=6000)
    log = pl.DataFrame({"place": place, "action": action, "reward": rng.normal(lucky, 0.1)})
    log = log.with_columns(episode=np.arange(6000) // 3)
    assert natac.score(log, always=True)["gain"]["low"] > 0.75
    told = log.with_columns(propensity=np.where(action, chance, 1 - chance))
    result = natac.score(told, always=True)
    assert abs(result["gain"]["value"]) < 0.25
    assert result["models"] == ("counts" if state == "few" else "stacked regressions")


def test_a_logger_that_follows_the_step_is_noticed_among_few_states():
    rng = np.random.default_rng(0)
    step = np.concatenate([np.arange(length) for length in rng.geometric(0.3, 3000)])
    action = rng.random(len(step)) < np.where(step > 1, 0.8, 0.2)
    log = pl.DataFrame({"episode": np.cumsum(step == 0), "action": action})
    log = log.with_columns(state=step * 0, reward=rng.normal(step > 1, 0.1))
    assert covers(natac.score(log, always=True)["gain"], 0)


def test_counts_give_the_exact_values_of_a_rule_and_of_the_best_single_action():
    lake = Table.of("FrozenLake-v1")
    mdp = lake.mdp(0.99)
    best = mdp.optimal_policy()
    log = lake.log(0.5 * best + 0.125, 6000, seed=0)
    rule = best.argmax(axis=1)
    result = natac.score(log.with_columns(advice=rule[log["state"]]), proposed="advice")
    assert covers(result["policy"], mdp.optimal_value())
    assert result["policy"]["high"] - result["policy"]["low"] < 0.08
    singles = [mdp.value(np.eye(4)[[action] * 16]) for action in range(4)]
    assert result["single_action"]["action"] == np.argmax(singles)
    assert covers(result["single_action"], max(singles))


def test_the_best_of_many_useless_actions_is_not_flattered():
    def excess(seed):
        rng = np.random.default_rng(seed)
        log = pl.DataFrame({"action": rng.integers(30, size=3000), "reward": rng.normal(size=3000)})
        picked = log.group_by("action").mean()["reward"].max()
        return natac.score(log, always=0, one_step=True)["single_action"]["value"], picked

    honest, picked = np.mean([excess(seed) for seed in range(12)], axis=0)
    assert abs(honest) < 0.08 < 0.15 < picked


@pytest.mark.parametrize("strength", [1.5, 3])
def test_a_planted_cause_is_as_strong_as_the_one_reported(strength):
    """The reward is the hidden cause itself, and the action does nothing: the worst case."""
    rng = np.random.default_rng(0)
    rich = rng.random(200_000) < 0.5
    hidden = rng.random(len(rich)) < 0.5
    chance = np.where(hidden, strength, 1) / (1 + strength)
    log = pl.DataFrame({"rich": rich, "action": rng.random(len(rich)) < chance, "sale": hidden})
    result = natac.score(log, always=True, one_step=True, reward="sale")
    assert result["verdict"] == "better"
    assert 0.95 * strength < result["hidden_cause"] < 1.01 * strength
    assert result["strongest_column"]["odds_ratio"] < 1.05


def test_the_strongest_logged_column_is_on_the_same_scale():
    rng = np.random.default_rng(0)
    rich, other = rng.random((2, 20_000)) < 0.5
    action = rng.random(20_000) < expit(np.where(rich, 1, -1) * np.log(2.5))
    log = pl.DataFrame({"other": other, "rich": rich, "action": action})
    log = log.with_columns(reward=rng.normal(action))
    result = natac.score(log, always=True, one_step=True)
    assert result["strongest_column"] == {"column": "rich", "odds_ratio": pytest.approx(2.5, 0.05)}
    assert natac.score(log, always=False, one_step=True)["hidden_cause"] is None
    told = log.with_columns(propensity=np.where(rich == action, 2.5, 1) / 3.5)
    assert natac.score(told, always=True, one_step=True)["hidden_cause"] is None


def test_a_shop_that_has_a_number_for_a_name_is_still_a_cause():
    log = families.shops().log(0).with_columns(pl.col("shop").str.slice(1).cast(int))
    result = natac.score(log, always=1, one_step=True)
    assert "shop" in result["quantities"]
    assert covers(result["gain"], 0) and not result["held_back"]


def test_a_unit_that_stands_for_a_cause_is_noticed():
    rng = np.random.default_rng(0)
    customer = np.repeat(np.arange(500), 12)
    keen = customer % 2

    def verdict(chance, effect, **options):
        action = rng.random(len(keen)) < chance
        columns = {
            "customer": customer,
            "action": action,
            "reward": rng.normal(keen + effect * action),
        }
        return natac.score(pl.DataFrame(columns), always=True, one_step=True, **options)

    favoured = verdict(0.25 + 0.5 * keen, 0, unit="customer")
    assert covers(favoured["gain"], 0) and favoured["found"] == ["unit means"]
    assert verdict(0.25 + 0.5 * keen, 0, ignore="customer")["verdict"] == "better"
    assert covers(verdict(0.25 + 0.5 * keen, 0, adjust="customer")["gain"], 0)
    assert verdict(0.5, 0.5, unit="customer")["verdict"] == "better"
    assert verdict(customer % 4 < 2, 0.5, unit="customer")["verdict"] == "better"


def test_pumping_a_pendulum_past_the_logs_speeds_is_not_called_better():
    """The rule loses about 120 against random play, and the models see a gain."""
    envs, rng, steps = gym.make_vec("Pendulum-v1", 50), np.random.default_rng(0), []
    state, _ = envs.reset(seed=0)
    for step in range(200):
        action = rng.integers(3, size=50)
        frame = pl.DataFrame(state, ["cos", "sin", "speed"])
        state, reward, *_ = envs.step(1.5 * (action[:, None] - 1))
        outcome = {"action": action, "reward": reward, "truncated": step == 199}
        steps.append(frame.with_columns(episode=np.arange(50), step=step, **outcome))
    result = natac.score(pl.concat(steps), policy=lambda frame: 2 * (frame["speed"].to_numpy() > 0))
    assert result["gain"]["value"] > 0
    assert result["verdict"] == "undecided"
    assert "add up over dozens of steps" in result["held_back"]
