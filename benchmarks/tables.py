"""Is `fit` better than twenty lines of ridge or LightGBM? True values, as means of five logs.

It can be stopped and started again: each result is kept in results/tables.csv.
"""

import argparse
import tempfile
import warnings
from dataclasses import replace
from functools import cache, partial
from itertools import product
from pathlib import Path

import numpy as np
import polars as pl
from confounded_logs import patients
from peers.regressions import PEERS, greedy_policy
from table_logs import HELD_OUT, TUNED
from threadpoolctl import threadpool_limits

import natac

RESULTS = Path(__file__).parent / "results" / "tables.csv"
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
    found = {"value": round(value(policy), 4), "verdict": verdict}
    return {"task": name, "seed": seed, "learner": learner, **found}


def table(results):
    means = results.pivot("learner", index="task", values="value", aggregate_function="mean")
    means = means.with_columns((pl.col("natac") - pl.max_horizontal(*PEERS)).alias("lead"))
    wins = dict(results.group_by("task").agg((pl.col("verdict") == "better").sum()).rows())
    lines = [[*means.columns[:-1], "natac less the best", "`better`"], ["---"] * (means.width + 1)]
    for name, *values, lead in means.rows():
        label = name + " (held out)" * (name in HELD_OUT)
        lines.append([label, *(f"{x:.3f}" for x in values), f"{lead:+.3f}", str(wins[name])])
    *values, lead = means.filter(pl.col("task").is_in(TABLES)).drop("task").mean().row(0)
    if lead is not None:
        lines.append(["mean of the tables", *(f"{x:.3f}" for x in values), f"{lead:+.3f}", ""])
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", nargs="*", default=[*TABLES, *COURSES])
    parser.add_argument("--first-seed", type=int, default=0, help="tuning used 1000 and up")
    parser.add_argument("--results", type=Path, default=RESULTS)
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    rows = (
        pl.read_csv(args.results, infer_schema_length=None).to_dicts()
        if args.results.exists()
        else []
    )
    done = {(row["task"], row["seed"], row["learner"]) for row in rows}
    seeds = range(args.first_seed, args.first_seed + 5)
    for job in product(args.tasks, seeds, ["natac", *PEERS]):
        if job not in done:
            with threadpool_limits(1):
                rows.append(trial(*job))
            pl.DataFrame(rows, infer_schema_length=None).write_csv(args.results)
    print(table(pl.read_csv(args.results, infer_schema_length=None)))


if __name__ == "__main__":
    main()
