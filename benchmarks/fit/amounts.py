"""`fit --amount` beside LightGBM with the amount as a feature, and how often it overclaims.

It can be stopped and started again: each log's result is kept in results/amounts.csv.
"""

import argparse
import tempfile
import warnings
from itertools import product

import numpy as np
import polars as pl
from lightgbm import LGBMRegressor

import natac
from benchmarks.fit.amount_logs import GAMMA, NULLS, TASKS
from benchmarks.runner import Results, markdown

RACED_LOGS = 5
TRUTH_ROWS = 30_000


def lightgbm_policy(log, steps):
    """Untuned, with one sweep of fitted Q iteration for each step. It takes the best of 30 amounts
    over the middle 99% of those logged. Like natac's, the policy does not see the step."""
    names = [name for name in log.columns if name not in ("episode", "step", "action", "reward")]
    grid = np.linspace(*np.quantile(log["action"], [0.005, 0.995]), 30)
    words = {x: pl.Enum(log[x].unique().sort()) for x in names if log[x].dtype == pl.String}
    labelled = [names.index(name) for name in words]

    def matrix(frame, amounts):
        states = frame.cast(words).select(pl.col(names).to_physical()).to_numpy()
        return np.column_stack([states, np.broadcast_to(amounts, len(frame))])

    def table(frame):
        return np.column_stack([model.booster_.predict(matrix(frame, x)) for x in grid])

    goes_on, future = (np.arange(len(log)) + 1) % steps > 0, 0.0
    for sweep in range(steps):
        model = LGBMRegressor(n_jobs=1, verbose=-1)
        target = log["reward"].to_numpy() + GAMMA * goes_on * future
        model.fit(matrix(log, log["action"]), target, categorical_feature=labelled)
        if sweep < steps - 1:
            future = np.roll(table(log).max(axis=1), -1)
    return lambda frame: grid[table(frame).argmax(axis=1)]


def trial(name, seed):
    task = (TASKS | NULLS)[name]
    log, raced = task.log(seed), seed % 1000 < RACED_LOGS
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(action="ignore"):
        run = natac.fit(log, out=folder, **task.options)
        numbers = run.result["gain"] | {"truth": task.gain(run.policy.act, TRUTH_ROWS)}
    numbers["lightgbm"] = task.gain(lightgbm_policy(log, task.steps), TRUTH_ROWS) if raced else None
    verdict = "held back" if run.result["held_back"] else run.result["verdict"]
    rounded = {key: x if x is None else round(x, 4) for key, x in numbers.items()}
    return {**rounded, "verdict": verdict}


def summary(results):
    low, truth, high, peer = map(pl.col, ("low", "truth", "high", "lightgbm"))
    better = pl.col("verdict") == "better"
    columns = {
        "natac's true gain, on the raced logs": truth.filter(peer.is_not_null()).mean(),
        "LightGBM's": peer.cast(float).mean(),
        "logs": pl.len(),
        "true gain": truth.mean(),
        "its estimate": pl.col("value").mean(),
        "median width": (high - low).median(),
        "covered": truth.is_between(low, high).sum(),
        "held back": (pl.col("verdict") == "held back").sum(),
        "`better`": better.sum(),
        "overclaimed": (better & (low > truth)).sum(),
    }
    rows = results.group_by("task", maintain_order=True).agg(**columns)
    cells = ([f"{x:.2f}" if isinstance(x, float) else x for x in row] for row in rows.rows())
    return markdown(rows.columns, cells)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", nargs="*", default=list(TASKS), help=f"also: {list(NULLS)}")
    parser.add_argument("--logs", type=int, default=20)
    parser.add_argument("--first-seed", type=int, default=0, help="tuning used 1000 and up")
    parser.add_argument("--results", default="amounts.csv")
    args = parser.parse_args()
    results = Results(args.results, "task", "seed")
    seeds = range(args.first_seed, args.first_seed + args.logs)
    results.fill(trial, product(args.tasks, seeds), workers=2, in_processes=True)
    print(summary(results.frame()))


if __name__ == "__main__":
    main()
