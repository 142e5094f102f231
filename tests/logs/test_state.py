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
        (SPENT - 3 * CALLED, {"x": SPENT}),
        (SPENT, {"x": BOUGHT}),
        (NOISE, {"x": NOISE.round(1)}),
        (BOUGHT, {"x": BOUGHT ^ SLIP}),
        (BOUGHT, {"x": SPENT}),
        (NOISE - OTHER, {"x": NOISE, "y": OTHER}),
        (NOISE * OTHER - CALLED, {"x": NOISE, "y": OTHER}),
        (NOISE, {"x": 1 * CALLED}),
        (NOISE, {"x": np.where(CALLED ^ SLIP, "phone", "none")}),
        (NOISE, {"x": CALLED * np.exp(OTHER)}),
        (NOISE, {"x": np.where(CALLED, OTHER, np.nan)}),
    ],
)
def test_what_may_follow_or_may_be_a_cause_is_kept_with_a_note(reward, columns):
    state, notes = state_and_notes(reward, **columns)
    assert state == ["age", *columns]
    assert len(notes) == len(columns)
    assert all(f"--ignore {name}" in note for name, note in zip(columns, notes, strict=True))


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
