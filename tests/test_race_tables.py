import polars as pl

from benchmarks.runner import Results
from benchmarks.train import race_tables as tables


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
        for name in tables.ON_POLICY:
            rows += straight_runs(name, task, seconds, final=1000)
    rows += straight_runs(tables.UNTUNED_PPO, "Hopper-v5", 100, final=4500)
    assert tables.head_starts(pl.DataFrame(rows)).splitlines()[2:] == [
        "| SB3 PPO | 9 s, 60 s: 6.7× | 3 s, 18 s: 6.0× | 3 s, 36 s: 12.0× |",
        "| SB3 TRPO | 3 s, 9 s: 3.0× | 3 s, 18 s: 6.0× | 3 s, 36 s: 12.0× |",
        "| SBX PPO | not run | 3 s, 18 s: 6.0× | 3 s, 36 s: 12.0× |",
    ]


def test_the_short_task_is_timed_to_its_top_score():
    rows = straight_runs("natac", tables.SHORT_TASK, 10, final=1000)  # At 6, 5 and 5 seconds.
    line = tables.times_to_top_score(pl.DataFrame(rows), ["natac"]).splitlines()[2]
    assert line.startswith("| natac | 5.3 s |")


def test_a_contender_shows_only_once_all_its_seeds_ran():
    task = tables.TASKS[0]
    rows = straight_runs("natac", task, 10, 3000) + straight_runs("SB3 PPO", task, 9, 900, [0, 1])
    table = tables.outcomes(tables.finished(pl.DataFrame(rows)), [task], ["natac", "SB3 PPO"])
    assert table.splitlines()[2:] == [
        "| natac | 3,000 (2,950 / 3,000 / 3,050) in 10.0 s |",
        "| SB3 PPO | not run |",
    ]


def test_an_untimed_run_takes_the_best_start_and_pace_and_a_timed_one_keeps_its_clock():
    task = tables.TASKS[0]
    timed = straight_runs("natac", task, 10, 3000, [0])
    untimed = [row | {"seconds": None} for row in straight_runs("SB3 PPO", task, 9, 900, [0])]
    paces = [
        {"task": task, "name": name, "start_seconds": start, "steps_per_second": rate}
        for name in ("natac", "SB3 PPO")
        for start, rate in [(2.0, 25.0), (3.0, 50.0)]
    ]
    points = tables.with_paced_seconds(pl.DataFrame(timed + untimed), pl.DataFrame(paces))
    assert points["seconds"].to_list() == [*range(1, 11), *range(4, 24, 2)]


def test_a_benchmark_runs_only_what_its_results_lack(tmp_path):
    measured = []

    def measure(task, seed):
        measured.append(seed)
        return [{"seconds": None, "return": seed + x} for x in (0.25, 0.5)]

    for seeds in ([0], [0, 1]):
        results = Results(tmp_path / "race.csv", "task", "seed")
        results.fill(measure, [("a, b", seed) for seed in seeds])
    assert measured == [0, 1]
    assert results.frame().row(-1) == ("a, b", 1, None, 1.5)
