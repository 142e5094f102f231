"""Do budgets and guardrails hold on new rows, and how much of the best gain within them is kept?"""

import argparse
import tempfile
import time

import polars as pl

import natac
from benchmarks.fit.outcome_logs import OUTCOMES, Offers
from benchmarks.runner import Results, markdown

SETTINGS = {"one step": (1, 5000), "episodes": (4, 2000)}
"""Steps, and episodes."""
TOLERANCE = 0.03


def measure(bound, setting, depth, seed):
    """The budget is halfway from nothing to what the best policy without one spends."""
    steps, episodes = SETTINGS[setting]
    world, (outcome, sign) = Offers(seed, steps), (1, 1) if bound == "budget" else (2, -1)
    logged = world.values(world.logging_policy).mean(axis=1)
    if bound == "budget":
        level = round(world.values(weights=[1, 0, 0])[outcome].mean() / 2, 2)
        flags = {"at_most": {"spend": level}, "ignore": "satisfaction"}
    else:
        level, flags = logged[outcome], {"at_least": "satisfaction=logged", "ignore": "spend"}
    log, began = world.log(episodes), time.process_time()
    with tempfile.TemporaryDirectory() as folder:
        run = natac.fit(log, depth=depth or None, out=folder, **world.options, **flags)
    seconds, own = time.process_time() - began, world.values(world.acting(run.policy)).mean(axis=1)
    (low, high), found = (
        world.extremes(outcome),
        run.result["outcomes"][OUTCOMES[outcome]]["policy"],
    )
    return {
        "excess": round(sign * (own[outcome] - level) / (high - low), 4),
        "gain": round(own[0] - logged[0], 4),
        "best_gain": round(world.best_within(outcome, sign, level) - logged[0], 4),
        "covered": found["low"] <= own[outcome] <= found["high"],
        "seconds": round(seconds, 1),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--logs", type=int, default=20)
    parser.add_argument("--first-seed", type=int, default=0, help="tuning used 1000 and up")
    parser.add_argument("--depth", type=int, default=0)
    parser.add_argument("--settings", nargs="+", default=list(SETTINGS), choices=SETTINGS)
    parser.add_argument("--results", default="bounds.csv")
    args = parser.parse_args()
    results, seeds = (
        Results(args.results, "bound", "setting", "depth", "seed"),
        range(args.first_seed, args.first_seed + args.logs),
    )
    jobs = [
        (x, y, args.depth, z) for z in seeds for y in args.settings for x in ("budget", "guardrail")
    ]
    results.fill(measure, jobs, in_processes=True)
    kept = pl.col("gain") / pl.col("best_gain")
    table = (
        results.frame()
        .filter(pl.col("seed").is_in(seeds))
        .group_by("bound", "setting", "depth", maintain_order=True)
        .agg(
            pl.len().alias("logs"),
            (pl.col("excess") <= TOLERANCE).sum().alias("within 3%"),
            pl.col("excess").max().round(3).alias("largest excess"),
            (pl.col("gain").sum() / pl.col("best_gain").sum()).round(2).alias("of the best gain"),
            kept.min().round(2).alias("at worst"),
            pl.col("covered").sum(),
            pl.col("seconds").mean().round(1).alias("CPU-seconds"),
        )
    )
    print(markdown(table.columns, table.rows()))


if __name__ == "__main__":
    main()
