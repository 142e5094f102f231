"""Which columns join the state, and as what."""

import numpy as np
import polars as pl
import pytest

import natac

from support import offers, read_log

pytestmark = pytest.mark.filterwarnings("ignore::natac.NatacWarning")
ROWS = 1000
RNG = np.random.default_rng(0)
NOISE, OTHER = RNG.normal(size=(2, ROWS))
CALLED, BOUGHT, SLIP = RNG.random((3, ROWS)) < [[0.5], [0.3], [0.01]]
SPENT = BOUGHT * np.exp(OTHER)


def state_and_notes(reward, **columns):
    log = pl.DataFrame({"age": RNG.normal(size=ROWS), **columns})
    log = log.with_columns(action=np.where(CALLED, "call", "wait"), reward=1.0 * reward)
    opened, _, notes = read_log(log, one_step=True)
    return opened.schema.state_columns, notes


@pytest.mark.parametrize(
    ("reward", "copy"),
    [
        (BOUGHT, np.where(BOUGHT, "won", "lost")),
        (BOUGHT, ~BOUGHT),
        (BOUGHT, ["x" if bought else None for bought in BOUGHT]),
        (1 * BOUGHT + (NOISE > 0), np.array(["low", "mid", "high"])[1 * BOUGHT + (NOISE > 0)]),
        (SPENT, np.log1p(SPENT)),
        (SPENT, [f"${100 * x:,.12f}" for x in SPENT]),
    ],
    ids=["words", "negated", "ticked", "grades", "logarithm", "cents"],
)
def test_a_copy_of_the_reward_is_left_out(reward, copy):
    state, notes = state_and_notes(reward, x=copy)
    assert state == ["age"]
    assert ["'x' is a copy of the reward" in note for note in notes] == [True]


@pytest.mark.parametrize(
    ("reward", "columns"),
    [
        (SPENT, {"x": BOUGHT}),
        (SPENT - 3 * CALLED, {"x": SPENT}),
        (NOISE, {"x": NOISE.round(1)}),
        (BOUGHT, {"x": BOUGHT ^ SLIP}),
        (BOUGHT, {"x": SPENT}),
        (NOISE * CALLED, {"x": NOISE}),
        (NOISE, {"x": np.where(CALLED, 1, -1) * abs(OTHER)}),
    ],
)
def test_what_no_action_moves_and_a_rule_s_input_are_kept_with_a_note(reward, columns):
    state, notes = state_and_notes(reward, **columns)
    assert state == ["age", *columns]
    assert len(notes) == len(columns)
    assert all(f"--ignore {name}" in note for name, note in zip(columns, notes, strict=True))


@pytest.mark.parametrize(
    ("reward", "columns"),
    [
        (NOISE - 0.01 * CALLED, {"x": NOISE}),
        (NOISE - OTHER, {"x": NOISE, "y": OTHER}),
        (NOISE * OTHER, {"x": NOISE, "y": OTHER}),
        (NOISE + 0.05 * OTHER, {"x": NOISE + CALLED}),
        (NOISE, {"x": 1 * CALLED}),
        (NOISE, {"x": np.where(CALLED ^ SLIP, "phone", "none")}),
        (NOISE, {"x": CALLED * np.exp(OTHER)}),
        (NOISE, {"x": 9 * CALLED + OTHER}),
        (NOISE, {"x": np.where(CALLED, OTHER, np.nan)}),
    ],
)
def test_where_the_answer_depends_on_when_a_column_was_recorded_it_stops(reward, columns):
    names = ",".join(columns)
    with pytest.raises(natac.NatacError, match=f"--ignore {names}; .*--adjust {names}, .*--state"):
        state_and_notes(reward, **columns)


def test_each_reading_of_revenue_has_its_flag_and_propensities_settle_it():
    log = pl.DataFrame({"age": OTHER, "net revenue; ls": NOISE + 2 * CALLED, "action": 1 * CALLED})
    log = log.with_columns(reward=NOISE + CALLED)

    def gain(log, **flags):
        return natac.score(log, one_step=True, always=1, **flags)["gain"]["value"]

    with pytest.raises(natac.NatacError, match="--ignore 'net revenue; ls';"):
        gain(log)
    assert gain(log, ignore="net revenue; ls") == pytest.approx(0.5, abs=0.1)
    assert gain(log.with_columns(propensity=0.5)) == pytest.approx(0.5, abs=0.1)
    assert gain(log, adjust="net revenue; ls") < 0


def test_a_time_that_may_follow_the_decision_stops_and_the_decision_s_own_does_not():
    days = (30 + 5 * NOISE - 10 * CALLED).astype(int)
    log = pl.DataFrame({"x": np.datetime64("2024-03-01") + days, "action": CALLED})
    log = log.with_columns(reward=OTHER - days, age=RNG.normal(size=ROWS))
    for later in (log, log.sort("x").rename({"x": "closed_on"})):
        with pytest.raises(natac.NatacError, match=r"holds a time.*--ignore.*--adjust"):
            read_log(later, one_step=True)
    for own, flags in (
        (log.sort("x"), {}),
        (log.rename({"x": "Date"}), {}),
        (log, {"adjust": "x"}),
    ):
        assert read_log(own, one_step=True, **flags)[0].counts["adjusted"]
    assert read_log(log.with_columns(propensity=0.5), one_step=True)[0].counts["adjusted"] == []
    assert read_log(log.with_columns(reward=OTHER), one_step=True)[0].counts["adjusted"] == ["x"]


WHO = RNG.integers(100, size=ROWS)


@pytest.mark.parametrize(
    ("name", "cells", "reason"),
    [
        ("to", [f"p{n}@example.org" for n in WHO], "identifies people"),
        ("Last name", [f"Smith{n}" for n in WHO], "identifies people"),
        ("phone", 5_550_000 + WHO, "identifies people"),
        ("rownames", RNG.permutation(3 * ROWS)[:ROWS], "numbers the rows"),
        ("X", np.arange(1, ROWS + 1), "numbers the rows"),
        ("sample_weight", 1 + 8 * BOUGHT, "sampling weights"),
    ],
)
def test_what_is_no_state_unless_the_user_names_it(name, cells, reason):
    state, notes = state_and_notes(NOISE, **{name: cells})
    assert state == ["age"] and reason in notes[0]
    log = offers(ROWS).with_columns(pl.Series(name, cells))
    assert name in read_log(log, one_step=True, state=["age", name])[0].schema.state_columns


def test_flags_for_contact_and_an_amplifier_s_gain_are_state_but_that_from_act_is_not():
    kept = {"email": BOUGHT, "phone": RNG.integers(99, size=ROWS), "gain": OTHER}
    assert state_and_notes(NOISE, **kept)[0] == ["age", "phone", "gain", "email"]
    log = offers(ROWS).with_columns(gain=OTHER)
    assert read_log(log, one_step=True)[0].schema.state_columns == ["age", "plan"]


def test_lists_add_up_and_a_name_may_hold_a_comma_or_be_a_number():
    log = offers(50).with_columns(**{"Revenue, net": 1.5, "Revenue": 2.5, "7": 3.5})
    columns = read_log(log, one_step=True, ignore=["revenue, net,age", 7])[0].schema.state_columns
    assert columns == ["Revenue", "plan"]


@pytest.mark.parametrize(
    "flags",
    [
        {"ignore": "age", "state": "age,plan"},
        {"ignore": "age", "adjust": "age"},
        {"state": "age,plan", "adjust": "age"},
        {"state": "plan", "categorical": "age"},
        {"quantity": "action"},
        {"terminated": "done"},
        {"adjust": [f"c{n}" for n in range(501)]},
    ],
)
def test_flags_that_can_t_all_be_obeyed_are_refused(flags):
    log = offers(50).with_columns(
        done=True, **{f"c{n}": 0 for n in range(501) if "c0" in flags.get("adjust", ())}
    )
    with pytest.raises(natac.NatacError, match=r"choose one|another part|leave out|past the limit"):
        read_log(log, one_step=True, **flags)


def test_propensities_tell_a_copy_of_the_action_from_its_cause():
    assert state_and_notes(NOISE, x=CALLED, propensity=0.5)[0] == ["age"]
    assert state_and_notes(NOISE, x=CALLED, propensity=1.0) == (["age", "x"], [])


def test_strong_causes_and_predictors_pass_without_a_word():
    cause, predictor = CALLED ^ (RNG.random(ROWS) < 0.1), NOISE + 0.3 * OTHER
    assert state_and_notes(NOISE, x=cause, y=predictor) == (["age", "y", "x"], [])
    assert not read_log(offers(), one_step=True)[2]


def test_within_episodes_the_state_may_set_the_reward():
    log = pl.DataFrame({"machine": np.where(BOUGHT, "up", "down"), "reward": 1 * BOUGHT})
    opened, _, notes = read_log(log.with_columns(action=CALLED), continuing=True)
    assert (opened.schema.state_columns, notes) == (["machine"], [])


def test_names_that_say_what_follows_and_names_that_only_seem_to():
    future = {"new_obs_0": OTHER, "nextState": OTHER, "action_logp": OTHER, "dones": SLIP}
    present = {"timeouts": RNG.poisson(2, ROWS), "days_to_date": RNG.integers(400, size=ROWS)}
    present |= {"new_customer": BOUGHT, "up_to_date": np.where(OTHER > 0, "True", "False")}
    state, notes = state_and_notes(NOISE, **future, **present, signup_date=45_000 + 9 * SLIP)
    assert state == ["age", *present]
    assert {note.split("'")[1] for note in notes} == {*future, "signup_date"}


def test_date_numbers_under_another_name_get_a_note():
    assert "--adjust seen" in state_and_notes(NOISE, seen=RNG.integers(45_000, 45_400, ROWS))[1][0]


@pytest.mark.parametrize(
    ("name", "values", "flags", "quantity", "note"),
    [
        ("balance", 5000, {}, True, "--categorical"),
        ("balance", 5000, {"categorical": "balance"}, False, None),
        ("state", 5000, {}, False, None),
        ("age", 60, {}, False, "--quantity age"),
        ("age", 60, {"quantity": "Age"}, True, None),
        ("room", 5, {}, False, None),
    ],
)
def test_a_lone_column_of_whole_numbers(name, values, flags, quantity, note):
    log = pl.DataFrame({name: RNG.integers(values, size=ROWS), "action": CALLED, "reward": NOISE})
    opened, _, notes = read_log(log, one_step=True, **flags)
    assert opened.schema.quantities == [name] * quantity
    assert [note in x for x in notes] == [True] * bool(note)


def test_a_column_is_not_both_kinds():
    with pytest.raises(natac.NatacError, match="choose one"):
        read_log(offers(30), one_step=True, quantity="age", categorical="age")


def test_a_spreadsheet_s_day_numbers_are_read_as_their_dates():
    days, log = RNG.integers(30, size=50), offers(50)
    as_numbers, as_dates = (
        read_log(log.with_columns(date=first + days), one_step=True)[1]
        for first in (45_292, np.datetime64("2024-01-01"))
    )
    np.testing.assert_equal(as_numbers.covariates, as_dates.covariates)
