from importlib import import_module
from pathlib import Path

import polars as pl

from benchmarks import race_tables as tables


def straight_runs(name, task, seconds, final, seeds=tables.SEEDS):
    """Ten checks on a straight line from 0 to `final`. The seeds differ, and average to it."""
    return [
        {"task": task, "name": name, "seed": seed, "steps": 100 * check}
        | {"seconds": seconds * check / 10, "return": final * check / 10 + 50 * (seed - 1)}
        for seed in seeds
        for check in range(1, 11)
    ]


def test_a_head_start_is_measured_at_90_percent_of_the_lower_final_return():
    rows = []
    for task, seconds in zip(tables.TASKS, (10, 20, 40), strict=True):
        rows += straight_runs("natac", task, 10, final=3000)
        rows += straight_runs("SB3 PPO", task, seconds, final=1000)
    line = tables.head_starts(pl.DataFrame(rows)).splitlines()[2]
    assert line == "| SB3 PPO | 3 s, 9 s: 3.0× | 3 s, 18 s: 6.0× | 3 s, 36 s: 12.0× | 6.0× |"


def test_a_contender_shows_only_once_all_its_seeds_ran():
    task = tables.TASKS[0]
    rows = straight_runs("natac", task, 10, 3000) + straight_runs("SB3 PPO", task, 9, 900, [0, 1])
    table = tables.outcomes(tables.finished(pl.DataFrame(rows)), [task], ["natac", "SB3 PPO"])
    assert table.splitlines()[2:] == [
        "| natac | 3,000 (2,950 / 3,000 / 3,050) in 10.0 s |",
        "| SB3 PPO | not run |",
    ]


def test_the_race_reads_back_the_points_that_it_saved(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(Path(tables.__file__).parent)
    race, path = import_module("race"), tmp_path / "race.csv"
    assert race.read_points(path).is_empty()
    rows = straight_runs("natac", tables.TASKS[0], 10, 3000)
    pl.DataFrame(rows, race.COLUMNS).write_csv(path)
    assert race.read_points(path).to_dicts() == rows
