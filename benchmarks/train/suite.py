"""`natac train` with no flag but --steps, on 42 tasks from seven families.

What results/suite.csv holds is not run again: delete rows to redo them. Runs are kept under --out,
and go on from their checkpoints.
"""

import argparse
import os
import shutil
from functools import partial
from pathlib import Path

from benchmarks.command import trained
from benchmarks.train import suite_tables
from benchmarks.train.random_play import random_return, rule_return
from benchmarks.train.suite_tables import RANDOM, RESULTS, RULE
from benchmarks.train.suite_tasks import TASKS

RULE_EPISODES = 20


def measure(out, name, seed):
    task = TASKS[name]
    if seed == RANDOM:
        result = {"return_mean": random_return(task.env)}
    elif seed == RULE:
        result = {"return_mean": max(rule_return(task.env, x, RULE_EPISODES) for x in task.target)}
    else:
        run = out / f"{name}-{seed}"
        result = trained(run, task.env, "--steps", task.steps, "--seed", seed)
        shutil.rmtree(run / "buffer", ignore_errors=True)
    return {"algo": result.get("algo", ""), "return": f"{result['return_mean']:.5g}"}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tasks", nargs="*", choices=TASKS, default=list(TASKS), metavar="TASK")
    parser.add_argument("--seeds", nargs="*", type=int, default=[0, 1, 2])
    parser.add_argument("--jobs", type=int, default=2, help="runs at a time, one core each")
    parser.add_argument("--out", type=Path, default=Path("runs/suite"))
    args = parser.parse_args()
    # XLA's rounding depends on its thread count, and dm_control would look for a screen.
    os.environ |= {"NPROC": "1", "MUJOCO_GL": "disable"}
    jobs = [(name, seed) for seed in (*args.seeds, RANDOM) for name in args.tasks]
    jobs += [(name, RULE) for name in args.tasks if isinstance(TASKS[name].target, list)]
    RESULTS.fill(partial(measure, args.out), jobs, args.jobs)
    suite_tables.show()


if __name__ == "__main__":
    main()
