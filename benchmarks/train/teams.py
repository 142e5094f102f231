"""Teams of `mpe2`, beside SB3's PPO through SuperSuit: who reaches PPO's final return sooner?

Each run has one core, and its clock is CPU time. What results/teams.csv holds is not run again.
"""

import argparse
import os
from itertools import product

import polars as pl

from benchmarks import peers
from benchmarks.runner import Results, markdown, number

RESULTS = Results("teams.csv", "task", "method", "seed")
TASKS = ("simple_spread_v4", "simple_reference_v3")
"""The second was named before any run, and no tuning may use it."""
METHODS = ("natac", "PPO")
STEPS, CHECK_EVERY, EPISODES = 491_520, 49_152, 100


def measure(task, method, seed):
    job = {"task": f"mpe2.{task}", "seed": seed, "steps": STEPS, "check_episodes": EPISODES}
    if method == "PPO":
        found = peers.run("sb3-teams", "team_ppo.py", every=2 * CHECK_EVERY, **job)
    else:
        job |= {"env": f"mpe2.{task}:parallel_env", "team": True, "options": {"workers": 1}}
        found = peers.run(None, "../train/watched.py", every=CHECK_EVERY, **job)
    points = enumerate(found[0]["points"])
    return [{"check": n} | {key: round(x, 2) for key, x in point.items()} for n, point in points]


def table(results):
    curves = results.group_by("task", "method", "check").mean().sort("check")

    def cells(task):
        ours, theirs = (curves.filter(task=task, method=method) for method in METHODS)
        goal = theirs["return"][-1]
        ends = [f"{number(x['return'][-1])} in {x['seconds'][-1]:.0f} s" for x in (ours, theirs)]
        reached = [x.filter(pl.col("return") >= goal)["seconds"].min() for x in (ours, theirs)]
        times = [f"{x:.0f} s" if x else "never" for x in reached]
        return [task, *ends, *times, f"{reached[1] / reached[0]:.1f}×" if reached[0] else ""]

    header = ["task", "natac ends at", "PPO ends at", "natac gets there in", "PPO in", "sooner by"]
    return markdown(header, map(cells, results["task"].unique(maintain_order=True)))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tasks", nargs="*", choices=TASKS, default=TASKS)
    parser.add_argument("--methods", nargs="*", choices=METHODS, default=METHODS)
    parser.add_argument("--seeds", nargs="*", type=int, default=[0, 1, 2])
    parser.add_argument("--jobs", type=int, default=2, help="runs at a time, one core each")
    args = parser.parse_args()
    os.environ["NPROC"] = "1"
    RESULTS.fill(measure, product(args.tasks, args.methods, args.seeds), args.jobs)
    print(table(RESULTS.frame()))


if __name__ == "__main__":
    main()
