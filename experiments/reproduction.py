"""The NAC-DD paper's Figure 1, Figure 2 and Table 2, with its authors' settings and three seeds.

250 outer loops take about five core-hours. Runs are kept under --runs, so it picks up where it
stopped. Each task gets a table of curves; the figures show every task that has one.
"""

import argparse
from pathlib import Path

import numpy as np
import polars as pl

import natac
from experiments.common import arguments, write_table
from experiments.reproduction_figures import draw_figures, summarise
from natac.online.settings import ALGORITHMS
from natac.runs.folder import read_record
from natac.runs.metrics import read_metrics

TASKS = ("Hopper-v5", "HalfCheetah-v5", "Walker2d-v5")
# The authors sample whole episodes from one environment, so each copy here runs 1,024 steps.
AUTHORS = {
    "envs": 2,
    "batch_size": 2048,
    "initial_std": 1,
    "learn_std": False,
    "observation_clip": 5,
    "scale_rewards": False,
    "gae_lambda": 0.98,
    "critic_step_size": 3e-4,
    "critic_decay": 5e-4,  # Their weight decay of 1e-3, as a penalty on the squared norm.
    "critic_epochs": 5,
    "critic_minibatch": 64,
    "final_share": 1,
    "eval_every": 10,
}
SOLVER = {"cg_steps": 10, "damping": 0.1}
NATURAL = SOLVER | {"kl": 0.01}
NAC_DD = NATURAL | {"critic_init": "normal"}
ENTRIES = {
    "M = 1": ("nac-dd", NAC_DD | {"drop": 1}),
    "M = 3": ("nac-dd", NAC_DD | {"drop": 3, "envs": 6, "eval_every": 5}),
    "M = 5": ("nac-dd", NAC_DD | {"drop": 5, "envs": 10, "eval_every": 5}),
    "PG": ("pg", {"gae_lambda": 1, "step_size": 3e-4}),
    "NPG": ("npg", SOLVER | {"gae_lambda": 1, "step_size": 0.5}),
    "TRPO": ("trpo", NATURAL),
    "PPO": ("ppo", {"step_size": 3e-4, "critic_epochs": 10}),
}


def grids(loops):
    """For each label, the arguments of `natac.compare`."""
    for label, (algo, own) in ENTRIES.items():
        settings = ALGORITHMS[algo](**AUTHORS | own)
        steps = loops * settings.batch_steps
        yield label, {"algo": algo, "steps": steps, **AUTHORS, **own}
    yield "nac", {"algo": "nac", "steps": 4000 * loops, "eval_every": 20}


def curve(run):
    """The last point is the run's own score, on 20 episodes. Time is the median loop's, which
    leaves out starting, scoring and any pause."""
    metrics, record = read_metrics(run), read_record(run)
    returns = np.append(metrics["greedy_return"][:-1], record["result"]["return_mean"])
    pace = np.median(metrics["sample_seconds"] + metrics["update_seconds"])
    for index in np.flatnonzero(np.isfinite(returns)).tolist():
        yield {
            "seed": record["seed"],
            "loop": index + 1,
            "steps": int(metrics["steps"][index]),
            "seconds": (index + 1) * pace,
            "return": round(returns[index]),
        }


def main():
    parser = argparse.ArgumentParser(add_help=False)
    parser.add_argument("tasks", nargs="*", default=TASKS)
    parser.add_argument("--loops", type=int, default=250, help="the paper ran 15000")
    parser.add_argument("--runs", type=Path, default=Path("runs/reproduction"))
    args = arguments(__doc__, parser)
    loops, seeds = (1, 1) if args.quick else (args.loops, 3)
    for task in args.tasks:
        rows = []
        for label, grid in grids(loops):
            if args.quick and label not in ("M = 1", "NPG"):
                continue
            out = args.runs / f"{task}-{loops}" / label.replace(" = ", "")
            natac.compare(task, out=out, seeds=seeds, keep="last", **grid)
            rows += [
                {"entry": label} | x for run in sorted(out.glob("*-seed*")) for x in curve(run)
            ]
        write_table(args.out / "curves" / f"{task}.csv", rows)

    curves = {path.stem: pl.read_csv(path) for path in sorted(args.out.glob("curves/*.csv"))}
    write_table(args.out / "reproduction.csv", summarise(curves))
    draw_figures(curves, args.out)


if __name__ == "__main__":
    main()
