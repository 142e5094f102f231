"""A cell with one meaning is read, and a cell with two is refused."""

import re

import numpy as np
import polars as pl
import pytest

import natac
from natac.logs import parse
from natac.logs.readers import batches

from support import read_log, saved

pytestmark = pytest.mark.filterwarnings("ignore::natac.NatacWarning")


def episode(*times, name="step"):
    """Each row's reward is its place among the arguments."""
    places = np.arange(len(times))
    return pl.DataFrame({"episode": 1, name: times, "action": places % 2, "reward": places})


@pytest.mark.parametrize(
    "times",
    [
        ("2024-03-01 10:00 UTC+02:00", "2024-03-01 09:00 UTC", "2024-03-01 05:00 GMT-5"),
        ("2024-03-01T10:00:00.25+0530", "2024-03-01T04:30:00,5Z", "2024-03-01 05:00:00+00"),
        ("2024-03-01 09:00 EST", "2024-03-01 10:00 EST"),
        ("Fri, 01 Mar 2024 12:30:00 GMT", "Mon, 01 Apr 2024 08:00:00 +0100"),
        ("March 1st, 2024 at 12:05 a.m.", "March 1, 2024 11:00 AM", "Sept. 2, 2024 1:00\u202fPM"),
        ("12.2023", "01.2024", "2.2024"),
        ("12/2023", "1/2024"),
        ("2023-12", "2024-01"),
        ("Dec 2023", "January 2024"),
        ("30-Dec-24", "02-Jan-25"),
        ("31.12.2023 23:00", "01.01.2024 9:00"),
        ("99-12-30", "00-01-02"),
        ("9", "10", "10.5"),
    ],
    ids=lambda times: times[0],
)
def test_steps_are_put_in_order(times):
    assert read_log(episode(*times).reverse())[1].reward.tolist() == list(range(len(times)))


@pytest.mark.parametrize(
    ("times", "message"),
    [
        (("2024-03-01 10:00 CET", "2024-03-01 09:30 WET"), "row 2, column 'step': '2024-03-01 09"),
        (("2024-03-01 10:00+02:00", "2024-03-01 09:00"), "another time zone"),
        (("23:50", "00:10"), "midnight"),
        (("8:00 PM", "9:00 AM"), "midnight"),
        (("00:10", "23:50"), "midnight"),
        (("2024-03-01 10:00", "11:00"), "is not a time"),
        (("2024-03-01 10:00", "2024-03-01 25:00"), "is not a time"),
        (("2024-03-01", "2024-03-02", "tomorrow"), "'tomorrow' is no date"),
        (("13/01/2024", "01/14/2024"), "'01/14/2024' is no date in the order of the others"),
        (("24/12/30", "25/01/02"), "--date-order dmy, mdy or ymd"),
        (("31.12", "01.01"), "may not sort as the number"),
        (("31122023", "01012024"), "may not sort as the number"),
        (("1.9", "1.10"), "may not sort as the number"),
        (("2024-03-01", "2024-03-01"), "say --ignore step to take the rows in file order"),
    ],
)
def test_steps_whose_order_is_in_doubt_are_refused(times, message):
    with pytest.raises(natac.NatacError, match=re.escape(message)):
        read_log(episode(*times))


def test_the_cures_for_steps_work():
    def order(log, **columns):
        return read_log(log, **columns)[1].reward.tolist()

    assert order(episode("25-01-02", "24-12-30"), date_order="ymd") == [1, 0]
    assert order(episode("2024-03-01", "2024-03-01"), ignore="step") == [0, 1]
    assert order(episode("9:00", "10:00", "1:00 PM")) == [0, 1, 2]


def test_a_later_batch_does_not_change_the_order_of_day_and_month(monkeypatch):
    monkeypatch.setattr(batches, "BATCH_CELLS", 16)
    for later in ("13/01/2024", "02/01/2024"):
        with pytest.raises(natac.NatacError, match="--date-order"):
            read_log(episode("01/02/2024", "01/03/2024", later))


@pytest.mark.parametrize("times", [("2024-03-08", "2024-03-01"), (1709856000, 1709251200)])
def test_newest_first_is_refused_without_a_step(times):
    log = episode(*times, name="visit_date")
    with pytest.raises(natac.NatacError, match=r"row 2: .* backwards .* --step visit_date"):
        read_log(log)
    assert read_log(log, step="visit_date")[1].reward.tolist() == [1, 0]
    assert read_log(log, ignore="visit_date")[1].reward.tolist() == [0, 1]


def test_times_need_only_one_column_that_runs_forwards():
    log = episode("2024-03-01", "2024-03-09", "2024-03-05", name="released")
    with pytest.raises(natac.NatacError, match="--step released"):
        read_log(log)
    countdown = pl.Series("due", ["2024-05-03", "2024-05-02", "2024-05-01"])
    in_order = log.with_columns(pl.col("released").sort(), countdown)
    odd = log.with_columns(released=pl.Series(["2024-03-01 9:00 EST", "1/2/3 9:00", "2024-13-45"]))
    for table in (in_order, odd, episode("23:50", "00:10", "00:30", name="at")):
        assert read_log(table)[1].reward.tolist() == [0, 1, 2]


def rewards(*cells, separator=";", **columns):
    lines = [f"action{separator}reward", *(f"{n % 2}{separator}{x}" for n, x in enumerate(cells))]
    return read_log(saved("\n".join(lines)), one_step=True, **columns)[1].reward.tolist()


def test_numbers_with_one_meaning():
    assert rewards("2.566", "1.234.567") == [2566, 1234567]
    assert rewards("2.566", "0.125") == [2.566, 0.125]
    assert rewards("2.566", "1.250", separator=",") == [2.566, 1.25]
    assert rewards("2.566", "882", decimal="comma") == [2566, 882]
    assert rewards("1 234,5 €", "-2 €") == [1234.5, -2]
    assert rewards("y", "N") == rewards("TRUE", "false") == [1, 0]


@pytest.mark.parametrize(
    ("cells", "separator", "message"),
    [
        (("2.566", "882"), ";", "--decimal"),
        (("2.566", "882"), ",", "--decimal"),
        (("2.566", "1.250"), "\t", "--decimal"),
        (("2.5", "n"), ",", "line 3, column 'reward': 'n' is not a usable number"),
        (("1", "0", "yes"), ",", "'yes' is not a usable number"),
        (("$5", "€5"), ",", "another currency"),
    ],
)
def test_numbers_with_two_meanings_are_refused(cells, separator, message):
    with pytest.raises(natac.NatacError, match=re.escape(message)):
        rewards(*cells, separator=separator)


@pytest.mark.parametrize("pair", [("1,5", "1.5"), ("1", "1.000"), ("m2", "m²"), ("1", "1.0")])
def test_labels_that_merge_are_named_unless_a_program_respelled_them(pair):
    log = pl.DataFrame({"plan": "a", "action": [*pair, "other"], "reward": 0})
    notes = read_log(log, one_step=True)[2]
    assert ["count as one label" in note for note in notes] == [True] * (pair != ("1", "1.0"))


def test_an_action_that_is_read_as_missing_is_shown():
    with pytest.raises(natac.NatacError, match="'NA' counts as missing"):
        read_log(saved("action,reward\n1,1\nNA,0\n"), one_step=True)


def test_limits_are_met_in_the_first_batch(monkeypatch):
    monkeypatch.setattr(batches, "BATCH_CELLS", 6000 * 302)
    monkeypatch.setattr(parse, "MAX_LABELS", 100)
    rng = np.random.default_rng(0)
    rows = np.arange(6001)
    # Had it been read to its end, the last row's reward would be refused instead.
    log = pl.DataFrame({"action": rows % 2, "reward": np.where(rows < 6000, 0, np.nan)})
    wide = np.where(rng.random((6001, 300)) < 0.1, np.nan, rng.random((6001, 300)))
    with pytest.raises(natac.NatacError, match="needs 601 features"):
        natac.fit(log.hstack(pl.DataFrame(wide)), one_step=True)
    with pytest.raises(natac.NatacError, match="limit of 100 labels"):
        read_log(log[:-1].with_columns(shop=rows[:-1]), one_step=True, categorical="shop")
