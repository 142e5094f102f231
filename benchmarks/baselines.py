"""Are natac's `ppo` and `trpo` as good as Stable-Baselines3's? Returns at 1M steps, 3 seeds.

Each finished run adds a row to results/baselines.csv, and is not run again: delete rows to redo
them. The peer goes in runs/peers. Point pip at a CPU build of torch, or it fetches CUDA.
"""

import argparse
import os
import subprocess
from concurrent.futures import ThreadPoolExecutor
from itertools import product
from pathlib import Path

import peers
import polars as pl
from command import trained

HERE = Path(__file__).parent
TABLE = HERE / "results" / "baselines.csv"
TASKS, ALGOS, SEEDS, STEPS = ("HalfCheetah-v5", "Hopper-v5"), ("ppo", "trpo"), range(3), 1_000_000


def add_row(runs, task, algo, library, seed):
    if library == "natac":
        flags = ("--algo", algo, "--steps", STEPS, "--seed", seed)
        value = trained(runs / f"{task}-{algo}-{seed}", task, *flags)["return_mean"]
    else:
        script = [peers.installed("sb3"), HERE / "peers" / "sb3_defaults.py"]
        printed = subprocess.check_output([*script, task, algo, str(seed), str(STEPS)])
        value = float(printed.split()[-1])
    with TABLE.open("a") as table:
        table.write(f"{task},{algo},{library},{seed},{value:.0f}\n")


def print_table():
    table = pl.read_csv(TABLE).sort("task", "algo", "seed")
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
    done = pl.read_csv(TABLE).drop("return").rows()
    waiting = [job for job in product(TASKS, ALGOS, ("natac", "sb3"), SEEDS) if job not in done]
    if any("sb3" in job for job in waiting):
        peers.installed("sb3")  # Once, before two threads ask for it.
    with ThreadPoolExecutor(args.jobs) as pool:
        list(pool.map(lambda job: add_row(args.runs, *job), waiting))
    print_table()


if __name__ == "__main__":
    main()
