"""`--limit` beside the true best rows, and `--depth 2` beside EconML's DRPolicyTree.

natac's part is run each time. The peer's results are kept in results/policy_trees.csv: delete rows
to redo them.
"""

import argparse
import tempfile
import warnings
from itertools import product

import numpy as np
import polars as pl

import natac
from benchmarks import peers
from benchmarks.fit.decision_logs import HELD_OUT, TASKS
from benchmarks.runner import Results

PEER_RESULTS = Results("policy_trees.csv", "task", "seed")
LIMIT, DEPTH = 0.2, 2
NEW_ROWS, ROWS_FOR_A_SHARE = 30_000, 100_000
CLEAR_EFFECTS = ["calls", "calls, confounded", "three offers", "churn", "wages"]


def new_rows(task, rows=NEW_ROWS):
    return task.people(np.random.default_rng(2), rows)


def fitted(task, seed, folder, frame, **options):
    """The run's result, and its probabilities on the frame."""
    run = natac.fit(task.log(seed), out=folder, overwrite=True, **task.options, **options)
    return run.result, run.policy.probabilities(frame)


def against_the_best_rows(task, frame, shares):
    """Gains are over the best that can be done without action 1, row by row."""
    means = task.means(frame)
    without = np.delete(means, 1, axis=1).max(axis=1)
    best = np.sort(means[:, 1] - without)[::-1][: int(LIMIT * len(frame))].clip(0).sum()
    return {
        "share": shares[:, 1].mean(),
        "of the best rows": shares[:, 1] @ (means[:, 1] - without) / best,
    }


def true_gain(task, shares):
    frame = new_rows(task, len(shares))
    return float(np.vecdot(shares - task.logger(frame), task.means(frame)).mean())


def natac_rows(name, seed, folder, parts):
    task, row = TASKS[name](), {"task": name}

    def held(result, shares):
        return result["gain"]["low"] <= true_gain(task, shares) <= result["gain"]["high"]

    if "limit" in parts and name in CLEAR_EFFECTS:
        frame = new_rows(task, ROWS_FOR_A_SHARE)
        result, shares = fitted(task, seed, folder, frame, limit={1: LIMIT})
        row |= against_the_best_rows(task, frame, shares) | {"limit held": held(result, shares)}
        row["worst miss"] = abs(row["share"] - LIMIT)
    if "depth" in parts:
        result, shares = fitted(task, seed, folder, new_rows(task), depth=DEPTH)
        row |= {"natac": true_gain(task, shares), "depth held": held(result, shares)}
    return row


def saved_for_peer(task, seed, folder):
    log, new, path = task.log(seed), new_rows(task), f"{folder}/{seed}.npz"
    both = pl.concat([log.select(new.columns), new]).to_dummies(pl.selectors.string())
    states, new_states = np.split(both.to_numpy().astype(float), [len(log)])
    outcomes = {key: log[key].to_numpy() for key in ("action", "reward")}
    randomised = not np.ptp(task.logger(new), axis=0).any()
    np.savez(path, states=states, new_states=new_states, randomised=randomised, **outcomes)
    return path


def peer_rows(name, seed):
    task = TASKS[name]()
    choices = np.eye(task.logger(new_rows(task)).shape[1])
    with tempfile.TemporaryDirectory() as folder:
        logs = [saved_for_peer(task, seed, folder)]
        (found,), _ = peers.run("econml", "policy_tree.py", depth=DEPTH, logs=logs)
    gains = {set_up: round(true_gain(task, choices[x]), 5) for set_up, x in found.items()}
    return [{"set_up": f"EconML, {set_up}", "gain": gain} for set_up, gain in gains.items()]


def peer_results(names, seeds):
    PEER_RESULTS.fill(peer_rows, product(names, seeds))
    results = PEER_RESULTS.frame().filter(pl.col("seed").is_in(seeds))
    return results.pivot("set_up", index="task", values="gain", aggregate_function="mean")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tasks", nargs="+", choices=TASKS, default=list(TASKS))
    parser.add_argument(
        "--parts", nargs="+", choices=["limit", "depth"], default=["limit", "depth"]
    )
    parser.add_argument("--logs", type=int, default=5)
    options = parser.parse_args()
    warnings.simplefilter("ignore", natac.NatacWarning)
    seeds = list(range(options.logs))
    with tempfile.TemporaryDirectory() as folder:
        rows = [natac_rows(x, seed, folder, options.parts) for x in options.tasks for seed in seeds]
    table = pl.DataFrame(rows, infer_schema_length=None).group_by("task", maintain_order=True)
    worst = pl.selectors.matches("worst")
    table = table.agg((pl.selectors.float() - worst).mean(), worst.max(), pl.col(pl.Boolean).mean())
    if "depth" in options.parts:
        table = table.join(
            peer_results(options.tasks, seeds), "task", "left", maintain_order="left"
        )
    with pl.Config(tbl_rows=-1, tbl_cols=-1, float_precision=4, tbl_width_chars=160):
        print(table.with_columns(held_out=pl.col("task").is_in(list(HELD_OUT))))


if __name__ == "__main__":
    main()
