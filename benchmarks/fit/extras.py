"""What `--count` saves and what `--outcomes` costs, in CPU-seconds, on `outcome_logs`."""

import argparse
import tempfile
import time

import numpy as np
import polars as pl

import natac
from benchmarks.fit.outcome_logs import Offers
from benchmarks.runner import Results, markdown

TALLIED = {"few states": (200_000, 3, 3), "many states": (40_000, 6, 3)}
"""Decisions, and how many of the table's columns are kept, in how many bands."""
WITH_OUTCOMES = {"one step": (1, 4000), "episodes": (4, 1000)}


def timed(log, **options):
    began = time.process_time()
    with tempfile.TemporaryDirectory() as folder:
        result = natac.fit(log, out=folder, **options).result
    return result, round(time.process_time() - began, 2)


def warmed_up():
    """So that no timing pays for the imports."""
    timed(Offers(1).log(60), one_step=True, outcomes="spend,satisfaction")


def tallied(kind, seed):
    (decisions, columns, bands), world = TALLIED[kind], Offers(seed)
    label, *numbers = world.table.columns[:columns]
    banded = pl.col(numbers).rank("min") * bands // (decisions + 1)
    log = world.log(decisions).select(label, banded, "action", pl.col("reward") > 0.5)
    short = log.group_by(pl.all()).len().sort(pl.all())
    warmed_up()
    (whole, slow), (found, quick) = (
        timed(log, one_step=True),
        timed(short, one_step=True, count="len"),
    )
    ours, theirs = found["gain"], whole["gain"]
    return {
        "rows": len(short),
        "gap in half-widths": round(
            2 * (ours["value"] - theirs["value"]) / (theirs["high"] - theirs["low"]), 2
        ),
        "ratio of widths": round(
            (ours["high"] - ours["low"]) / (theirs["high"] - theirs["low"]), 2
        ),
        "expanded": slow,
        "with --count": quick,
        "as many plain rows": timed(log.head(len(short)), one_step=True)[1],
    }


def with_outcomes(kind, seed):
    steps, episodes = WITH_OUTCOMES[kind]
    world = Offers(seed, steps)
    log = world.log(episodes).with_columns(complained=pl.col("satisfaction") < -1)
    further = ["spend", "satisfaction", "complained"]
    warmed_up()
    plain, more = (
        timed(log, **{flag: further}, **world.options)[1] for flag in ("ignore", "outcomes")
    )
    return {"without": plain, "with three": more, "ratio": np.round(more / plain, 2)}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--seeds", type=int, nargs="+", default=[0, 1], help="tuning used 1000 and up"
    )
    parser.add_argument("--prefix", default="", help="of the results' files")
    args = parser.parse_args()
    for name, measure, kinds in (
        ("count", tallied, TALLIED),
        ("outcomes", with_outcomes, WITH_OUTCOMES),
    ):
        results = Results(f"{args.prefix}{name}_times.csv", "kind", "seed")
        results.fill(measure, [(x, y) for x in kinds for y in args.seeds], in_processes=True)
        print(markdown(results.frame().columns, results.frame().rows()), end="\n\n")


if __name__ == "__main__":
    main()
