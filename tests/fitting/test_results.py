"""What a decision involves, and what people ask of its result."""

import re

import numpy as np
import polars as pl
import pytest

import natac
from natac.cli.main import main
from natac.judge.balance import binned_columns, imbalances

from support import offer_value, offers, read_log

pytestmark = pytest.mark.filterwarnings("ignore::natac.NatacWarning")
LIFT = {"a": -1.0, "b": 0.5, "c": 2.0}


def calls(rows=6000, seed=0, by_segment=(0.5, 0.5, 0.5)):
    """A call adds `LIFT` to the profit, and always 3 minutes."""
    rng = np.random.default_rng(seed)
    segment = rng.integers(3, size=rows)
    call = rng.random(rows) < np.array(by_segment)[segment]
    return pl.DataFrame(
        {
            "segment": np.array([*LIFT])[segment],
            "action": np.where(call, "call", "none"),
            "profit": rng.normal(segment + call * np.array([*LIFT.values()])[segment]),
            "minutes": rng.normal(1 + 3 * call, 0.5),
        }
    )


def holds(interval, truth, width=np.inf):
    return interval["low"] <= truth <= interval["high"] < interval["low"] + width


def always_call(log, **options):
    options = {"reward": "profit", "state": "segment", "always": "call", "one_step": True} | options
    return natac.score(log, **options)


def test_minimising_a_loss_is_maximising_its_negative_in_the_user_s_sign():
    log = calls().drop("minutes")
    up = natac.fit(log, one_step=True, reward="profit").result
    loss = log.with_columns(-pl.col("profit"))
    run = natac.fit(loss, one_step=True, reward="profit", minimize=True)
    down = run.result
    assert down["gain"] == up["gain"] and down["verdict"] == "better"
    for ours, theirs in [(down["policy"], up["policy"]), (down["actions"][0], up["actions"][0])]:
        assert (ours["value"], ours["low"]) == (-theirs["value"], -theirs["high"])
    later = calls(seed=1).with_columns(-pl.col("profit"), other=pl.col("profit"))
    assert natac.evaluate(run, log=later)["verdict"] == "better"
    with pytest.raises(natac.NatacError, match="--minimize or --maximize"):
        natac.evaluate(run, log=later, reward="other")


@pytest.mark.parametrize("sign", [1, -1])
def test_a_cost_counts_against_the_reward_and_is_an_outcome(sign):
    log = calls().with_columns(pl.col("profit") * sign)
    options = {"cost": "CALL = $1,00", "outcomes": "minutes", "minimize": sign < 0}
    run = natac.fit(log, one_step=True, reward="profit", **options)
    assert run.policy.act({"segment": [*LIFT]}) == ["none", "none", "call"]
    assert run.policy.state_columns == ["segment"]
    assert holds(run.result["policy"], sign * (1 + 1 / 3), width=0.2)
    cost, minutes = (run.result["outcomes"][name] for name in ("cost", "minutes"))
    assert holds(cost["policy"], 1 / 3, 0.05) and holds(cost["change"], -1 / 6, 0.1)
    assert holds(minutes["policy"], 2, 0.2) and holds(minutes["logged"], 2.5, 0.2)


def test_outcomes_and_groups_leave_the_policy_and_its_verdict_as_they_were():
    log = offers(1000)
    plain = natac.score(log, one_step=True, always="call")
    more = log.with_columns(twice=2 * pl.col("reward") + 1, half=pl.col("age") // 45)
    options = {"outcomes": "twice", "by": "half", "ignore": "half"}
    found = natac.score(more, one_step=True, always="discount", **options)
    assert found["actions"][2] == plain["actions"][2]
    assert found["outcomes"]["twice"]["change"]["value"] == pytest.approx(
        2 * found["gain"]["value"], abs=0.01
    )
    gains = [group["gain"]["value"] for group in found["groups"]]
    assert gains == pytest.approx([1 / 3, -1 / 3], abs=0.1)


def test_in_episodes_an_outcome_is_a_plain_total_and_each_group_has_its_own_visits():
    """A call in the first month opens a second, in which only the north pays."""
    rng, rows = np.random.default_rng(0), []
    for episode in range(1500):
        north, first, second = rng.random(3) < 0.5
        rows.append((episode, 0, north, first, rng.normal(0, 0.3), 1.0))
        rows += [(episode, 1, north, second, rng.normal(2 * north, 0.3), 1.0)] * int(first)
    log = pl.DataFrame(
        rows, ["episode", "month", "north", "action", "reward", "visits"], orient="row"
    )
    options = {"state": "month", "outcomes": "visits", "by": "north", "gamma": 0.5}
    found = natac.score(log, always=True, **options)
    assert found["outcomes"]["visits"]["policy"]["value"] == pytest.approx(2, abs=0.01)
    assert [x["group"] for x in found["groups"]] == [False, True]
    assert holds(found["groups"][0]["gain"], 0, 0.15) and holds(
        found["groups"][1]["gain"], 0.5, 0.2
    )
    assert holds(found["actions"][0], 0, 0.1) and holds(found["actions"][1], 0.5, 0.15)


def test_groups_show_who_gets_what_and_who_gains():
    log = calls(by_segment=(0.2, 0.5, 0.8)).with_columns(age=np.arange(6000) * 7 % 80)
    run = natac.fit(log, one_step=True, reward="profit", state="segment", by="segment")
    for group, called, truth in zip(run.result["groups"], (0, 1, 1), (0.2, 0.25, 0.4), strict=True):
        assert group["shares"]["call"] == pytest.approx(called, abs=0.01)
        assert holds(group["gain"], truth, width=0.3)
    assert sum(group["rows"] for group in run.result["groups"]) == 6000
    assert "goes to 100% of rows with segment = " in natac.report(run).read_text("utf-8")
    bands = [x["group"] for x in always_call(log, by="age")["groups"]]
    assert bands == ["under 20", "20 to under 40", "40 to under 59", "59 and over"]


def test_a_group_that_swayed_the_actions_is_adjusted_for_in_its_own_figures():
    rng = np.random.default_rng(0)
    rich = rng.random(6000) < 0.5
    call = rng.random(6000) < 0.2 + 0.6 * rich
    log = pl.DataFrame({"rich": rich, "segment": "a", "profit": rng.normal(3 * rich)})
    found = always_call(log.with_columns(action=np.where(call, "call", "none")), by="rich")
    assert found["gain"]["low"] > 0.7  # The verdict itself was not told of the column.
    assert [group["gain"]["value"] for group in found["groups"]] == pytest.approx([0, 0], abs=0.12)


def test_each_action_and_each_dose_gets_its_value():
    log = offers(2000)
    for found in natac.score(log, one_step=True, always="none")["actions"]:
        truth = offer_value(log["plan"].to_numpy(), log["age"].to_numpy(), found["action"]).mean()
        assert holds(found, truth, width=0.15)
    rng = np.random.default_rng(0)
    dose = rng.normal(x := rng.normal(0, 0.3, 1500))
    log = pl.DataFrame({"x": x, "action": dose, "reward": rng.normal(2 * x - dose**2, 0.3)})
    curve = natac.score(log, one_step=True, amount=True, always=0)["actions"]
    middle = [point for point in curve if abs(point["action"]) < 1.5]
    assert (
        len(middle) > 4 and all(x["well_founded"] for x in middle) and not curve[0]["well_founded"]
    )
    assert [x["value"] for x in middle] == pytest.approx(
        [-(x["action"] ** 2) for x in middle], abs=0.1
    )


@pytest.mark.parametrize("state", ["segment", "segment,noise"])
def test_weights_undo_a_sample_that_followed_the_reward(state):
    log, rng = calls(8000, by_segment=(0.3, 0.5, 0.7)), np.random.default_rng(1)
    kept = np.where(log["profit"] > 1.5, 0.8, 0.15)
    log = log.with_columns(w=1 / kept, noise=rng.random(8000)).filter(rng.random(8000) < kept)
    found = always_call(log, weight="w", state=state)
    assert holds(found["policy"], 1.5, 0.35) and holds(found["logged"], 1.45, 0.3)
    assert always_call(log, state=state)["policy"]["low"] > 2


def test_weights_decide_the_policy():
    def weighted(seed):
        weights = pl.col("segment").replace_strict({"a": 10, "b": 1, "c": 1})
        return calls(seed=seed).drop("minutes").with_columns(w=weights, segment=pl.lit("all"))

    run = natac.fit(weighted(0), one_step=True, reward="profit", weight="w")
    assert run.policy.act({"segment": "all"}) == "none"
    assert holds(run.result["gain"], 7.5 / 24, width=0.3)
    assert holds(natac.evaluate(run, log=weighted(1))["gain"], 7.5 / 24, width=0.3)


def test_counts_give_the_expanded_log_s_result():
    log = calls(30_000, by_segment=(0.3, 0.5, 0.7)).select(
        "segment", "action", pl.col("profit") > 1
    )
    short = log.group_by(pl.all()).len().sort(pl.all())
    never = pl.DataFrame([("d", "call", True, 0)], short.schema, orient="row")
    options = {"one_step": True, "reward": "profit", "by": "segment"}
    whole = natac.fit(log, **options).result
    found = natac.fit(pl.concat([short, never]), count="len", **options).result
    assert found["rows"] == 30_000 and found["verdict"] == "better"
    means = log.group_by("segment", "action").agg(pl.mean("profit"), pl.len())
    assert "is a mean" in always_call(means, count="len")["notes"][0]
    pairs = [(found[key], whole[key]) for key in ("policy", "logged", "gain")]
    for ours, theirs in [*pairs, (found["groups"][0]["gain"], whole["groups"][0]["gain"])]:
        width = theirs["high"] - theirs["low"]
        assert ours["value"] == pytest.approx(theirs["value"], abs=width / 20)
        assert ours["high"] - ours["low"] == pytest.approx(width, rel=0.1)


def test_counts_show_a_column_that_predicts_the_action_as_the_expanded_log_does():
    log = calls(by_segment=(0.45, 0.5, 0.55)).select("segment", "action", pl.col("profit") > 1)
    found = []
    for table, count in ((log, None), (log.group_by(pl.all()).len(), "len")):
        opened, rows, _ = read_log(table, one_step=True, reward="profit", count=count)
        taken, columns = np.eye(2)[rows.action], binned_columns(rows, opened.log.names)
        found.append(imbalances(columns, rows, 0 * taken + 0.5, taken)[0][1:])
    assert found[0][1] > 6 and found[1] == pytest.approx(found[0], rel=0.1)


def test_missing_rewards_neither_bias_the_verdict_nor_narrow_it():
    log, rng = calls(3000), np.random.default_rng(1)
    is_lost = rng.random(3000) < np.where(
        (log["segment"] == "c") & (log["action"] == "call"), 0.8, 0.2
    )
    gappy = log.with_columns(pl.when(~pl.Series(is_lost)).then(pl.col("profit", "minutes")))
    found, whole = always_call(gappy, incomplete=True, outcomes="minutes"), always_call(log)
    assert holds(found["policy"], 1.5, 0.3) and holds(found["logged"], 1.25, 0.3)
    assert holds(found["outcomes"]["minutes"]["logged"], log["minutes"].mean(), 0.2)
    assert found["widening"]["sampling"] > 1.15 * whole["widening"]["sampling"]
    assert (found["rows"], found["incomplete"]["profit"]) == (3000, is_lost.sum())
    assert always_call(gappy.drop_nulls())["logged"]["high"] < 1.1
    blind = log.with_columns(pl.when(pl.col("action") == "none").then("profit"))
    assert "hardly ever known" in always_call(blind, incomplete=True)["held_back"]


def test_a_randomised_log_s_shares_are_its_propensities_among_the_open_actions():
    rng = np.random.default_rng(0)
    is_open = rng.random(6000) < 0.5
    odds = np.array([1, 1, 2.0]) * np.column_stack([np.ones((6000, 2)), is_open])
    action = rng.multinomial(1, odds / odds.sum(axis=1, keepdims=True)).argmax(axis=1)
    log = pl.DataFrame({"action": action, "allowed_2": is_open, "reward": rng.normal(size=6000)})
    rows = read_log(log, one_step=True, randomised=True)[1]
    expected = np.where(is_open, np.array([0.25, 0.25, 0.5])[action], 0.5)
    np.testing.assert_allclose(rows.propensity[:, 0], expected, atol=0.02)
    found = always_call(calls(), randomised=True)
    assert (found["logging_policy"], found["hidden_cause"]) == ("randomised", None)


def test_the_test_size_is_that_of_a_two_sample_test():
    found = always_call(calls(20_000))
    means = np.array([[0, 1, 2], [-1, 1.5, 4]])
    expected = 2 * 2.8016**2 * (2 + means[1].var() + means.var()) / found["gain"]["value"] ** 2
    assert found["test_size"] == pytest.approx(expected, rel=0.05)
    assert always_call(calls(), always="none")["test_size"] is None


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--cost visit=1", "'visit', which the log never took: choose from call, none"),
        ("--cost call", "a name and a number"),
        ("--cost call=cheap", "one plain number"),
        ("--cost call=1,500", "one plain number"),
        ("--cost call=1 --cost CALL=2", "two prices"),
        ("--outcomes minutes --state minutes", "in --outcomes and in --state"),
        ("--outcomes gappy", "no outcome.*--incomplete"),
        ("--outcomes segment", "'[abc]' is not a usable number"),
        ("--at-most spend=2", "no column 'spend'"),
        ("--at-most minutes=1 --at-least minutes=2", "can't both hold"),
        ("--weight profit", "is the reward"),
        ("--weight minutes", "is no weight"),
        ("--count chance", "is no count"),
        ("--weight chance --algo nac-td", "use --algo nac"),
        ("--by action", "is the action"),
        ("--randomised --propensity chance", "leave out --randomised"),
        ("--propensity gappy", "an empty cell must be a probability"),
        ("--action action,segment --amount", "not a usable number"),
    ],
)
def test_what_can_t_be_obeyed_is_refused_in_a_sentence(flags, message, capfd):
    log = calls(300).with_columns(
        minutes=pl.col("profit").reverse(), chance=0.5, gappy=pl.Series([None] + [0.5] * 299)
    )
    log.write_csv("log.csv")
    assert main(["fit", "log.csv", "--one-step", "--reward", "profit", *flags.split()]) == 2
    assert re.search(message, capfd.readouterr().err.splitlines()[-1])
