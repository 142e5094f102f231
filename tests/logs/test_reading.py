"""A file as users save it gives the same episodes as a clean one, or an error that says why."""

import gzip
import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal

import natac
from benchmarks.fit.known_logs import Boat, Table
from natac.logs.columns import Columns
from natac.logs.read import open_log
from natac.logs.readers import batches

from support import saved

CLEAN = """\
episode,step,plan,dose,action,reward
007,9,Pro,1.5,1,0.5
007,10,Café,2.25,2,1200
7,1,Pro,,1,-1
8,1,Café,0.5,2,0
8,2,Pro,4,,
"""
HEADER, *LINES = CLEAN.splitlines()


def read(source, **columns):
    with open_log(source, Columns(**columns), 0) as opened:
        return opened.log.shards[0], opened


def dated(*dates):
    cells = [line.split(",") for line in LINES]
    rows = [
        f'{row[0]},"{date}",{",".join(row[2:])}' for row, date in zip(cells, dates, strict=True)
    ]
    return "\n".join([HEADER, *rows])


def assert_same_as_clean(source, **columns):
    rows, clean = read(source, **columns)[0], read(saved(CLEAN, "clean.csv"))[0]
    for name, array in clean.arrays().items():
        # Steps that are times also adjust the verdict, and the rows may be in any order.
        if not name.startswith(("context", "position")):
            assert_array_equal(getattr(rows, name), array, err_msg=name)


def test_the_clean_file():
    rows, opened = read(saved(CLEAN))
    assert rows.reward.tolist() == [0.5, 1200, -1, 0, 0]
    assert rows.action.tolist() == [0, 1, 0, 1, -1]
    assert rows.terminal.tolist() == [False, True, True, False, False]
    assert rows.linked.tolist() == [True, False, False, True, False]
    assert_array_equal(rows.quantities[:, 0], [1.5, 2.25, np.nan, 0.5, 4])
    assert opened.schema.to_json()["categories"] == {"plan": ["Café", "Pro"]}
    expected = {
        "episodes": 3,
        "rows": 4,
        "closing_rows": 1,
        "rows_without_outcome": 0,
        "missing": {"dose": 1},
        "found": [],
        "adjusted": [],
        "unit": None,
        "reward": "reward",
        "incomplete": {},
    }
    assert {key: opened.counts[key] for key in expected} == expected


GERMAN = CLEAN.replace(",", ";").replace(".", ",")
VARIANTS = {
    "windows": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "old mac": CLEAN.replace("\n", "\r"),
    "tabs": CLEAN.replace(",", "\t"),
    "decimal commas": "sep=;\n" + GERMAN.replace("1200", "1.200,00"),
    "thousands told by the other cells": GERMAN.replace("1200", "1.200"),
    "money": CLEAN.replace("1200", '"$1,200.00"').replace("-1", "($1.00)"),
    "percent": CLEAN.replace("1,0.5\n7", "1,50%\n7").replace("1,0.5\n0", "1,50%\n0"),
    "title": 'Doses, by action\n"March\n\n' + CLEAN,
    "blank rows": CLEAN.replace("\n7,", "\n\n,,,,,\n7,") + "\n \n",
    "padding": CLEAN.replace(",", " , "),
    "trailing separators": CLEAN.replace("\n", ",,\n"),
    "upper case": CLEAN.upper(),
    "mixed case": CLEAN.replace("7,1,Pro", "7,1,pro"),
    "accents apart": CLEAN.replace("é", "e\u0301", 1),
    "full-width letters": CLEAN.replace("7,1,Pro", "7,1,Ｐｒｏ").replace("reward", "ｒｅｗａｒｄ"),
    "shuffled": "\n".join([HEADER, *(LINES[i] for i in (4, 1, 2, 3, 0))]),
    "actions as floats": CLEAN.replace(",1,-1", ",1.0,-1"),
    "written by R": CLEAN.replace("Pro,,", "Pro,NA,").replace("4,,", "4,NA,NA"),
    "index column": "\n".join(["," + HEADER, *(f"{n},{line}" for n, line in enumerate(LINES))]),
    "iso times": dated(
        "2024-01-31T23:00+02:00", "2024-01-31T22:00Z", *["2024-03-01"] * 2, "2024-10-01"
    ),
    "day first": dated("31/01/2024", "01/02/2024", "1/1/2024", "02/01/2024", "01/02/2024"),
    "month first": dated("1/31/24 9:00 AM", "1/31/24 1:00 PM", "1/1/24", "1/2/24", "2/1/24"),
    "month names": dated("Mar 5, 2024", "Apr 1, 2024", "5 May 2024", "9-Dec-2023", "1-Feb-2024"),
}


@pytest.mark.filterwarnings("ignore::natac.NatacWarning")
@pytest.mark.parametrize("variant", VARIANTS)
def test_a_variant_reads_like_the_clean_file(variant):
    assert_same_as_clean(saved(VARIANTS[variant]))


def test_other_formats_read_like_the_clean_file():
    frame = pl.read_csv(saved(CLEAN), schema_overrides={"episode": pl.String})
    frame.write_parquet("log[1].parquet")
    assert_same_as_clean(frame)
    assert_same_as_clean("log[1].parquet")
    assert_same_as_clean(pd.read_csv("log.csv", dtype={"episode": str}).set_index("episode"))
    assert_same_as_clean(saved(gzip.compress(CLEAN.encode()), "log[2].csv.gz"))
    assert_same_as_clean(saved(CLEAN.encode("utf-16")), encoding="utf-16")
    records = ({key: x for key, x in row.items() if x is not None} for row in frame.to_dicts())
    assert_same_as_clean(saved("\n".join(map(json.dumps, records)), "log.jsonl"))


AMBIGUOUS_DATES = dated("01/02/2024", "02/01/2024", "01/01/2024", "01/01/2024", "02/02/2024")
FAULTS = {
    "line 3, column 'dose': '2.2.5' is not a usable number": CLEAN.replace("2.25", "2.2.5"),
    "line 3, column 'reward': 'n/a' is no reward": CLEAN.replace("1200", "n/a"),
    "line 3, column 'reward': 'inf' is not a usable number": CLEAN.replace("1200", "inf"),
    "line 4, column 'action': there is a reward but no action": CLEAN.replace(",1,-1", ",,-1"),
    "line 4, column 'episode': an empty cell": CLEAN.replace("\n7,", "\n,"),
    "line 3: step 9 of episode 007 is also at log.csv, line 2": CLEAN.replace(",10,", ",9,"),
    "line 7, column 'episode': 'Total' looks like": CLEAN + "Total,23,,8.25,6,1199.5\n",
    "line 2 has 7 cells where the header has 6": CLEAN.replace("1.5", "1,5"),
    "line 6: the row has no action or reward": CLEAN.replace("8,2", "8,0"),
    "--date-order": AMBIGUOUS_DATES,
    "'1,200' reads two ways; say --decimal": 'episode,action,reward\n1,a,"1,200"\n2,b,3\n',
    "--encoding": CLEAN.encode("cp1252"),
    "no column 'action' (name the right one with --action); it has: ep": CLEAN.replace(
        "action", "move"
    ),
    "two columns named 'plan'": CLEAN.replace("dose", "plan"),
    "--one-step": CLEAN.replace("episode", "patient"),
    "is empty": "",
    "no rows": HEADER,
    "fewer than two actions": "episode,action,reward\n1,a,1\n2,a,2\n",
    "'0' must be a probability above 0": "episode,action,reward,propensity\n1,a,1,1e-6\n2,b,2,0\n",
    "'1.5' must be a probability": "episode,action,reward,propensity\n1,a,1,1.5\n2,b,2,1\n",
    "line 2: the episode is flagged as ending": CLEAN.replace("dose", "terminated")
    .replace("1.5", "yes")
    .replace("2.25", "no")
    .replace("0.5", "0")
    .replace(",4,", ",0,"),
    "line 3: the logged action is closed": "episode,action,reward,allowed_b\n1,a,1,1\n1,b,2,0\n",
    "600 distinct values, but actions are labels": "episode,action,reward\n"
    + "".join(f"1,{n / 7},0\n" for n in range(600)),
}


@pytest.mark.filterwarnings("ignore::natac.NatacWarning")
@pytest.mark.parametrize("message", FAULTS)
def test_a_fault_is_refused_with_its_place_and_cure(message):
    with pytest.raises(natac.NatacError, match=re.escape(message)):
        read(saved(FAULTS[message]))


def test_a_stray_full_stop_in_a_label_is_pointed_out():
    with pytest.warns(natac.NatacWarning, match=r"'Pro\.' and 'Pro' count as two"):
        read(saved(CLEAN.replace("7,1,Pro", "7,1,Pro.")))


def test_the_named_cure_works():
    assert_same_as_clean(saved(AMBIGUOUS_DATES), date_order="mdy")
    assert read(saved(AMBIGUOUS_DATES), date_order="dmy")[0].reward[0] == 1200
    ambiguous = saved('episode,x,action,reward\n1,1,a,"1,200"\n2,2,b,3\n')
    assert [read(ambiguous, decimal=x)[0].reward[0] for x in ("point", "comma")] == [1200, 1.2]
    assert read(saved(CLEAN.replace("2.25", "2+")), categorical="dose")[1].layout.quantities == []


def test_end_flags_split_a_log_with_no_episode_column():
    text = "x,action,reward,terminated,truncated\n"
    text += "1,a,1,1,0\n2,b,2,0,1\n3,,,0,1\n4,a,3,0,0\n5,b,4,0,0\n"
    rows, opened = read(saved(text))
    assert rows.step.tolist() == [0, 0, 1, 0, 1]
    assert rows.linked.tolist() == [False, True, False, True, False]
    assert opened.counts["rows_without_outcome"] == 1


def test_columns_that_are_no_state_are_left_out_and_named():
    rng = np.random.default_rng(0)
    reward, x = rng.normal(size=(2, 50))
    columns = {"x": x, "next_x": x, "profit": 2 * reward, "note": [f"call {n}" for n in range(50)]}
    log = pl.DataFrame(
        columns | {"seen": "2024-01-05", "action": rng.random(50) < 0.5, "reward": reward}
    )
    with pytest.warns(natac.NatacWarning) as caught:
        assert read(log, one_step=True)[1].schema.state_columns == ["x"]
    assert [str(x.message).split("'")[1] for x in caught] == ["note", "seen", "next_x", "profit"]


@pytest.mark.parametrize("chance", [0.3, 0.8])
def test_the_probability_of_action_one_is_noticed(chance, recwarn):
    action = np.random.default_rng(0).random(2000) < chance
    log = pl.DataFrame({"state": 1, "action": action, "reward": 0})
    read(log.with_columns(propensity=np.where(action, chance, 1 - chance)), one_step=True)
    assert not recwarn
    with pytest.warns(natac.NatacWarning, match="disagree"):
        read(log.with_columns(propensity=chance), one_step=True)


def test_two_episodes_that_agree_by_chance_do_not_discredit_true_propensities(recwarn):
    """Twelve heads in twenty tosses, twice. The same share of 10,000 tosses is no chance."""

    def tosses(steps):
        action = np.tile(np.arange(steps) % 5 < 3, 2)
        episode = np.repeat([0, 1], steps)
        log = {"episode": episode, "state": 1, "action": action, "reward": 0, "propensity": 0.5}
        return pl.DataFrame(log)

    read(tosses(20))
    assert not [x for x in recwarn if "disagree" in str(x.message)]
    with pytest.warns(natac.NatacWarning, match="disagree"):
        read(tosses(10_000))


def test_a_minari_dataset(monkeypatch, tmp_path, recwarn):
    import gymnasium as gym
    import minari
    from minari.data_collector import EpisodeBuffer

    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))
    episodes = [
        EpisodeBuffer(
            observations=np.array([0, 4, 8]),
            actions=np.array([1, 2]),
            rewards=[0.0, 1.0],
            terminations=[False, ends],
            truncations=[False, not ends],
        )
        for ends in (True, False)
    ]
    dataset = minari.create_dataset_from_buffers(
        "lake/tiny-v0", episodes, gym.make("FrozenLake-v1")
    )
    for source in (dataset, "lake/tiny-v0", tmp_path / "lake/tiny-v0"):
        rows, opened = read(source)
        assert opened.schema.by_name(rows.states)["state"].tolist() == [0, 4, 0, 4, 8]
        assert rows.terminal.tolist() == [False, True, False, False, False]


@pytest.mark.parametrize("batch_cells", [batches.BATCH_CELLS, 2000])
def test_a_log_split_over_files_gives_the_same_result_as_one_file(batch_cells, monkeypatch):
    monkeypatch.setattr(batches, "BATCH_CELLS", batch_cells)
    log = Boat().log(75, seed=0)  # In step order, so every episode crosses the files.
    log.write_parquet("whole.parquet")
    Path("parts").mkdir()
    for number, part in enumerate(log.iter_slices(60)):
        part.write_parquet(f"parts/part-{number}.parquet")
    whole, parts = (natac.fit(x, iterations=1) for x in ("whole.parquet", "parts"))
    assert_array_equal(whole.policy.probabilities(log), parts.policy.probabilities(log))
    assert whole.result["gain"] == parts.result["gain"]


def test_shards_on_disk_give_the_policy_that_memory_does(monkeypatch):
    lake = Table.of("FrozenLake-v1")
    log = lake.log(lake.mdp(0.99).uniform_policy(), 3000, seed=0).sample(
        fraction=1, shuffle=True, seed=0
    )
    in_memory = natac.fit(log)
    monkeypatch.setattr(batches, "BATCH_CELLS", 24_000)
    with open_log(log, Columns(), 0) as opened:
        assert len(opened.log.shards) > 5
    on_disk = natac.fit(log)
    assert on_disk.policy.probabilities(log) == pytest.approx(
        in_memory.policy.probabilities(log), abs=1e-4
    )
    assert on_disk.result["logged"]["value"] == pytest.approx(in_memory.result["logged"]["value"])
