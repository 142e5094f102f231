"""The NAC-DD paper's Figure 1 on Walker2d, at the length where its authors' logs show a gain.

It takes about four core-hours. Runs are kept under --runs, so it picks up where it stopped.
"""

import argparse
from pathlib import Path

import numpy as np
import polars as pl

import natac
from experiments.common import arguments, publish, write_table
from experiments.reproduction import AUTHORS, ENTRIES, NAC_DD, curve
from experiments.reproduction_figures import COLOURS, by_seed, interval
from natac.online.settings import ALGORITHMS
from natac.reports import plots
from natac.runs.folder import read_record

NAME, TASK, PAIR = "long_reproduction", "Walker2d-v5", ("M = 1", "M = 3")
LEAN = "experiments.lean_walker:make"
BUDGETS = {"loop": "outer loops", "steps": "steps", "seconds": "seconds of a core"}


def steps_per_loop(label):
    algo, own = ENTRIES[label]
    return ALGORITHMS[algo](**AUTHORS | own).batch_steps


def our_curves(out, loops, seeds, eval_every):
    """In one comparison, so that the entries share the cores."""
    entries = [
        "nac-dd:drop={drop}:envs={envs}:steps={}".format(
            loops * steps_per_loop(label), **AUTHORS | ENTRIES[label][1]
        )
        for label in PAIR
    ]
    shared = AUTHORS | NAC_DD | {"eval_every": eval_every}
    natac.compare(LEAN, out=out / str(loops), algo=entries, seeds=seeds, keep="last", **shared)
    return [
        {"entry": f"M = {read_record(run)['settings']['drop']}"} | point
        for run in sorted(out.glob(f"{loops}/*-seed*"))
        for point in curve(run)
    ]


def authors_curves(clone, loops):
    """Their logs count no steps, so a loop is given as many as ours. Its time is the median."""
    for label in PAIR:
        for seed in range(3):
            log = pl.read_csv(clone / f"nac_dd/results/wk/NAC-DD-{label[-1]}/{seed}.csv")
            log = log.filter(pl.col("Step") < loops)
            pace = (log["Wall time"].diff() / log["Step"].diff()).median()
            for _, step, score in log.iter_rows():
                spent = np.array([1, steps_per_loop(label), pace]) * (step + 1)
                point = dict(zip(BUDGETS, spent, strict=True))
                yield {"entry": label, "seed": seed, "return": score} | point


def at_one_pace(table):
    """An entry's seeds do the same work, so their times differ only by the machine's load."""
    pace = (pl.col("seconds") / pl.col("loop")).mean().over("entry")
    return table.with_columns(seconds=pace * pl.col("loop"))


def last_fifth(table, entry, against, budget):
    """Each seed's mean return over the last fifth of a budget. One score is too noisy."""
    window = np.linspace(0.8 * budget, budget, 10_000)
    curves = zip(by_seed(table, entry, against), by_seed(table, entry, "return"), strict=True)
    return [np.interp(window, x, y).mean() for x, y in curves]


def summarise(table):
    """Both entries at each of the budgets that M = 1 takes in all."""
    rows, table = [], at_one_pace(table)
    for against in BUDGETS:
        budget = table.filter(entry=PAIR[0])[against].max()
        row = {"equal": against, "budget": round(budget)}
        for entry in PAIR:
            returns = last_fifth(table, entry, against, budget)
            seeds = " / ".join(f"{x:.0f}" for x in returns)
            row |= {entry: interval(returns), f"{entry}, by seed": seeds}
        rows.append(row)
    return rows


def draw(table):
    """Each seed thinly, and their mean."""
    figure, axes = plots.panels(len(BUDGETS), size=(4, 3))
    for axis, (against, label) in zip(axes, BUDGETS.items(), strict=True):
        for entry in PAIR:
            x, colour = by_seed(table, entry, against).mean(axis=0), plots.COLOURS[COLOURS[entry]]
            returns = np.array([plots.smoothed(y) for y in by_seed(table, entry, "return")])
            axis.plot(x, returns.T, color=colour, alpha=0.3, linewidth=0.7)
            axis.plot(x, returns.mean(axis=0), color=colour, label=entry)
        axis.set_xlabel(label)
    axes[0].set(title=TASK, ylabel="greedy return")
    axes[0].legend(frameon=False)
    plots.steps_axis(axes[1])
    return figure


def main():
    parser = argparse.ArgumentParser(add_help=False)
    parser.add_argument("--loops", type=int, default=2500, help="the paper ran 15000")
    parser.add_argument("--runs", type=Path, default=Path("runs") / NAME)
    parser.add_argument(
        "--authors", type=Path, metavar="CLONE", help="summarise their repository's logs instead"
    )
    args = arguments(__doc__, parser)
    if args.authors:
        theirs = pl.DataFrame(authors_curves(args.authors, args.loops))
        write_table(args.out / f"{NAME}_authors_{args.loops}.csv", summarise(theirs))
        return
    size = (2, 1, 1) if args.quick else (args.loops, 3, 20)
    points = our_curves(args.runs, *size)
    write_table(args.out / f"{NAME}_curves.csv", points)
    table = pl.DataFrame(points)
    publish(args.out, NAME, summarise(table), draw(table))


if __name__ == "__main__":
    main()
