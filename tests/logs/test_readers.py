"""Each format gives every row that it holds, or says why not."""

import csv
import json
import sqlite3
import uuid
from contextlib import closing
from datetime import datetime, time, timedelta
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
import xlsxwriter
from hypothesis import given
from hypothesis import strategies as st

import natac
from natac.logs.readers import batches, delimited, read_tables
from natac.logs.tables import LINE

from support import read_log, saved

pytestmark = pytest.mark.filterwarnings("ignore::natac.NatacWarning")


def rows_of(source, wanted=()):
    tables = list(read_tables(source, dict.fromkeys(wanted, ""), "utf-8", keep_empty=True))
    return pl.concat([table.frame for table in tables]), tables[0].names


CELL = st.text('ab,;" \n\té', max_size=5).map("x{}x".format)


@given(st.lists(st.tuples(CELL, CELL), min_size=1), st.sampled_from(",;\t"), st.integers(1, 40))
def test_what_a_csv_writer_wrote_comes_back_with_its_lines(rows, separator, at_once):
    with Path("table.csv").open("w", newline="", encoding="utf-8") as file:
        csv.writer(file, delimiter=separator).writerows([("a", "b"), *rows])
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(delimited, "CHARACTERS_AT_ONCE", at_once)
        patch.setattr(delimited, "SEARCH_LINES", 2)
        frame, names = rows_of("table.csv")
    assert frame[names].rows() == rows
    lengths = [1 + "".join(row).count("\n") for row in rows]
    assert frame[LINE].to_list() == np.cumsum([2, *lengths[:-1]]).tolist()


@pytest.mark.parametrize("last", ["c,ok\n", 'c,"fine"\n', 'c,"again\n', ""])
def test_an_open_quote_is_refused_where_it_opens(last):
    with pytest.raises(natac.NatacError, match="line 3: a quote opens here"):
        rows_of(saved('plan,note\na,ok\nb,"oops\n' + last))


def test_a_header_that_can_not_be_used_is_named():
    with pytest.raises(natac.NatacError, match="line 1: a quote opens here"):
        rows_of(saved('plan,"note\na,ok\n'))
    with pytest.raises(natac.NatacError, match="like a pattern"):
        rows_of(saved("plan,^a$\na,ok\n"))


def test_stray_quotes_are_text_unless_they_swallow_rows():
    frame, _ = rows_of(saved('plan,note\na,5" disk\nb, "x, y" \nc,3" disk\n'))
    assert frame["note"].to_list() == ['5" disk', "x, y", '3" disk']
    with pytest.warns(natac.NatacWarning, match="line 2: one quoted cell holds 3 lines"):
        rows_of(saved('plan,note\na,"oops\nb,ok\nc,disk 3"\n'))


@pytest.mark.parametrize("gap", ['""', "", " "])
def test_an_empty_cell_of_a_lone_column_is_a_row(gap):
    with pytest.warns(natac.NatacWarning, match="ends in 2 blank lines"):
        frame, _ = rows_of(saved(f"plan\nPro\n{gap}\nBasic\n\n\n"))
    assert frame["plan"].to_list() == ["Pro", None, "Basic"]


def test_empty_rows_are_kept_or_counted():
    table = pl.DataFrame({"a": [1, None, 3], "b": ["x", None, "z"]})
    table.write_parquet("table.parquet")
    table.write_ndjson("table.jsonl")
    table.write_csv("table.csv")
    assert len(rows_of("table.parquet")[0]) == len(rows_of("table.jsonl")[0]) == 3
    with pytest.warns(natac.NatacWarning, match="1 of 3 rows are empty"):
        assert rows_of("table.csv")[0][LINE].to_list() == [2, 4]


def test_a_workbook_keeps_every_digit_and_names_its_rows():
    with xlsxwriter.Workbook("log.xlsx") as book:
        book.add_worksheet("Read me").write(0, 0, "One row per action")
        sheet, dated = book.add_worksheet("March"), book.add_format({"num_format": "d/m/yy hh:mm"})
        sheet.write(0, 1, "Visits")
        sheet.write_row(2, 1, ["Episode", "step", "dose", "action", "reward"])
        for row, (day, dose, reward) in enumerate([(2, 2.125, 1e-12), (1, "n/a", 1 / 3)], 3):
            sheet.write_row(row, 1, ["007", None, dose, row, reward])
            sheet.write_datetime(row, 2, datetime(2024, 3, day, 9, 30), dated)
        book.add_worksheet("April").write_row(0, 0, ["action", "reward"])
    opened, rows, notes = read_log("log.xlsx")
    assert rows.reward.tolist() == [1 / 3, 1e-12]
    np.testing.assert_array_equal(rows.quantities[:, 0], [np.nan, 2.125])
    assert opened.schema.actions.labels == [3, 4]
    assert "Only sheet 'March' of log.xlsx is read, though ['April']" in notes[0]
    with pytest.raises(natac.NatacError, match="sheet 'March', row 5, column 'dose'"):
        read_log("log.xlsx", reward="dose")


def test_a_true_number_among_text_is_never_read_as_thousands():
    def rewards(*cells):
        with xlsxwriter.Workbook("log.xlsx") as book:
            sheet = book.add_worksheet()
            sheet.write_column(1, 2, ["action", "a", "b"])
            sheet.write_column(1, 3, ["reward", *cells])
        return read_log("log.xlsx", one_step=True)[1].reward.tolist()

    assert rewards("2.125", "1,5") == [2125, 1.5]
    assert rewards(2.125, "3") == [2.125, 3]
    with pytest.raises(natac.NatacError, match="not a usable number"):
        rewards(2.125, "1,5")


def test_a_workbook_s_times_of_day_do_not_hide_midnight():
    steps = {"step": [time(23, 50), time(0, 10)], "action": ["a", "b"]}
    pl.DataFrame(steps | {"episode": 1, "reward": 1e20}).write_excel("log.xlsx")
    with pytest.raises(natac.NatacError, match="midnight"):
        read_log("log.xlsx")


@pytest.mark.parametrize("suffix", ["parquet", "csv"])
def test_a_partition_s_folder_is_a_column(suffix):
    for region, action in (("North%20America", 1), ("EU", 2), ("__HIVE_DEFAULT_PARTITION__", 2)):
        folder = Path(f"lr=0.1/region={region}/action={action}")
        folder.mkdir(parents=True)
        getattr(pl.DataFrame({"reward": [0.5]}), f"write_{suffix}")(folder / f"0.{suffix}")
    Path("lr=0.1/metadata.json").write_text("{}")
    for source in ("lr=0.1", sorted(Path().glob(f"*/*/*/*.{suffix}"))):
        frame, names = rows_of(source, ["action", "reward"])
        assert names == ["reward", "region", "action"]
        assert frame[names[1:]].rows() == [("EU", 2), ("North America", 1), (None, 2)]


@pytest.mark.parametrize("batch_cells", [16, 32, batches.BATCH_CELLS])
def test_files_with_times_in_different_units_keep_their_order(batch_cells, monkeypatch):
    monkeypatch.setattr(batches, "BATCH_CELLS", batch_cells)
    for first, kind in enumerate([pl.Datetime("ns"), pl.Datetime("us"), pl.Date, pl.String]):
        days = [first, first + 4]
        steps = pl.Series([datetime(2024, 1, 1 + day) for day in days]).cast(kind)
        part = pl.DataFrame({"episode": 1, "step": steps, "action": ["a", "b"], "reward": days})
        part.write_parquet(f"{first}.parquet")
    assert read_log(".")[1].reward.tolist() == list(range(8))


def test_what_pandas_can_hold():
    count = np.arange(4)
    frame = pd.DataFrame(
        {
            "episode": [uuid.UUID(int=1)] * 4,
            "seconds": np.datetime64("2024-01-09", "s") - count * np.timedelta64(1, "D"),
            "quarter": pd.period_range("2023Q3", periods=4, freq="Q")[::-1],
            "waited": pd.Series([timedelta(days=9 - n) for n in range(4)], dtype="timedelta64[s]"),
            "zoned": pd.date_range("2024-01-01", periods=4, tz="Europe/Paris")[::-1],
            "band": pd.cut(count, [-1, 1, 3]),
            "action": pd.Categorical([1, 2, 1, 2]),
            "reward": count,
        }
    )
    frame = frame.set_index("episode", drop=False).set_index("band", append=True)
    assert read_log(frame.reset_index(1), one_step=True, ignore="episode")[0].counts["rows"] == 4
    for step in ("seconds", "quarter", "waited", "zoned"):
        opened, rows, _ = read_log(frame, step=step)
        assert rows.reward.tolist() == [3, 2, 1, 0]
    assert opened.schema.to_json()["categories"] == {"band": ["(-1, 1]", "(1, 3]"]}


def test_a_number_in_json_is_one_whatever_the_decimal_mark():
    records = [{"action": "a", "reward": 2.125}, {"action": "b", "reward": 3}]
    source = saved("\n".join(map(json.dumps, records)), "log.jsonl")
    assert read_log(source, one_step=True, decimal="comma")[1].reward.tolist() == [2.125, 3]


def test_a_file_that_is_no_table_is_named_for_what_it_is():
    with closing(sqlite3.connect("log.db")) as database:
        database.execute("create table log (action, reward)")
    episodes = [{"actions": [0], "rewards": [1]}, {"steps": [{"action": 0, "reward": 1}]}]
    for source, cause in [
        ("log.db", "SQLite database"),
        (saved(b"PK\x03\x04\x14\x00\xff", "cut.xlsm"), "does not open as a workbook"),
        (saved(b"PK\x03\x04\x14\x00\xff", "book.csv"), "a zip archive or a workbook"),
        (saved(json.dumps(episodes[0]), "lists.jsonl"), "as a whole episode does"),
        (saved(json.dumps(episodes[1]), "records.jsonl"), "as a whole episode does"),
        (pl.DataFrame(episodes[:1]), "as a whole episode does"),
    ]:
        with pytest.raises(natac.NatacError, match=cause):
            read_log(source)


@pytest.fixture
def minari_folders(monkeypatch, tmp_path):
    import minari
    from gymnasium import spaces
    from minari.data_collector import EpisodeBuffer

    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))
    episode = EpisodeBuffer(
        observations={"room": np.array([0, 1, 2]), "mission": ["go", "go", "stop"]},
        actions=np.array([0, 1]),
        rewards=[0.0, 1.0],
        terminations=[False, True],
        truncations=[False, False],
        infos={"action_mask": np.array([[1, 0], [1, 1], [0, 0]], np.int8)},
    )
    seen = spaces.Dict(room=spaces.Discrete(3), mission=spaces.Text(9))
    for name in ("one-v0", "two-v0"):
        minari.create_dataset_from_buffers(
            name, [episode], observation_space=seen, action_space=spaces.Discrete(2)
        )
    return [tmp_path / "one-v0", tmp_path / "two-v0"]


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_minari_datasets_with_text_and_masks(minari_folders):
    opened, rows, _ = read_log(minari_folders)
    assert opened.counts["episodes"] == 2
    assert opened.schema.state_columns == ["room", "mission"]
    assert rows.allowed.tolist() == [[True, False], [True, True]] * 2


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_minari_dataset_with_box_actions_is_of_amounts(minari_folders):
    import minari
    from gymnasium import spaces
    from minari.data_collector import EpisodeBuffer

    amounts, box = np.float32([[0.1, -1], [0.5, 0.3]]), spaces.Box(-1, 1, (2,))
    ends = {"terminations": [False, False], "truncations": [False, True]}
    episode = EpisodeBuffer(
        observations=np.eye(3, 2, dtype="f") / 2, actions=amounts, rewards=[0.0, 1.0], **ends
    )
    minari.create_dataset_from_buffers("box-v0", [episode], observation_space=box, action_space=box)
    opened, rows, _ = read_log("box-v0")
    assert list(opened.schema.amounts) == ["action_0", "action_1"]
    assert rows.amount[:2].tolist() == [[0.1, -1], [0.5, 0.3]]


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_minari_dataset_that_does_not_open_says_why(minari_folders):
    arrays = minari_folders[0] / "data/main_data.hdf5"
    record = minari_folders[1] / "data/metadata.json"
    arrays.write_bytes(arrays.read_bytes()[:2000])
    record.write_text(json.dumps(json.loads(record.read_text()) | {"minari_version": "99.0.0"}))
    for source, cause in [("one-v0", "truncated file"), ("two-v0", "99.0.0"), ("no-v0", "neither")]:
        with pytest.raises(natac.NatacError, match=cause):
            read_log(source)
