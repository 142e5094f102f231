from datetime import datetime, timedelta

import numpy as np
import polars as pl
import pytest

import natac
from natac.errors import collecting_notes
from natac.logs.columns import Columns
from natac.logs.read import open_log

from support import offers

pytestmark = pytest.mark.filterwarnings("ignore::natac.NatacWarning")
CUSTOMERS = offers(600).with_columns(customer=pl.Series([f"c{n % 50}" for n in range(600)]))
MOMENTS = [datetime(2025, 3, 1) + timedelta(hours=7 * n) for n in range(600)]


def read(frame, **columns):
    with collecting_notes() as notes, open_log(frame, Columns(**columns), 0) as opened:
        return opened, opened.log.shards[0], notes


def test_a_unit_is_one_group_and_no_part_of_the_state():
    opened, rows, notes = read(CUSTOMERS, one_step=True, unit="Customer")
    assert opened.schema.state_columns == ["age", "plan"]
    assert opened.log.groups == len(set(rows.group)) == 50
    assert (rows.group.reshape(-1, 50) == rows.group[:50]).all()
    assert not notes


def test_a_unit_that_changes_within_an_episode_is_refused():
    with pytest.raises(natac.NatacError, match=r"row 2: the episode's 'customer' changes"):
        read(CUSTOMERS.with_columns(episode=np.arange(600) // 3), unit="customer")


def test_an_id_that_is_left_out_gets_a_note_if_it_matters():
    assert not read(CUSTOMERS, one_step=True, state="plan")[0].log.names.ids
    alike = CUSTOMERS.with_columns(reward=pl.col("customer").hash() % 5)
    opened, _, notes = read(alike, one_step=True, state="plan")
    assert opened.log.names.ids == ["customer"]
    assert ["--unit customer" in note for note in notes] == [True]
    one_episode_each = alike.with_columns(episode="customer")
    assert not read(one_episode_each, state="plan")[0].log.names.ids


def test_adjusted_columns_reach_the_verdict_and_not_the_policy():
    opened, rows, _ = read(CUSTOMERS, one_step=True, adjust="age,customer")
    assert opened.schema.state_columns == ["plan"]
    assert rows.context_quantities[:, 0].tolist() == CUSTOMERS["age"].to_list()
    assert len(set(rows.context_categories[:, 0])) == 50
    with pytest.raises(natac.NatacError, match="not known before acting"):
        read(CUSTOMERS, one_step=True, adjust="reward")


@pytest.mark.parametrize(
    "spell",
    [
        lambda times: times,
        lambda times: times.dt.cast_time_unit("ns"),
        lambda times: times.dt.strftime("%Y-%m-%d %H:%M"),
        lambda times: times.dt.strftime("%d/%m/%Y %H:%M"),
        lambda times: times.dt.epoch("s"),
        lambda times: times.dt.epoch("ms"),
    ],
)
def test_times_give_a_trend_a_weekday_and_an_hour(spell):
    log = offers(600).with_columns(timestamp=spell(pl.Series(MOMENTS)))
    opened, rows, _ = read(log, one_step=True)
    assert opened.counts["adjusted"] == ["timestamp"]
    assert (np.diff(rows.context_quantities[:, 0]) > 0).all()
    _, weekday, hour = rows.context_categories.T
    assert ((weekday + 3) % 7).tolist() == [moment.weekday() for moment in MOMENTS]
    assert hour.tolist() == [moment.hour for moment in MOMENTS]
    assert not read(log, one_step=True, ignore="timestamp")[0].counts["adjusted"]


def test_times_that_read_two_ways_still_adjust_as_labels():
    dates = pl.Series(["01/02/2024", "02/01/2024", "03/01/2024"] * 200)
    _, rows, notes = read(offers(600).with_columns(date=dates), one_step=True)
    assert len(set(rows.context_categories[:, 0])) == 3
    assert any("--date-order" in note for note in notes)


def test_a_time_that_is_often_missing_does_not_adjust_by_default():
    bought = pl.when(pl.col("reward") > 0).then(pl.Series(MOMENTS))
    opened, _, notes = read(offers(600).with_columns(bought=bought), one_step=True)
    assert not opened.counts["adjusted"]
    assert any("--adjust bought" in note for note in notes)
