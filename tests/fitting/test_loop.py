"""Acting, logging and fitting again; several decisions at once; and a rule as SQL."""

import sqlite3

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

import natac
from natac.cli.main import main
from natac.models.stack import Examples
from natac.offline.advantage import action_coding
from natac.offline.direct import direct_regressions, is_mostly_exploiting

from support import read_log

pytestmark = pytest.mark.filterwarnings("ignore::natac.NatacWarning")
ROLES = {"one_step": True, "action": "Offer", "reward": "Profit"}


def with_profit(table, offers, lifts, rng):
    segment = table["segment"].replace_strict({"a": 0, "b": 1, "c": 2}).to_numpy()
    called = (table[offers] == "call").to_numpy()
    return table.with_columns(Profit=rng.normal(2 * segment + called * np.array(lifts)[segment]))


def people(rows, rng):
    return pl.DataFrame({"segment": rng.choice(list("abc"), rows)})


@pytest.fixture(scope="module")
def rounds(tmp_path_factory):
    """An old log with no propensities, its run, and a month in which calls pay in b too."""
    rng, folder = np.random.default_rng(0), tmp_path_factory.mktemp("rounds")
    old = people(1000, rng)
    called = rng.random(1000) < np.where(old["segment"] == "c", 0.8, 0.3)
    old = with_profit(
        old.with_columns(Offer=np.where(called, "call", "none")), "Offer", [-1, -1, 1], rng
    )
    run = natac.fit(old, out=folder / "live", **ROLES)
    today = people(6000, rng).with_row_index("customer_id")
    acted = natac.act(run, today, explore="30%", gains=True, probabilities=True, seed=0)
    return old, run, with_profit(acted, "action", [-1, 2, 1], rng)


def test_exploring_spreads_its_share_over_the_open_actions_and_logs_true_propensities(rounds):
    _, run, new = rounds
    best = new.filter((pl.col("segment") == "c") == (pl.col("action") == "call"))
    assert len(best) / len(new) == pytest.approx(0.85, abs=0.015)
    assert_allclose(best["propensity"], 0.85, atol=1e-3)
    assert_allclose(
        new["propensity"], np.where(new["action"] == "call", new["p_call"], new["p_none"])
    )
    closed = natac.act(run, new.select("segment", allowed_call=False, Offer=0), explore=1)
    assert closed.select("action", "propensity").unique().rows() == [("none", 1)]
    assert "logged_Offer" in closed.columns


def test_the_old_log_beside_the_new_table_is_the_next_log_in_any_form(rounds):
    old, live, new = rounds
    old.write_excel("old.xlsx")
    new.write_csv("new.csv")
    stacked = pl.concat([old, new.drop("customer_id", "gain")], how="diagonal")
    for source in (["old.xlsx", "new.csv"], [new, old], stacked):
        found = natac.score(source, always="call", **ROLES)
        assert (found["rows"], found["rows_without_propensity"]) == (7000, 1000)
        assert (found["quantities"], found["categories"]) == ([], ["segment"])
        assert found["policy"]["low"] < 2 + (2 * 6 - 1) / 21 < found["policy"]["high"]
    assert natac.evaluate(live, log="new.csv")["logging_policy"] == "distribution"
    with pytest.raises(natac.NatacError, match="no column 'Offer'"):
        natac.score("new.csv", always="call", **ROLES)


def test_the_old_rows_are_still_adjusted_for_beside_explored_ones():
    rng = np.random.default_rng(0)
    x, is_old = rng.normal(size=2400), np.arange(2400) < 1200
    chance = np.where(is_old, 1 / (1 + np.exp(-1.5 * x)), np.where(x > 0, 0.2, 0.8))
    action = rng.random(2400) < chance
    given = pl.Series(np.where(is_old, np.nan, np.where(action, chance, 1 - chance)))
    log = pl.DataFrame(
        {"x": x, "action": action, "reward": rng.normal(2 * x, 0.5), "propensity": given}
    )
    gain = natac.score(log, one_step=True, always=True)["gain"]
    assert -0.15 < gain["low"] < 0 < gain["high"] < 0.15


def test_a_refit_is_set_against_the_live_run_on_the_rows_that_it_has_not_seen(rounds):
    old, live, new = rounds
    for source in ([old, new], [new, old.reverse()]):
        found = natac.fit(source, against=live.path, by="segment", **ROLES).result
        assert found["verdict"] == "better" and found["gain"]["low"] < 2 / 3 < found["gain"]["high"]
        assert found["against"]["rows"] == 6000
        (move,) = found["against"]["moves"]
        assert move == {"from": "none", "to": "call", "share": pytest.approx(1 / 3, abs=0.02)}
        assert [x["gain"]["value"] for x in found["groups"]] == pytest.approx([0, 2, 0], abs=0.15)
    assert natac.evaluate(live, log=new, against=live)["verdict"] == "undecided"
    with pytest.raises(natac.NatacError, match="add rows that it has not seen"):
        natac.fit(old, against=live, **ROLES)
    mixed = pl.concat([old, new.select("segment", Offer="action", Profit="Profit").head(1000)])
    with pytest.raises(natac.NatacError, match="can't be told from the rest"):
        natac.fit(mixed.sample(fraction=1, shuffle=True, seed=0), against=live, **ROLES)


def test_a_rival_keeps_its_own_codes_and_columns(rounds):
    _, live, new = rounds
    log = new.filter(pl.col("segment") != "a").select(
        "segment", "action", "Profit", "propensity", other=1
    )
    found = natac.score(
        log, always="none", state="other", against=live, one_step=True, reward="Profit"
    )
    assert found["against"]["low"] < 3.5 < found["against"]["high"] and found["verdict"] == "worse"


def test_each_action_s_own_rows_give_its_regression_where_the_log_mostly_exploits():
    rng = np.random.default_rng(0)
    x, action = rng.normal(size=1000), rng.random(1000) < 0.1
    reward, chance = np.where(action, 1.0, 2 * x), np.where(action, 0.1, 0.9)
    log = pl.DataFrame({"x": x, "action": action, "reward": reward, "propensity": chance})
    rows, matrix = read_log(log, one_step=True)[1], np.column_stack([x**0, x])
    assert is_mostly_exploiting(rows) and not is_mostly_exploiting(rows.take(action))
    examples = Examples.of(matrix, np.arange(1000) % 5)
    for fitted in direct_regressions(examples, rows, action_coding(2, None)):
        assert abs(fitted.mean()(matrix)[:, 0] - (1 - 2 * x)).mean() < 0.05


def test_two_decisions_share_what_their_parts_know():
    """Thirty pairs have 40 rows each, which alone would not show that the channel goes by x."""
    rng = np.random.default_rng(0)
    x, channel, discount = (
        rng.normal(size=1200),
        rng.integers(3, size=1200),
        5 * rng.integers(10, size=1200),
    )
    reward = rng.normal(0.5 * (channel - 1) * np.sign(x) + 0.5 * (discount == 10))
    columns = {
        "x": x,
        "Channel": np.array(["post", "call", "e-mail"])[channel],
        "discount": 1.0 * discount,
    }
    pl.DataFrame(columns | {"reward": reward}).write_csv("log.csv")
    flags = "fit log.csv --one-step --action channel,discount --randomised --cost 45=1 --out run"
    assert main(flags.split()) == 0
    acted = natac.act("run", pl.DataFrame({"x": rng.normal(size=1000)}), explore=0)
    right = acted["Channel"] == pl.Series(np.where(acted["x"] > 0, "e-mail", "post"))
    assert right.mean() > 0.85 and (acted["discount"] == "10").mean() > 0.85
    assert acted["action"][0] == f"{acted['Channel'][0]} + {acted['discount'][0]}"
    roles = {
        "one_step": True,
        "action": ["channel", "discount"],
        "cost": {"post": 1, "discount=10": 2},
    }
    opened, rows, _ = read_log(["log.csv", acted.with_columns(reward=0.0)], **roles)
    assert (opened.log.actions, opened.layout.quantities, opened.layout.categories) == (
        30,
        ["x"],
        [],
    )
    assert_allclose(rows.outcomes[:1200, 0], (channel == 0) + 2 * (discount == 10))


def test_a_rule_in_sqlite_does_as_act_does():
    rng = np.random.default_rng(0)
    names = ['the "plan"; --', "age, in years"]
    plans, offers = ["O'Neil", "Ärger", "Pro", None], ["it's free", "none'); DROP TABLE t; --"]

    def table(rows):
        age = pl.Series(rng.uniform(20, 70, rows).round()).scatter(np.arange(0, rows, 9), None)
        return pl.DataFrame(
            {names[0]: [plans[n] for n in rng.integers(4, size=rows)], names[1]: age}
        )

    log, offered = table(1500), rng.integers(2, size=1500)
    pays = log[names[0]].is_in(plans[:2]).fill_null(False) ^ (log[names[1]].fill_null(0) < 40)
    reward = rng.normal(offered * (2 * pays.to_numpy() - 1), 0.1)
    log = log.with_columns(action=np.array(offers)[offered], reward=reward, propensity=0.5)
    run = natac.fit(log, one_step=True, depth=2)
    fresh = table(500)
    fresh = fresh.with_columns(fresh[names[0]].scatter([1, 2, 3], ["new", " o'neil ", "PRO"]))
    database = sqlite3.connect(":memory:")
    database.execute("""CREATE TABLE t ("the ""plan""; --" TEXT, "age, in years" REAL)""")
    database.executemany("INSERT INTO t VALUES (?, ?)", fresh.rows())
    sql = natac.export(run, out="rule.sql").read_text("utf-8")
    chosen = [action for (action,) in database.execute(f"SELECT {sql} FROM t")]
    assert chosen == natac.act(run, fresh)["action"].to_list()
    assert sql.count("WHEN") == 3 and set(chosen) == set(offers)


def test_what_is_no_plain_rule_is_not_written_as_sql(rounds):
    old, live, _ = rounds
    with pytest.raises(natac.NatacError, match="fit it with --depth"):
        natac.export(live, out="rule.sql")
    with pytest.raises(natac.NatacError, match="by chance"):
        natac.export(natac.fit(old, depth=1, limit="call=20%", **ROLES), out="rule.sql")
    sql = natac.export(
        natac.fit(old, depth=1, limit="call=0%", **ROLES), out="rule.sql"
    ).read_text()
    assert sqlite3.connect(":memory:").execute(f"SELECT {sql}").fetchall() == [("none",)]
