"""`--start` beside learning from nothing, with two fifths of the steps. LunarLander needs Box2D.

One start was trained on a lighter pendulum. The other is fitted to a log of a lander's flights,
in which a trained pilot errs in a fifth of the steps. Runs are kept under --out.
"""

import argparse
import os
from pathlib import Path

import numpy as np
from command import natac, trained
from race_tables import number

from natac.runs.metrics import read_metrics

SHARE = 0.4
SCORING = ("--eval-episodes", 100)


def lighter_pendulum(folder, seed):
    trained(folder / "start", "Pendulum-v1", "--steps", "200k", "--seed", seed)


def fitted_lander(folder, seed):
    if not (folder / "start").exists():
        flights = ("--policy", folder / "nothing", "--epsilon", 0.2, "--episodes", 100)
        natac("collect", "LunarLander-v3", *flights, "--out", folder / "log.csv", "--overwrite")
        natac("fit", folder / "log.csv", "--seed", seed, "--out", folder / "start")


# The simulator, the steps from nothing, and how the start is made.
TASKS = {
    "Pendulum": (("Pendulum-v1", "--env-arg", "g=12"), 200_000, lighter_pendulum),
    "LunarLander": (("LunarLander-v3",), 500_000, fitted_lander),
}


def measure(task, folder, seed):
    env, steps, make_start = TASKS[task]
    flags = (*env, "--seed", seed, *SCORING)
    from_nothing = trained(folder / "nothing", *flags, "--steps", steps)
    make_start(folder, seed)
    start = natac("eval", folder / "start", "--env", *env, "--episodes", 100, "--seed", seed)
    run, shorter = folder / "started", int(SHARE * steps)
    started = trained(run, *flags, "--steps", shorter, "--start", folder / "start")
    tenths = [np.nanmean(x) for x in np.array_split(read_metrics(run)["episode_return"], 10)]
    ends = started["return_mean"], from_nothing["return_mean"]
    return start["return_mean"], tenths[0], min(tenths), *ends


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", nargs="*", default=list(TASKS))
    parser.add_argument("--seeds", nargs="*", type=int, default=[0, 1, 2])
    parser.add_argument("--out", type=Path, default=Path("runs/starts"))
    args = parser.parse_args()
    os.environ["NPROC"] = "1"  # XLA's thread count, on which its rounding depends.
    print("| task | the start | first tenth | worst tenth | from the start | from nothing |")
    print("|---" * 6 + "|")
    for task in args.tasks:
        rows = [measure(task, args.out / f"{task}-{seed}", seed) for seed in args.seeds]
        cells = (" / ".join(map(number, column)) for column in zip(*rows, strict=True))
        print(f"| {task} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
