"""One set of defaults against RL Baselines3 Zoo's PPO, which was tuned for each task.

It needs Box2D, MiniGrid and Gymnasium-Robotics. What results/defaults.csv holds is not run again:
delete rows to redo them. Runs are kept under --out, and go on from their checkpoints.
"""

import argparse
import os
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks.command import natac, trained
from benchmarks.runner import Results, number
from benchmarks.train.random_play import random_return
from natac.reports import plots

RESULTS = Results("defaults.csv", "task", "seed")
RANDOM = "random"
MATCHED, FAILED = 0.95, 0.5
"""Shares of the way from random play to the Zoo's return."""


class Task(NamedTuple):
    env: str
    steps: str
    zoo: float | None = None
    seeds: int = 3
    continuous: bool = False


# Returns from the Zoo's benchmark.md (Raffin): one run each, on older versions of the tasks.
PUBLISHED = {
    "CartPole": Task("CartPole-v1", "100k", 500),
    "Acrobot": Task("Acrobot-v1", "1M", -73.5),
    "MountainCar": Task("MountainCar-v0", "1M", -110.4),
    "MountainCarContinuous": Task("MountainCarContinuous-v0", "20k", 88.3),
    "Pendulum": Task("Pendulum-v1", "100k", -172),
    "LunarLander": Task("LunarLander-v3", "1M", 242),
    "LunarLander, continuous": Task("LunarLander-v3", "1M", 271, continuous=True),
    "Hopper": Task("Hopper-v5", "1M", 2410, seeds=5),
    "HalfCheetah": Task("HalfCheetah-v5", "1M", 5819, seeds=5),
    "Walker2d": Task("Walker2d-v5", "1M", 3479, seeds=6),
    "Ant": Task("Ant-v5", "1M", 1327),
    "Swimmer": Task("Swimmer-v5", "1M", 282),
    "DoorKey-5x5": Task("minigrid:MiniGrid-DoorKey-5x5-v0", "100k", 0.964),
    "Empty-Random-5x5": Task("minigrid:MiniGrid-Empty-Random-5x5-v0", "100k", 0.968),
    "KeyCorridorS3R1": Task("minigrid:MiniGrid-KeyCorridorS3R1-v0", "500k", 0.949),
    "RedBlueDoors-6x6": Task("minigrid:MiniGrid-RedBlueDoors-6x6-v0", "1M", 0.860),
}
FURTHER = {
    "InvertedDoublePendulum": Task("InvertedDoublePendulum-v5", "300k"),
    "Reacher": Task("Reacher-v5", "500k"),
    "BipedalWalker": Task("BipedalWalker-v3", "1M"),
    "Unlock": Task("minigrid:MiniGrid-Unlock-v0", "200k"),
}
# Never run these while tuning.
HELD_OUT = {
    "Pusher": Task("Pusher-v5", "500k"),
    "Humanoid": Task("Humanoid-v5", "500k"),
    "PointMaze": Task("gymnasium_robotics:PointMaze_UMazeDense-v3", "300k"),
    "LavaGapS6": Task("minigrid:MiniGrid-LavaGapS6-v0", "200k"),
}
TASKS = PUBLISHED | FURTHER | HELD_OUT


def returns(name, seed, out):
    """The greedy return; and the return when sampling, if the run's note says to use it so."""
    task = TASKS[name]
    arguments = {"continuous": True} if task.continuous else {}
    if seed == RANDOM:
        return random_return(task.env, **arguments), None
    flags = ["--steps", task.steps, "--seed", seed]
    flags += [f"--env-arg={name}={value}" for name, value in arguments.items()]
    result = trained(run := out / f"{name}-{seed}", task.env, *flags)
    if not result["greedy"]:
        return natac("eval", run, "--greedy")["return_mean"], result["return_mean"]
    return result["return_mean"], None


def measure(out, name, seed):
    values = ("" if x is None else f"{x:.5g}" for x in returns(name, seed, out))
    return dict(zip(("return", "sampled"), values, strict=True))


def stored():
    rows = (row.values() for row in RESULTS.rows())
    return {(task, seed): (float(x), float(sampled or x)) for task, seed, x, sampled in rows}


def in_both_ways(greedy, as_advised, written):
    return written(greedy) + ("" if greedy == as_advised else f" ({written(as_advised)})")


def shares_of(name, results):
    """(seed, 2): of the way from random play to the Zoo's return, greedy and as advised."""
    (random, _), *runs = (results[key] for key in keys_of(name) if key in results)
    return (np.array(runs) - random) / (TASKS[name].zoo - random)


def draw(results, path):
    shares = {name: shares_of(name, results) for name in PUBLISHED}
    names = sorted(shares, key=lambda name: shares[name][:, 0].mean())
    figure, (axis,) = plots.panels(size=(7.6, 4.6))
    axis.axvline(1, color=plots.COLOURS[6], linewidth=1)
    for row, name in enumerate(names):
        greedy, advised = shares[name].T
        sampled = advised[advised != greedy]
        dots = {"color": plots.COLOURS[0], "marker": "o", "linestyle": ""}
        [full] = axis.plot(greedy, [row] * len(greedy), alpha=0.7, **dots)
        [hollow] = axis.plot(sampled, [row] * len(sampled), fillstyle="none", **dots)
    axis.legend([full, hollow], ["one run", "with --sample, where it said so"], loc="lower right")
    axis.set_yticks(range(len(names)), names)
    axis.set_xticks(range(4), ["random play", "PPO, tuned for each task", "200%", "300%"])
    axis.set_title("natac's return with default settings, in the same steps", loc="left")
    plots.save(figure, path)


def print_table(results):
    print("| task | steps | random | each seed | the Zoo | share of the way |\n" + "|---" * 6 + "|")
    shares = []
    for name, task in TASKS.items():
        runs = [results[key] for key in keys_of(name)[1:] if key in results]
        if not runs or (name, RANDOM) not in results:
            continue
        random = results[name, RANDOM][0]
        each = " / ".join(in_both_ways(*run, number) for run in runs)
        cells = [name, task.steps, number(random), each, "", ""]
        if task.zoo is not None:
            shares.append(shares_of(name, results)[:3])
            cells[-2:] = number(task.zoo), in_both_ways(*shares[-1].mean(0), "{:.0%}".format)
        print(f"| {' | '.join(cells)} |")
    if shares:
        matched = in_both_ways(*sum(x.mean(0) >= MATCHED for x in shares), str)
        failed = in_both_ways(*sum((x < FAILED).sum(0) for x in shares), str)
        print(
            f"\nOn seeds 0 to 2, {matched} of {len(shares)} tasks get {MATCHED:.0%} of the way, "
            f"and {failed} of {sum(map(len, shares))} runs end under {FAILED:.0%}."
        )


def keys_of(name):
    return [(name, str(seed)) for seed in (RANDOM, *range(TASKS[name].seeds))]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tasks", nargs="*", choices=TASKS, default=list(TASKS), metavar="TASK")
    parser.add_argument("--jobs", type=int, default=2, help="runs at a time, one core each")
    parser.add_argument("--out", type=Path, default=Path("runs/defaults"))
    args = parser.parse_args()
    os.environ["NPROC"] = "1"  # XLA's thread count, on which its rounding depends.
    RESULTS.fill(
        partial(measure, args.out), (x for name in args.tasks for x in keys_of(name)), args.jobs
    )
    print_table(results := stored())
    if all(key in results for name in PUBLISHED for key in keys_of(name)):
        draw(results, RESULTS.path.with_suffix(".png"))


if __name__ == "__main__":
    main()
