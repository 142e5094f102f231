"""Is `fit` better than twenty lines of ridge or LightGBM? True values, as means of five logs.

It can be stopped and started again: each result is kept in results/tables.csv.
"""

import argparse
import tempfile
from dataclasses import replace
from functools import cache, partial
from itertools import product

import numpy as np
import polars as pl

import natac
from benchmarks.fit.table_logs import HELD_OUT, TUNED
from benchmarks.peers.regressions import PEERS, greedy_policy
from benchmarks.runner import Results, markdown
from benchmarks.verdict.confounded_logs import patients

TABLES = TUNED | HELD_OUT
COURSES = {
    "patients, the doctors'": patients,
    "patients, randomised": lambda: replace(
        patients(), logger=lambda x: np.full((len(x), 3), 1 / 3)
    ),
}


@cache
def task_of(name):
    return (TABLES | COURSES)[name]()


def trial(name, seed, learner):
    task = task_of(name)
    log, verdict = task.log(seed), None
    value = partial(task.value, seed=seed) if name in TABLES else task.gain
    if learner == "natac":
        with tempfile.TemporaryDirectory() as folder:
            run = natac.fit(log, out=folder, one_step=name in TABLES)
        policy, verdict = run.policy.probabilities, run.result["verdict"]
    else:
        policy = greedy_policy(PEERS[learner], log)
    return {"value": round(value(policy), 4), "verdict": verdict}


def table(results):
    means = results.pivot("learner", index="task", values="value", aggregate_function="mean")
    means = means.with_columns((pl.col("natac") - pl.max_horizontal(*PEERS)).alias("lead"))
    wins = dict(results.group_by("task").agg((pl.col("verdict") == "better").sum()).rows())
    lines = []
    for name, *values, lead in means.rows():
        label = name + " (held out)" * (name in HELD_OUT)
        lines.append([label, *(f"{x:.3f}" for x in values), f"{lead:+.3f}", str(wins[name])])
    *values, lead = means.filter(pl.col("task").is_in(TABLES)).drop("task").mean().row(0)
    if lead is not None:
        lines.append(["mean of the tables", *(f"{x:.3f}" for x in values), f"{lead:+.3f}", ""])
    return markdown([*means.columns[:-1], "natac less the best", "`better`"], lines)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", nargs="*", default=[*TABLES, *COURSES])
    parser.add_argument("--first-seed", type=int, default=0, help="tuning used 1000 and up")
    parser.add_argument("--results", default="tables.csv")
    args = parser.parse_args()
    results = Results(args.results, "task", "seed", "learner")
    seeds = range(args.first_seed, args.first_seed + 5)
    results.fill(trial, product(args.tasks, seeds, ["natac", *PEERS]), workers=2, in_processes=True)
    print(table(results.frame()))


if __name__ == "__main__":
    main()
