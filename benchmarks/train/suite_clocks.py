"""The suite's timed part: today's default beside the release's, SB3's PPO and SBX's SAC.

Each run has both cores, so run nothing else. What results/suite_clocks.csv holds is not run again.
"""

import argparse
import json
import math
import os
import subprocess
import sys
import tempfile
import time
from functools import cache

import gymnasium as gym
import numpy as np

from benchmarks import peers
from benchmarks.runner import Results, markdown, number
from benchmarks.train import suite_tables
from benchmarks.train.suite_tasks import TASKS

RESULTS = Results("suite_clocks.csv", "part", "task", "contender")
RELEASE, SECONDS = "e0049de", 120
PEERS = {"SB3 PPO": "PPO", "SBX SAC": "SAC"}
SAC_PACED_BETWEEN = (2000, 8000)
BEHIND = 0.1
PARTS = {
    "whole": (("CartPole", "Hopper", "HalfCheetah", "Walker2d", "Ant"), ("natac", "release")),
    "sac": (("cartpole-swingup", "walker-run", "quadruped-walk"), ("natac", "SBX SAC")),
    "2m": ([x for x in TASKS if TASKS[x].held_out], ("natac", "release", *PEERS)),
}


@cache
def release_source():
    (folder := peers.HOME / RELEASE).mkdir(parents=True, exist_ok=True)
    archive = subprocess.check_output(["git", "archive", RELEASE, "src"], cwd=peers.PROJECT)
    subprocess.run(["tar", "-x", "-C", folder], input=archive, check=True)
    return folder / "src"


def whole_command(contender, task, *flags):
    """From an empty compilation cache, as on a task that is new to its user."""
    source = release_source() if contender == "release" else peers.PROJECT / "src"
    with tempfile.TemporaryDirectory() as run, tempfile.TemporaryDirectory() as empty:
        command = [sys.executable, "-m", "natac", "train", task.env, *flags, "--out", run, "--json"]
        variables = {"PYTHONPATH": str(source), "JAX_COMPILATION_CACHE_DIR": empty}
        began = time.perf_counter()
        printed = subprocess.check_output(command, env=os.environ | variables)
    seconds, result = time.perf_counter() - began, json.loads(printed)
    return {"steps": result["steps"], "seconds": seconds, "return": result["return_mean"]}


def peer(contender, task, steps, seconds=math.inf, paced_between=()):
    job = {"algo": PEERS[contender], "env": task.env, "seed": 0, "steps": steps, "seconds": seconds}
    return peers.run("sbx-suite", "any_task.py", cold=True, paced_between=paced_between, **job)[0]


def measure(part, name, contender):
    task = TASKS[name]
    if contender not in PEERS:
        budget = ("--time", f"{SECONDS}s") if part == "2m" else ("--steps", task.steps)
        return whole_command(contender, task, *budget)
    if part == "2m":
        return peer(contender, task, 10**9, SECONDS)
    # Both points are of one run, since a second would find the first's compiled code.
    points = peer(contender, task, SAC_PACED_BETWEEN[1], paced_between=SAC_PACED_BETWEEN)
    line = peers.pace(*points)
    seconds = line["start_seconds"] + 200_000 / line["steps_per_second"]
    return {"steps": 200_000, "seconds": seconds, "return": ""}


def can_play(name, contender):
    return contender != "SBX SAC" or isinstance(
        gym.make(TASKS[name].env).action_space, gym.spaces.Box
    )


def show():
    rows, suite, shares = RESULTS.rows(), suite_tables.stored(), {}
    figures = ("steps", "seconds", "return")
    cells = [[number(float(x[y])) if y in figures and x[y] else x[y] for y in x] for x in rows]
    print(markdown([*RESULTS.keys, *figures], cells), "\n")
    for row in (x for x in rows if x["part"] == "2m" and x["task"] in suite):
        own = suite[row["task"]]._replace(returns=float(row["return"]))
        shares.setdefault(row["contender"], {})[row["task"]] = own.shares
    ours = shares.pop("natac", {})
    for contender, theirs in shares.items():
        both = np.array([(ours[x], theirs[x]) for x in theirs if x in ours])
        one, other = both.mean(axis=0)
        print(f"On {len(both)} tasks natac has {one:.0%}, and {contender} {other:.0%}.")
    behind = [
        x for x in ours if any(y.get(x, -math.inf) > ours[x] + BEHIND for y in shares.values())
    ]
    if ours:
        print(f"It is behind the best by over a tenth on {len(behind)} of {len(ours)}:", *behind)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="*", choices=PARTS, default=list(PARTS))
    parser.add_argument("--tasks", nargs="*", choices=TASKS, default=list(TASKS), metavar="TASK")
    args = parser.parse_args()
    os.environ["MUJOCO_GL"] = "disable"
    jobs = [
        (part, name, contender)
        for part in args.parts
        for name in PARTS[part][0]
        for contender in PARTS[part][1]
        if name in args.tasks and can_play(name, contender)
    ]
    RESULTS.fill(measure, jobs)
    show()


if __name__ == "__main__":
    main()
