"""What every experiment shares: its flags, its table and its figure."""

import argparse
import csv
from pathlib import Path

import numpy as np

from natac import tabular
from natac.reports import plots


def arguments(description, *parents):
    parser = argparse.ArgumentParser(description=description, parents=parents)
    parser.add_argument("--quick", action="store_true", help="a small version, for the tests")
    parser.add_argument("--out", type=Path, help="default: experiments/results, or runs/ if quick")
    args = parser.parse_args()
    args.out = args.out or (Path("runs/quick") if args.quick else Path(__file__).parent / "results")
    return args


def publish(out, name, rows, figure):
    plots.save(figure, out / f"{name}.png")
    write_table(out / f"{name}.csv", rows)


def write_table(path, rows):
    rounded = [
        {k: f"{x:.4g}" if isinstance(x, float) else x for k, x in row.items()} for row in rows
    ]
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]), lineterminator="\n")
        writer.writeheader()
        writer.writerows(rounded)
    print(f"Wrote {path}")


def column(rows, name, **where):
    return np.array([row[name] for row in rows if where.items() <= row.items()], float)


def slope(x, y):
    """Of the least-squares line on log-log axes."""
    return float(np.polyfit(np.log(x), np.log(y), 1)[0])


def draw_fitted(axis, x, y, label):
    axis.loglog(x, y, "o-", label=f"{label}: slope {slope(x, y):.2f}")


def draw_claim(axis, x, start, power, label):
    axis.loglog(x, start * (x / x[0]) ** power, "--", color="grey", label=label)


def look_ahead_mdp(seed):
    """Rewards depend on the state alone, so only looking ahead helps."""
    return tabular.garnet(8, 3, 0.8, state_rewards=True, seed=seed)


def relative_gap(mdp, policy):
    """1 for the uniform policy, 0 for the optimum."""
    best = mdp.optimal_value()
    return (best - mdp.value(policy)) / (best - mdp.value(mdp.uniform_policy()))
