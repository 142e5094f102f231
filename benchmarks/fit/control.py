"""From a controller's log to a better policy: by `fit` alone, and by `train --log`.

What results/control.csv holds is not run again. It needs `gymnasium[box2d]`.
"""

import argparse
import os
import tempfile
import warnings
from functools import partial
from itertools import product
from pathlib import Path

import gymnasium as gym
import polars as pl

import natac
from benchmarks.command import trained
from benchmarks.fit.robot_logs import log_path
from benchmarks.runner import Results, markdown, number
from examples.two_valves import Pid, Tank

RESULTS = Results("control.csv", "task", "method", "seed")
ENVS = {
    "tank": Tank,
    "lander": "LunarLander-v3",
    "continuous lander": "LunarLanderContinuous-v3",
    "HalfCheetah": "HalfCheetah-v5",
}
STEPS = {"tank": 30_000, "continuous lander": 45_000, "HalfCheetah": 60_000}
"""Of a run from nothing. One with a log gets a third."""
METHODS = {
    "tank": ["source", "fit", "train", "train --log"],
    "lander": ["source", "fit"],
    "continuous lander": ["source", "train", "train --log"],
    "HalfCheetah": ["source", "train", "train --log"],
}
LONG_RUN = "train, 200k steps"
"""It stands for the tank's best policy."""


def lander_pilot(observation):
    """Gymnasium's own."""
    from gymnasium.envs.box2d.lunar_lander import heuristic

    return heuristic(lander_pilot.env, observation)


def source_of(task, folder, suite):
    """Who made the log, and how it is collected."""
    if task == "tank":
        return Pid, {"episodes": 500, "noise": 0.3}
    if task == "lander":
        trained(run := suite / "LunarLander-0", ENVS[task])
        return run, {"episodes": 100}
    if task == "continuous lander":
        lander_pilot.env = gym.make(ENVS[task])
        return lander_pilot, {"episodes": 100, "noise": 0.8}
    log_path(task, "replay", folder, suite)
    return folder / f"{task}-middling", {"episodes": 50, "greedy": False}


def measure(folder, suite, task, method, seed):
    env, (source, options) = ENVS[task], source_of(task, folder, suite)
    with tempfile.TemporaryDirectory() as scratch, warnings.catch_warnings(action="ignore"):
        log, out, logged = Path(scratch) / "log.parquet", Path(scratch) / "run", ""
        if method in ("source", "fit", "train --log"):
            logged = round(
                natac.collect(env, policy=source, seed=seed, out=log, **options)["return_mean"], 1
            )
        train = partial(natac.train, env, seed=seed, workers=1, eval_episodes=1, out=out)
        player = {
            "source": lambda: source,
            "fit": lambda: natac.fit(log, amount=task == "tank", seed=seed, out=out),
            "train": lambda: train(steps=STEPS[task]),
            "train --log": lambda: train(steps=STEPS[task] // 3, log=log),
            LONG_RUN: lambda: train(steps=200_000),
        }[method]()
        episodes = 5 if task == "HalfCheetah" else 50
        score = natac.evaluate(player, env=env, episodes=episodes, seed=100 + seed)["return_mean"]
    return {"return": round(score, 1), "logged": logged}


def table(results):
    methods = ["source", "fit", "train", "train --log", LONG_RUN]

    def cells(task):
        own = results.filter(task=task)
        means = [own["logged"].mean(), *(own.filter(method=x)["return"].mean() for x in methods)]
        return [task, *("" if x is None else number(x) for x in means)]

    return markdown(["task", "the log", *methods], map(cells, METHODS))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tasks", nargs="*", choices=METHODS, default=list(METHODS))
    parser.add_argument("--seeds", nargs="*", type=int, default=[0, 1, 2])
    parser.add_argument("--jobs", type=int, default=2, help="runs at a time, one core each")
    parser.add_argument("--out", type=Path, default=Path("runs/robot-logs"))
    parser.add_argument("--suite", type=Path, default=Path("runs/suite"), help="has the pilot")
    args = parser.parse_args()
    os.environ["NPROC"] = "1"
    jobs = [(x, y, seed) for seed, x in product(args.seeds, args.tasks) for y in METHODS[x]]
    jobs += [("tank", LONG_RUN, 0)] * ("tank" in args.tasks)
    RESULTS.fill(partial(measure, args.out, args.suite), jobs, args.jobs, in_processes=True)
    print(table(RESULTS.frame(logged=pl.Float64)))


if __name__ == "__main__":
    main()
