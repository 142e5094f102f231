"""The default learner's final return on each task, over seeds 0 to 4.

Runs are kept under --out, so the script picks up where it stopped.
"""

import argparse
import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import mean

from command import trained

TARGETS = {
    "Hopper-v5": ("1M", 2300),
    "Walker2d-v5": ("1M", 3200),
    "HalfCheetah-v5": ("1M", 4500),
    "CartPole-v1": ("100k", 475),
    "Acrobot-v1": ("200k", -95),
}


def final_return(task, seed, out):
    flags = ("--steps", TARGETS[task][0], "--seed", seed)
    return trained(out / f"{task}-{seed}", task, *flags)["return_mean"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", nargs="*", default=list(TARGETS))
    parser.add_argument("--jobs", type=int, default=2, help="runs at a time, one core each")
    parser.add_argument("--out", type=Path, default=Path("runs/returns"))
    args = parser.parse_args()
    os.environ["NPROC"] = "1"  # XLA's thread count, on which its rounding depends.
    print("| task | steps | seeds 0 to 4 | mean | target |\n|---|---|---|---|---|")
    with ThreadPoolExecutor(args.jobs) as pool:
        started = {
            task: [pool.submit(final_return, task, seed, args.out) for seed in range(5)]
            for task in args.tasks
        }
        for task, futures in started.items():
            returns = [future.result() for future in futures]
            steps, target = TARGETS[task]
            each = " / ".join(f"{value:,.{int(abs(value) < 100)}f}" for value in returns)
            print(f"| {task} | {steps} | {each} | {mean(returns):,.1f} | {target:,} |", flush=True)


if __name__ == "__main__":
    main()
