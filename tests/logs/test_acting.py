"""A fitted policy on tomorrow's rows."""

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

import natac
from natac.api.act import label_rows
from natac.logs.fingerprint import Fingerprint

from support import offers, read_log, saved

pytestmark = pytest.mark.filterwarnings("ignore::natac.NatacWarning")
MONTHS = np.random.default_rng(1).choice(["Jan", "Feb", "Mar"], 3000)


def calls(policy, rows):
    return policy.probabilities(rows)[..., policy.actions.index("call")]


@pytest.mark.parametrize(("state", "kind"), [("plan,month", "one-hot"), (None, "boosted")])
def test_a_new_cell_is_missing_and_the_rest_of_its_row_counts(state, kind):
    run = natac.fit(offers().with_columns(month=MONTHS), one_step=True, state=state)
    policy = natac.load(run.path).policy
    assert run.result["features"]["kind"] == kind
    rows = pl.DataFrame({"plan": ["Pro", "Basic"], "age": 45, "month": "Apr"})
    with pytest.warns(natac.NatacWarning, match="In 2 of 2 rows, column 'month'"):
        assert_allclose(calls(policy, rows), [1, 0], atol=0.05)
    assert_allclose(calls(policy, rows.with_columns(month=None)), calls(policy, rows))
    assert calls(policy, {"plan": "Pro", "age": 900, "month": "Jan"}) > 0.95
    with pytest.warns(natac.NatacWarning, match="1 of 1 rows .* the logged policy's choice"):
        nothing_known = policy.probabilities({"plan": "Gold", "age": None, "month": "Apr"})
    assert_allclose(nothing_known, 1 / 3, atol=0.15)


@pytest.mark.parametrize("state", ["plan,month", "plan,month,age"])
def test_a_new_cell_counts_as_the_log_s_own_empty_cells_did(state):
    log = offers().with_columns(month=MONTHS)
    log = log.with_columns(pl.when(pl.col("plan") == "Basic").then("plan"))
    policy = natac.fit(log, one_step=True, state=state).policy
    assert calls(policy, {"plan": "Gold", "age": 45, "month": "Jan"}) > 0.9


def test_a_new_cell_counts_as_its_column_s_common_values():
    log = offers().with_columns(month=MONTHS)
    for common, expected in (("Pro", 1), ("Basic", 0)):
        skewed = log.filter((pl.col("plan") == common) | (pl.int_range(3000) < 300))
        policy = natac.fit(skewed, one_step=True, state="plan,month").policy
        assert calls(policy, {"plan": "Gold", "month": "Jan"}) == pytest.approx(expected, abs=0.05)


def test_a_run_remembers_its_log_s_decimal_mark():
    balance = np.random.default_rng(0).integers(100, 4000, 600)
    lines = [
        f"{x:,};{n % 2};{int((x > 2000) == n % 2)}".replace(",", ".") for n, x in enumerate(balance)
    ]
    log = saved("\n".join(["balance;action;reward", *lines]))
    run = natac.load(natac.fit(log, one_step=True, decimal="comma").path)

    def actions(text, **flags):
        return next(label_rows(run, saved(text, "today.csv"), greedy=True, **flags))[
            "action"
        ].to_list()

    assert (
        actions("who;balance\nann;3.500\nbob;300\n") == actions("balance\n3.500\n300\n") == [1, 0]
    )
    assert actions("who;balance\nann;3.500\n", decimal="point") == [0]
    assert actions("who,balance\nann,3500.5\nbob,3.500\n") == [1, 0]
    assert run.policy.act({"balance": "3.500"}, greedy=True) == 1
    with pytest.raises(natac.NatacError, match="--decimal"):
        actions("who,balance\nann,3.500\n")
    with pytest.warns(natac.NatacWarning, match="looks like a spreadsheet's total"):
        actions("who;balance\nann;300\nTotal;300\n")


def test_a_run_remembers_its_log_s_date_order():
    def log(*days):
        return pl.DataFrame({"episode": 1, "step": days, "action": [0, 1], "reward": [0, 1]})

    known = read_log(log("13/01/2024", "14/01/2024"))[0].schema
    assert read_log(log("01/02/2024", "02/01/2024"), known)[1].reward.tolist() == [1, 0]


def coarse_log(seed):
    """Its rows repeat, so that no single one shows where it came from."""
    return offers(600, seed).select("plan", "action", reward=pl.col("reward") > 0)


@pytest.mark.parametrize("setting", ["one_step", "continuing"])
def test_rows_that_were_trained_on_are_recognised_and_no_others(setting):
    def fingerprint(log):
        return read_log(log, **{setting: True})[0].fingerprint.whole

    stored = Fingerprint.from_json(fingerprint(coarse_log(0)).to_json())
    assert stored.rows_seen(fingerprint(coarse_log(0)[1:])) > 0.95
    half = pl.concat([coarse_log(0)[300:], coarse_log(1)[:300]])
    assert stored.rows_seen(fingerprint(half)) == pytest.approx(0.5, abs=0.1)
    assert max(stored.rows_seen(fingerprint(coarse_log(seed))) for seed in range(1, 6)) < 0.05


def test_much_of_the_training_log_is_refused_with_any_reward():
    log = offers(600).with_columns(other=pl.col("reward").shuffle(0))
    run = natac.fit(log, one_step=True, ignore="other")
    for again in (log, log.reverse(), log[:300]):
        with pytest.raises(natac.NatacError, match="fitted on these episodes"):
            natac.evaluate(run, log=again, reward="other", ignore="reward")
    with pytest.raises(natac.NatacError, match=r"fitted on about [45]\d%"):
        natac.evaluate(run, log=pl.concat([offers(600)[:300], offers(300, 1)]))
    # The same customers with fresh draws are a new log, which may lack what was ignored.
    fresh = offers(600, 1).with_columns(log["plan"], log["age"])
    assert natac.evaluate(run, log=fresh)["rows"] == 600


@pytest.mark.parametrize("as_file", [False, True])
def test_a_zero_that_was_rounded_from_below_is_zero(as_file):
    action = np.random.default_rng(0).uniform(-1, 1, 300).round()
    log = pl.DataFrame({"action": action, "reward": -abs(action)})
    log.write_csv("log.csv")
    policy = natac.fit("log.csv" if as_file else log, one_step=True).policy
    assert [float(x) for x in policy.actions] == [-1, 0, 1]
    assert float(policy.act({})) == 0
