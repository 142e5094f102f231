"""Batched and compiled simulators, memory and pictures, against their targets and their peers.

Every run is a whole process on both cores, so run nothing else meanwhile. Races start with an empty
compilation cache. What results/simulators.csv holds is not run again: delete rows to redo them.
"""

import argparse
import math
import os
import tempfile
import time
from collections import defaultdict
from functools import partial
from pathlib import Path
from statistics import mean, median
from typing import NamedTuple

import numpy as np

from benchmarks import peers
from benchmarks.command import measured, natac
from benchmarks.runner import Results, number

HERE = Path(__file__).parent.resolve()
RESULTS = Results("simulators.csv", "part", "task", "contender", "seed")
SEEDS = range(3)


class Race(NamedTuple):
    """Both sides stop at `enough`. The peer also stops at `peer_seconds`."""

    enough: float
    steps: int
    peer_steps: int
    every: int
    episodes: int
    peer_seconds: float


# The steps of the run, and between checks.
COMPILED = {"CartPole-v1": (100_000, 4000), "Breakout-MinAtar": (10_000_000, 100_000)}
MEMORY = {
    "BlindCartPole-v1": Race(500, 100_000, 100_000, 4000, 10, 150),
    "BlindPendulum-v1": Race(-220, 500_000, 100_000, 8000, 20, 150),
}
PICTURES = {
    "Fetch-v0": Race(0.9, 300_000, 300_000, 8000, 50, 300),
    "Catch-v0": Race(0.9, 100_000, 100_000, 4000, 50, 300),
}
REPLAYED = {
    "BlindPendulum-v1": Race(-220, 30_000, 0, 1000, 20, 0),
    "Catch-v0": Race(0.9, 12_000, 0, 1000, 50, 0),
}
RECALL = ("popgym:popgym-RepeatPreviousEasy-v0", "benchmarks.peers.tasks:Recall-v0")
CARTPOLES = {
    "make_vec": ("gymnasium:make_vec", "--env-arg", "id=CartPole-v1"),
    "copy by copy": ("CartPole-v1",),
}


def rows_of(outcome):
    return [(x["steps"], x["seconds"], x["return"]) for x in outcome["points"]]


def compiled_race(task, contender, seed):
    """natac runs in Rejax's environment, since gymnax pins its dependencies."""
    steps, every = COMPILED[task]
    job = {"task": task, "seed": seed, "steps": steps, "every": every, "cold": True}
    if contender != "natac":
        return rows_of(peers.run("rejax", "compiled.py", **job)[0])
    ours = {"env": "gymnax:make", "options": {"env_kwargs": {"env_id": task}}, "compiled": True}
    outcome, seconds = peers.run("rejax", HERE / "watched.py", **job, **ours)
    store(("greedy", task, contender, seed), [(steps, seconds, outcome["greedy"])])
    return rows_of(outcome)


def race(task, contender, seed):
    plan = (REPLAYED if contender == "nac-replay" else MEMORY | PICTURES)[task]
    job = {"task": task, "seed": seed, "enough": plan.enough, "check_episodes": plan.episodes}
    if contender in ("natac", "nac-replay"):
        options = {"memory": task in MEMORY, "algo": None if contender == "natac" else contender}
        ours = {"env": f"benchmarks.peers.tasks:{task}", "options": options, "cold": True}
        length = {"steps": plan.steps, "every": plan.every}
        return rows_of(peers.run(None, HERE / "watched.py", **job, **ours, **length)[0])
    module, threads = ("sb3_contrib", 1) if task in MEMORY else ("stable_baselines3", 2)
    setup = {"module": module, "algo": contender, "threads": threads, "vector": "DummyVecEnv"}
    checks = list(range(plan.every, plan.peer_steps, plan.every))
    length = {"steps": plan.peer_steps, "checks": checks, "seconds": plan.peer_seconds}
    return rows_of(peers.run("sb3", "online.py", **job, **setup, **length, tuned=True)[0])


def whole_command(*arguments):
    with tempfile.TemporaryDirectory() as run:
        began = time.perf_counter()
        result = natac("train", *arguments, "--out", run)
        return [(result["steps"], time.perf_counter() - began, result["return_mean"])]


def frames(seed):
    """MB of all its processes, from an empty cache: the peak, then each fifth's median."""
    with tempfile.TemporaryDirectory() as folder:
        os.environ["JAX_COMPILATION_CACHE_DIR"] = f"{folder}/jax"
        flags = ("--steps", "30k", "--seed", seed, "--out", f"{folder}/run")
        result, seconds, samples = measured("train", "benchmarks.peers.tasks:Static-v0", *flags)
        del os.environ["JAX_COMPILATION_CACHE_DIR"]
    fifths = [median(part) for part in np.array_split(samples, 5)]
    return [(result["steps"], seconds, value) for value in (max(samples), *fifths)]


def jobs(seed):
    """Each key, and how to measure its rows. Rivals run one after the other."""
    for part, tasks, measure, contenders in (
        ("compiled", COMPILED, compiled_race, ("natac", "Rejax PPO")),
        ("memory", MEMORY, race, ("natac", "RecurrentPPO")),
        ("pictures", PICTURES, race, ("natac", "PPO")),
        ("replay", REPLAYED, race, ("nac-replay",)),
    ):
        for task in tasks:
            for contender in contenders:
                yield (part, task, contender, seed), partial(measure, task, contender, seed)
    for name, env in CARTPOLES.items():
        flags = ("--steps", "5M", "--seed", seed)
        yield ("batched", "CartPole-v1", name, seed), partial(whole_command, *env, *flags)
    for env in RECALL:
        flags = ("--memory", "--steps", "500k", "--seed", seed)
        yield ("recall", env.split(":")[1], "natac", seed), partial(whole_command, env, *flags)
    yield ("frames", "4×84×84", "natac", seed), partial(frames, seed)


def stored():
    results = defaultdict(list)
    for *key, seed, steps, seconds, value in map(dict.values, RESULTS.rows()):
        results[*key, int(seed)].append((int(steps), float(seconds), float(value)))
    return results


def store(key, rows):
    RESULTS.add(key, [{"steps": n, "seconds": f"{t:.2f}", "value": f"{x:.4g}"} for n, t, x in rows])


def print_tables(results):
    runs = defaultdict(list)
    for (*row, _), rows in sorted(results.items()):
        runs[tuple(row)].append(rows)
    print("| part | task | contender | goal | steps | seconds | mean seconds | last value |")
    print("|---" * 8 + "|")
    for (part, task, contender), seeds in runs.items():
        goal = (
            (MEMORY | PICTURES)[task].enough
            if part in ("memory", "pictures", "replay")
            else math.inf
        )
        if part == "compiled":
            rivals = (each for key, each in runs.items() if key[:2] == (part, task))
            goal = 0.9 * min(mean(rows[-1][2] for rows in each) for each in rivals)
        ends = [next((row for row in rows if row[2] >= goal), rows[-1]) for rows in seeds]
        short = [">" * (goal < math.inf and row[2] < goal) for row in ends]
        values = [
            " ".join(number(x[2]) for x in (r if part == "frames" else r[-1:])) for r in seeds
        ]
        cells = (
            *(part, task, contender, number(goal) if goal < math.inf else ""),
            " / ".join(f"{sign}{row[0]:,}" for sign, row in zip(short, ends, strict=True)),
            " / ".join(f"{sign}{row[1]:.1f}" for sign, row in zip(short, ends, strict=True)),
            f"{max(short)}{mean(row[1] for row in ends):.1f}",
            " / ".join(values),
        )
        print(f"| {' | '.join(cells)} |")


def main():
    parts = list(dict.fromkeys(key[0] for key, _ in jobs(0)))
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="*", choices=parts, default=parts)
    parser.add_argument("--seeds", nargs="*", type=int, default=list(SEEDS))
    args = parser.parse_args()
    for seed in args.seeds:
        for key, measure in jobs(seed):
            if key[0] in args.parts and key not in stored():
                store(key, measure())
    print_tables(stored())


if __name__ == "__main__":
    main()
