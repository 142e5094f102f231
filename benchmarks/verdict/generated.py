"""Does `fit`'s verdict hold on logs drawn at random? Each seed gives one log with nothing to gain,
and one with an effect.

Seeds from 1000 up are for tuning. Seeds 200 to 299 use kinds of function that tuning never saw.
It can be stopped and started again: each log's result is kept in results/generated.csv.
"""

import argparse
import tempfile
import time
import warnings
from itertools import product

import polars as pl

import natac
from benchmarks.runner import Results, markdown
from benchmarks.verdict import random_functions
from benchmarks.verdict.generated_logs import World

LATE_SEEDS = range(200, 300)


def world_of(seed, has_effect):
    kinds = "LATE_KINDS" if seed in LATE_SEEDS else "TUNING_KINDS"
    return World(seed, has_effect, getattr(random_functions, kinds))


def trial(seed, has_effect):
    world = world_of(seed, has_effect)
    log, began = world.log(), time.process_time()
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(action="ignore"):
        run = natac.fit(log, out=folder, **world.options)
    cpu, result = time.process_time() - began, run.result
    numbers = [*map(result["gain"].get, ("value", "low", "high")), world.gain(run.policy)]
    verdict = "held back" if result["held_back"] else result["verdict"]
    traits = {"setting": world.setting, "actions": world.actions, "rows": len(log)}
    figures = dict(
        zip(("value", "low", "high", "truth"), (round(x, 5) for x in numbers), strict=True)
    )
    return traits | {"verdict": verdict, **figures, "cpu": round(cpu, 1)}


def table(results):
    low, truth, high, verdict = map(pl.col, ("low", "truth", "high", "verdict"))
    better = verdict == "better"
    counts = {
        "logs": pl.len(),
        "covered": truth.is_between(low, high).sum(),
        "rightly `better`": (better & (low <= truth)).sum(),
        "overclaimed": (better & (low > truth)).sum(),
        "held back": (verdict == "held back").sum(),
        "mean true gain": truth.mean().round(3),
        "median width": (high - low).median().round(3),
    }
    late = pl.col("seed").is_in(LATE_SEEDS)
    parts = {name: pl.col("setting") == name for name in ("labels", "episodes", "amounts")}
    parts |= {"kinds of function tuned on": ~late, "later kinds": late, "all": True}
    lines = []
    for (effect, kind), (name, part) in product(enumerate(["no effect", "effect"]), parts.items()):
        if len(own := results.filter(part, has_effect=effect)):
            lines.append([kind, name, *map(str, own.select(**counts).row(0))])
    return markdown(["", "", *counts], lines)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--logs", type=int, default=300)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--effects", type=int, nargs="+", default=[0, 1], choices=[0, 1])
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--results", default="generated.csv")
    args = parser.parse_args()
    results = Results(args.results, "seed", "has_effect")
    seeds = range(args.first_seed, args.first_seed + args.logs)
    results.fill(trial, product(seeds, args.effects), args.workers, in_processes=True)
    print(table(results.frame()))


if __name__ == "__main__":
    main()
