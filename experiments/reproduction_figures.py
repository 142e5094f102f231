"""The reproduction's curves, as its figures and its table."""

import numpy as np

from natac.reports import plots
from natac.reports.comparison import mean_and_margin

DROPS = ["M = 1", "M = 3", "M = 5"]
FIGURES = {"figure_1": [*DROPS, "nac"], "figure_2": ["M = 5", "PG", "NPG", "TRPO", "PPO", "nac"]}
COLOURS = {"M = 1": 5, "M = 3": 3, "M = 5": 0, "PG": 7, "NPG": 4, "TRPO": 2, "PPO": 1, "nac": 6}


def by_seed(table, entry, column):
    """As (seeds, points)."""
    runs = table.filter(entry=entry).partition_by("seed")
    return np.array([run[column].to_numpy() for run in runs], float)


def returns_at(table, entry, against, budget):
    """Each seed's return at a budget, or None if the entry's runs end short of it."""
    budgets, returns = by_seed(table, entry, against), by_seed(table, entry, "return")
    if budgets[:, -1].mean() < 0.97 * budget:
        return None
    return [np.interp(budget, x, y) for x, y in zip(budgets, returns, strict=True)]


def interval(values):
    return "" if values is None else "{:.0f} ± {:.0f}".format(*mean_and_margin(values))


def summarise(curves):
    """Equal samples and equal time are those that M = 1 takes in all."""
    rows = []
    for task, table in curves.items():
        budgets = {x: by_seed(table, "M = 1", x)[:, -1].mean() for x in ("steps", "seconds")}
        for entry in table["entry"].unique(maintain_order=True):
            ends = {x: by_seed(table, entry, x)[:, -1] for x in ("steps", "seconds", "return")}
            rows.append(
                {
                    "task": task,
                    "entry": entry,
                    "steps": int(ends["steps"][0]),
                    "seconds": interval(ends["seconds"]),
                    "at_the_end": interval(ends["return"]),
                    **{
                        f"at_equal_{against}": interval(returns_at(table, entry, against, budget))
                        for against, budget in budgets.items()
                    },
                }
            )
    return rows


def draw_entry(axis, table, entry, against):
    x, colour = by_seed(table, entry, against)[0], plots.COLOURS[COLOURS[entry]]
    mean, margin = mean_and_margin(by_seed(table, entry, "return"))
    axis.plot(x, mean, color=colour, label=entry)
    axis.fill_between(x, mean - margin, mean + margin, color=colour, alpha=0.1, lw=0)
    return mean.min(), mean.max()


def draw_figures(curves, out):
    for name, entries in FIGURES.items():
        figure, axes = plots.panels(len(curves), 2, size=(4, 3))
        for column, (task, table) in enumerate(curves.items()):
            per_loop, per_step = axes[column :: len(curves)]
            shown = [entry for entry in entries if entry in table["entry"]]
            for axis, against in ((per_loop, "loop"), (per_step, "steps")):
                ranges = [
                    draw_entry(axis, table, entry, against)
                    for entry in shown
                    if (entry, against) != ("nac", "loop")
                ]
                # Three seeds give intervals that would otherwise flatten the curves.
                axis.set_ylim(min(np.min(ranges), 0), 1.25 * max(np.max(ranges), 1))
            per_loop.set(title=task, xlabel="outer loops")
            plots.steps_axis(per_step)
        for axis in axes[:: len(curves)]:
            axis.set_ylabel("greedy return")
        legend = per_step.get_legend_handles_labels()
        figure.legend(*legend, loc="outside lower center", ncols=3 * len(curves), frameon=False)
        plots.save(figure, out / f"{name}.png")
