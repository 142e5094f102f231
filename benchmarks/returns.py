"""The default learner's final return on each task, seed by seed from 0. LunarLander needs Box2D.

Runs are kept under --out, so the script picks up where it stopped.
"""

import argparse
import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import mean

from command import trained
from race_tables import number

# Steps and seeds. Ten seeds show how often a run stalls or collapses.
TUNED_ON = {
    "Hopper-v5": ("1M", 10),
    "Walker2d-v5": ("1M", 10),
    "HalfCheetah-v5": ("1M", 5),
    "CartPole-v1": ("100k", 5),
    "Acrobot-v1": ("200k", 5),
}
HELD_OUT = {"Ant-v5": ("1M", 3), "Pendulum-v1": ("200k", 5), "LunarLander-v3": ("500k", 5)}
TASKS = TUNED_ON | HELD_OUT


def final_return(task, seed, out):
    flags = ("--steps", TASKS[task][0], "--seed", seed)
    return trained(out / f"{task}-{seed}", task, *flags)["return_mean"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", nargs="*", default=list(TASKS))
    parser.add_argument("--jobs", type=int, default=2, help="runs at a time, one core each")
    parser.add_argument("--out", type=Path, default=Path("runs/returns"))
    args = parser.parse_args()
    os.environ["NPROC"] = "1"  # XLA's thread count, on which its rounding depends.
    print("| task | steps | seeds 0 to 4 | their mean | seeds 5 to 9 |\n|---|---|---|---|---|")
    with ThreadPoolExecutor(args.jobs) as pool:
        started = {
            task: [pool.submit(final_return, task, n, args.out) for n in range(TASKS[task][1])]
            for task in args.tasks
        }
        for task, futures in started.items():
            returns = [future.result() for future in futures]
            first, more = (" / ".join(map(number, x)) for x in (returns[:5], returns[5:]))
            cells = task, TASKS[task][0], first, number(mean(returns[:5])), more
            print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
