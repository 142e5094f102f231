"""Does the verdict hold for two or three amounts, in one step and in ten?

Seeds from 1000 up are for tuning, and the others also use kinds of function that it never saw.
Each log's result is kept in results/several_amounts.csv.
"""

import argparse
import tempfile
import warnings

import polars as pl

import natac
from benchmarks.runner import Results, markdown
from benchmarks.verdict.amount_worlds import World

CLEAR = 0.2
"""A true gain of this many standard deviations of the logged episodes' returns."""


def trial(seed):
    world = World(seed)
    log = world.log()
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(action="ignore"):
        run = natac.fit(log, out=folder, **world.options)
        figures = run.result["gain"] | {"truth": world.gain(run.policy.act)}
    figures["spread"] = log["reward"].to_numpy().reshape(-1, world.steps).sum(axis=1).std()
    verdict = "held back" if run.result["held_back"] else run.result["verdict"]
    return {"steps": world.steps, "verdict": verdict} | {x: round(y, 4) for x, y in figures.items()}


def table(results):
    low, truth, high, verdict = map(pl.col, ("low", "truth", "high", "verdict"))
    better, is_clear = verdict == "better", truth >= CLEAR * pl.col("spread")
    counts = {
        "logs": pl.len(),
        "covered": truth.is_between(low, high).sum(),
        "overclaimed": (better & (low > truth)).sum(),
        "held back": (verdict == "held back").sum(),
        "with a clear gain": is_clear.sum(),
        "of those, `better`": (better & is_clear).sum(),
    }
    rows = results.group_by("steps").agg(**counts).sort("steps").rows()
    return markdown(["steps", *counts], [*rows, ("all", *results.select(**counts).row(0))])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--logs", type=int, default=100)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--results", default="several_amounts.csv")
    args = parser.parse_args()
    results = Results(args.results, "seed")
    seeds = range(args.first_seed, args.first_seed + args.logs)
    results.fill(trial, [(seed,) for seed in seeds], args.workers, in_processes=True)
    print(table(results.frame()))


if __name__ == "__main__":
    main()
