"""Are natac's `ppo` and `trpo` as good as Stable-Baselines3's? Returns at 1M steps, 3 seeds.

Each finished run adds a row to results/baselines.csv, and is not run again: delete rows to redo
them. The peer goes in runs/peers. Point pip at a CPU build of torch, or it fetches CUDA.
"""

import argparse
import os
import subprocess
from functools import partial
from itertools import product
from pathlib import Path

from benchmarks import peers
from benchmarks.command import trained
from benchmarks.runner import Results

RESULTS = Results("baselines.csv", "task", "algo", "library", "seed")
TASKS, ALGOS, SEEDS, STEPS = ("HalfCheetah-v5", "Hopper-v5"), ("ppo", "trpo"), range(3), 1_000_000


def measure(runs, task, algo, library, seed):
    if library == "natac":
        flags = ("--algo", algo, "--steps", STEPS, "--seed", seed)
        value = trained(runs / f"{task}-{algo}-{seed}", task, *flags)["return_mean"]
    else:
        script = [peers.installed("sb3"), Path(peers.__file__).with_name("sb3_defaults.py")]
        printed = subprocess.check_output([*script, task, algo, str(seed), str(STEPS)])
        value = float(printed.split()[-1])
    return {"return": round(value)}


def print_table():
    table = RESULTS.frame().sort("task", "algo", "seed")
    print("| task | algorithm | natac | Stable-Baselines3 | share |\n|---|---|---|---|---|")
    for (task, algo), rows in table.group_by("task", "algo", maintain_order=True):
        ours, theirs = (rows.filter(library=name)["return"] for name in ("natac", "sb3"))
        cells = (f"{x.mean():,.0f} ({' / '.join(f'{n:,}' for n in x)})" for x in (ours, theirs))
        print(f"| {task} | {algo} | {' | '.join(cells)} | {ours.mean() / theirs.mean():.0%} |")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", type=int, default=2, help="runs at a time, one core each")
    parser.add_argument("--runs", type=Path, default=Path("runs/baselines"))
    args = parser.parse_args()
    os.environ["NPROC"] = "1"  # XLA's thread count, on which its rounding depends.
    waiting = RESULTS.lacking(product(TASKS, ALGOS, ("natac", "sb3"), SEEDS))
    if any("sb3" in job for job in waiting):
        peers.installed("sb3")  # Once, before two threads ask for it.
    RESULTS.fill(partial(measure, args.runs), waiting, args.jobs)
    print_table()


if __name__ == "__main__":
    main()
