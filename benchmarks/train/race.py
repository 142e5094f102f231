"""natac beside its peers on the same cores. README.md says how. Run nothing else meanwhile."""

import argparse
import os
import re
from itertools import product
from pathlib import Path

import polars as pl

from benchmarks.runner import FOLDER, Results
from benchmarks.train import race_offline, race_online
from benchmarks.train import race_tables as tables
from benchmarks.train.race_offline import LOGS
from benchmarks.train.race_tables import COLLAPSED, ON_POLICY, SEEDS, SHORT_TASK, TASKS, UNTUNED_PPO

HERE = Path(__file__).parent
CONTENDERS = {
    SHORT_TASK: ("natac", *ON_POLICY),
    **dict.fromkeys(LOGS, ("natac", *race_offline.PEERS)),
    **dict.fromkeys(TASKS, ("natac", *ON_POLICY)),
    "Hopper-v5": ("natac", *ON_POLICY, UNTUNED_PPO),
}
# In the logs' case these are d3rlpy's updates, as many as in its tutorials.
STEPS = dict.fromkeys([SHORT_TASK, *LOGS], 100_000) | dict.fromkeys(TASKS, 1_000_000)
LONG_RUNS = {*product(TASKS, [*ON_POLICY, UNTUNED_PPO]), *product(LOGS, race_offline.PEERS)}
PARTS = ("curves", "clocks")


def runs(tasks):
    """Contenders take turns, so that a drift in the machine's speed falls on all alike."""
    for task in tasks:
        for seed, name in product(SEEDS, CONTENDERS[task]):
            yield (task, name, seed), (task, name) in LONG_RUNS


def arena(task):
    return race_offline if task in LOGS else race_online


def run_curves(tasks, points, share):
    def curve(task, name, seed):
        return arena(task).untimed_curve(name, task, seed, round(share * STEPS[task]))

    points.fill(curve, (run for run, is_long in runs(tasks) if is_long), os.cpu_count())


def run_clocks(tasks, points, paces, share):
    def timed_curve(task, name, seed):
        steps = round(share * STEPS[task])
        if task in LOGS:
            return race_offline.run_natac(task, seed)
        if name == "natac":
            return race_online.run_natac(task, seed, steps)
        return race_online.run_peer(name, task, seed, steps)

    for run, is_long in runs(tasks):
        if run[:2] in COLLAPSED:
            continue
        if is_long:
            paces.fill(lambda task, name, seed: arena(task).fastest_pace(name, task, seed), [run])
        else:
            points.fill(timed_curve, [run])


def raced(points):
    return [name for name in ("natac", *race_online.PEERS) if name in points["name"]]


def write_tables(points, page):
    logs = list(LOGS)
    made = {
        "returns": tables.outcomes(points, TASKS, raced(points)),
        "head starts": tables.head_starts(points),
        "short task": tables.times_to_top_score(points, CONTENDERS[SHORT_TASK]),
        "logs": tables.outcomes(points, logs, CONTENDERS[logs[0]]),
        "checkpoints": tables.best_checkpoints(points, logs, race_offline.PEERS),
    }
    print(*made.values(), sep="\n\n")
    if page:
        block = re.compile(r"(<!-- race: (.+?) -->\n).*?(<!-- end -->)", re.DOTALL)
        text = block.sub(lambda x: f"{x[1]}{made[x[2]]}\n{x[3]}", page.read_text("utf-8"))
        page.write_text(text, "utf-8")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tasks", nargs="*", choices=CONTENDERS, default=list(CONTENDERS))
    parser.add_argument("--parts", nargs="*", choices=PARTS, default=PARTS)
    parser.add_argument("--quick", action="store_true", help="try it at 2%% length, under runs/")
    args = parser.parse_args()
    out, share = (Path("runs/quick").resolve(), 0.02) if args.quick else (FOLDER, 1)
    points, paces = (
        Results(out / x, "task", "name", "seed") for x in ("race.csv", "race_paces.csv")
    )
    if "curves" in args.parts:
        run_curves(args.tasks, points, share)
    if "clocks" in args.parts:
        run_clocks(args.tasks, points, paces, share)
    ready = tables.finished(
        tables.with_paced_seconds(points.frame(seconds=pl.Float64), paces.frame())
    )
    write_tables(ready, None if args.quick else HERE.parents[1] / "docs" / "performance.md")
    if ready["task"].is_in(TASKS).any():
        tables.draw_curves(ready, raced(ready), out / "race.png")


if __name__ == "__main__":
    main()
