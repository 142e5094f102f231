"""`--start` beside learning from nothing, with two fifths of the steps.

One start was trained on a lighter pendulum. The other is fitted to a log of a mountain car, whose
trained driver errs in a fifth of the steps. Runs are kept under --out.
"""

import argparse
import os
from pathlib import Path

import numpy as np

from benchmarks.command import natac, trained
from benchmarks.runner import number
from natac.runs.metrics import read_metrics

SHARE = 0.4
SCORING = ("--eval-episodes", 100)


def lighter_pendulum(folder, seed):
    trained(folder / "start", "Pendulum-v1", "--algo", "nac", "--steps", "200k", "--seed", seed)


def fitted_car(folder, seed):
    if not (folder / "start").exists():
        drives = ("--policy", folder / "nothing", "--epsilon", 0.2, "--episodes", 100)
        natac("collect", "MountainCar-v0", *drives, "--out", folder / "log.csv", "--overwrite")
        natac("fit", folder / "log.csv", "--seed", seed, "--out", folder / "start")


# The simulator, the steps from nothing, and how the start is made.
TASKS = {
    "Pendulum": (("Pendulum-v1", "--env-arg", "g=12"), 200_000, lighter_pendulum),
    "MountainCar": (("MountainCar-v0",), 200_000, fitted_car),
}


def measure(task, folder, seed):
    env, steps, make_start = TASKS[task]
    flags = (*env, "--algo", "nac", "--seed", seed, *SCORING)
    from_nothing = trained(folder / "nothing", *flags, "--steps", steps)
    make_start(folder, seed)
    start = natac("eval", folder / "start", "--env", *env, "--episodes", 100, "--seed", seed)
    run, shorter = folder / "started", int(SHARE * steps)
    started = trained(run, *flags, "--steps", shorter, "--start", folder / "start")
    tenths = [np.nanmean(x) for x in np.array_split(read_metrics(run)["episode_return"], 10)]
    as_short = trained(folder / "as short", *flags, "--steps", shorter)
    ends = (x["return_mean"] for x in (started, as_short, from_nothing))
    return start["return_mean"], tenths[0], min(tenths), *ends


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", nargs="*", default=list(TASKS))
    parser.add_argument("--seeds", nargs="*", type=int, default=[0, 1, 2])
    parser.add_argument("--out", type=Path, default=Path("runs/starts"))
    args = parser.parse_args()
    os.environ["NPROC"] = "1"  # XLA's thread count, on which its rounding depends.
    columns = "the start | first tenth | worst tenth | from it | as short, without | from nothing"
    print(f"| task | {columns} |\n" + "|---" * 7 + "|")
    for task in args.tasks:
        rows = [measure(task, args.out / f"{task}-{seed}", seed) for seed in args.seeds]
        cells = (" / ".join(map(number, column)) for column in zip(*rows, strict=True))
        print(f"| {task} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
