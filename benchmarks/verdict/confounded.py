"""Does the verdict hold on confounded logs? For each family, `fit` and `score` on 15 logs.

It can be stopped and started again: each log's result is kept in results/confounded.csv.
"""

import argparse
import tempfile
import warnings
from functools import cache
from itertools import product

import numpy as np
import polars as pl

import natac
from benchmarks.runner import Results, markdown
from benchmarks.verdict.confounded_logs import EXTRA, FAMILIES, HELD_OUT


@cache
def family_and_truth(name):
    family = (FAMILIES | EXTRA)[name]()
    actions = family.logger(family.people(np.random.default_rng(0), 300)).shape[1]
    return family, family.gain(lambda frame: np.eye(actions)[1 * family.rule(frame)], precise=True)


def trial(name, seed, command):
    family, truth = family_and_truth(name)
    log = family.log(seed)
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(action="ignore"):
        if command == "score":
            result = natac.score(log, policy=lambda frame: 1 * family.rule(frame), **family.options)
        else:
            run = natac.fit(log, out=folder, **family.options)
            result, truth = run.result, family.gain(run.policy.probabilities)
    numbers = result["gain"] | {"truth": truth}
    cells = {f"{command}_{key}": round(number, 5) for key, number in numbers.items()}
    return cells | {f"{command}_verdict": "held back" if result["held_back"] else result["verdict"]}


def both(name, seed):
    return trial(name, seed, "score") | trial(name, seed, "fit")


def table(results):
    def better(command):
        return pl.col(f"{command}_verdict") == "better"

    low, truth, high = pl.col("score_low"), pl.col("score_truth"), pl.col("score_high")
    counts = {
        "logs": pl.len(),
        "`score`: covered": truth.is_between(low, high).sum(),
        "`score`: `better`": better("score").sum(),
        "`fit`: `better`": better("fit").sum(),
        "`fit`: overclaimed": (better("fit") & (pl.col("fit_low") > pl.col("fit_truth"))).sum(),
    }
    means = {
        "the rule's true gain": truth.mean(),
        "its estimate": pl.col("score_value").mean(),
        "median width": (high - low).median(),
        "`fit`'s true gain": pl.col("fit_truth").mean(),
        "`fit`'s estimate": pl.col("fit_value").mean(),
    }
    rows = results.group_by("family", maintain_order=True).agg(**counts, **means)
    lines = []
    for name, *cells in rows.iter_rows():
        shown = [f"{x:.3f}" if isinstance(x, float) else str(x) for x in cells]
        lines.append([name + " (held out)" * (name in HELD_OUT), *shown])
    lines.append(["all", *map(str, results.select(**counts).row(0)), *[""] * len(means)])
    return markdown(rows.columns, lines)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("families", nargs="*", default=list(FAMILIES))
    parser.add_argument("--logs", type=int, default=15)
    parser.add_argument("--first-seed", type=int, default=0, help="tuning used 1000 and up")
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--results", default="confounded.csv")
    args = parser.parse_args()
    results = Results(args.results, "family", "seed")
    seeds = range(args.first_seed, args.first_seed + args.logs)
    results.fill(both, product(args.families, seeds), args.workers, in_processes=True)
    print(table(results.frame()))


if __name__ == "__main__":
    main()
