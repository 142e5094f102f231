"""Workbooks, frames and Parquet keep what their own types say."""

import json
from datetime import UTC, datetime, time, timedelta
from pathlib import Path

import gymnasium as gym
import numpy as np
import pandas as pd
import polars as pl
import pytest
import xlsxwriter

import natac
from natac.logs.readers import read_tables, sheet_sizes

from support import ROOT, offers, read_log

pytestmark = pytest.mark.filterwarnings("ignore::natac.NatacWarning")
HEADER = ["episode", "step", "x", "action", "reward"]


def sheet_of(book, rows, name=None):
    sheet = book.add_worksheet(name)
    for number, row in enumerate([HEADER, *rows]):
        sheet.write_row(number, 0, row)
    return sheet


def steps(reward):
    return [[1, 0, 1e-12, "a", reward], [1, 1, "-", "b", reward], [1, 2, 3e-12, "a", reward]]


def test_a_hidden_sheet_and_a_vast_unused_one_are_passed_over():
    with xlsxwriter.Workbook("log.xlsx") as book:
        sheet_of(book, steps(1)).hide()
        book.add_worksheet().write_column("A1", [1])
        book.worksheets()[1].write("XFD1048576", "stray")
        sheet_of(book, steps(2)).activate()
    rows = read_log("log.xlsx")[1]
    assert rows.reward.tolist() == [2, 2, 2]
    np.testing.assert_array_equal(rows.quantities[:, 0], [1e-12, np.nan, 3e-12])


def test_a_workbook_past_the_limits_is_refused_before_it_is_loaded(monkeypatch):
    with xlsxwriter.Workbook("log.xlsx") as book:
        sheet_of(book, steps(1)).write("XFD1048576", 0)
    with pytest.raises(natac.NatacError, match="column XFD and row 1,048,576, past the limit"):
        read_log("log.xlsx")
    monkeypatch.setattr(sheet_sizes, "MAX_UNZIPPED_BYTES", 1000)
    with pytest.raises(natac.NatacError, match="unzips to"):
        read_log("log.xlsx")


@pytest.mark.parametrize("date_1904", [False, True])
def test_times_of_day_merged_cells_and_durations(date_1904):
    with xlsxwriter.Workbook("log.xlsx", {"date_1904": date_1904}) as book:
        sheet = sheet_of(book, steps(1))
        clock, hours = (book.add_format({"num_format": x}) for x in ("h:mm", "[h]:mm"))
        sheet.write_column("B2", [0.25, 0.5, 0.75], clock)
        sheet.write_column("C2", [1.5, "-", 0.5], hours)
        sheet.merge_range("A2:A4", "ann")
    (table,) = read_tables("log.xlsx", {}, "utf-8")
    assert table.frame["step"].to_list() == [str(time(x)) for x in (6, 12, 18)]
    assert table.frame["x"].to_list() == [timedelta(1.5), None, timedelta(0.5)]
    assert table.frame["episode"].to_list() == ["ann"] * 3
    assert read_log("log.xlsx")[1].step.tolist() == [0, 1, 2]


def test_a_pandas_frame_keeps_its_own_types_and_numbered_columns():
    ids = pd.array([2**53 + n % 2 for n in range(5)] + [None], "Int64")
    zone, action = pd.Categorical([10, 20] * 3), pd.Categorical([7, 8, 8] * 2)
    log = pd.DataFrame({0: action, 1: 1.5, "id": ids, "zone": zone, "x": [1.5, 2] * 3})
    schema = read_log(log, one_step=True, action=0, reward=1, categorical="id")[0].schema
    assert (schema.quantities, schema.actions.labels) == (["x"], [7, 8])
    assert schema.categories["zone"].labels == [10, 20]
    assert {*schema.categories["id"].labels} == {2**53, 2**53 + 1, None}


def test_parquet_with_an_offset_a_map_and_an_extension_type():
    (table,) = read_tables(ROOT / "tests" / "logs" / "other_types.parquet", {}, "utf-8")
    assert table.frame.select(table.names).row(1, named=True) == {
        "at": datetime(2024, 1, 2, tzinfo=UTC),
        "counts_a": 1,
        "counts_b": 2,
        "custom": 1,
    }


def test_a_duration_in_one_part_and_a_dash_in_another():
    parts = [offers(9).with_columns(wait=x) for x in (timedelta(1), pl.lit("-"))]
    assert read_log(parts, one_step=True)[0].log.rows == 18


def test_a_run_inside_the_log_s_folder_is_no_part_of_the_log():
    Path("logs").mkdir()
    offers(60).select("plan", "action", "reward").write_csv("logs/a.csv")
    for _ in range(2):
        assert natac.fit("logs", one_step=True, out="logs/run", overwrite=True).result["rows"] == 60


def test_a_minari_dataset_makes_no_environment():
    Path("set/data").mkdir(parents=True)
    Path("planted.py").write_text("open('ran', 'w')")
    spec = gym.envs.registration.EnvSpec("Planted-v0", "planted:Env").to_json()
    metadata = {"minari_version": "0.5.0", "env_spec": spec, "data_format": "hdf5"}
    Path("set/data/metadata.json").write_text(json.dumps(metadata))
    with pytest.raises(natac.NatacError, match="does not record its spaces"):
        natac.fit("set")
    assert not Path("ran").exists()
