"""The suite's table, its summary and its picture, from the results so far."""

from collections import defaultdict
from typing import NamedTuple

import numpy as np

from benchmarks.runner import Results, markdown, number
from benchmarks.train.suite_tasks import FAMILIES, TASKS, Task
from natac.reports import plots

RESULTS = Results("suite.csv", "task", "seed")
RANDOM, RULE = "random", "rule"
MATCHED, FAILED = 0.95, 0.5


class Row(NamedTuple):
    task: Task
    algo: str
    random: float
    target: float
    returns: np.ndarray

    @property
    def shares(self):
        """Of the way from random play to the target."""
        return (self.returns - self.random) / (self.target - self.random)


def stored():
    found, algos, rows = defaultdict(dict), {}, {}
    for row in RESULTS.rows():
        found[row["task"]][row["seed"]] = float(row["return"])
        algos[row["task"]] = row["algo"] or algos.get(row["task"])
    for name, task in TASKS.items():
        random, target = found[name].pop(RANDOM, None), found[name].pop(RULE, task.target)
        if found[name] and random is not None and not isinstance(target, list):
            returns = np.array([found[name][seed] for seed in sorted(found[name])])
            rows[name] = Row(task, algos[name], random, target, returns)
    return rows


def table(rows):
    header = ["task", "steps", "learner", "random", "each seed", "target", "share of the way"]
    lines = [
        [
            f"**{name}**" if x.task.held_out else name,
            x.task.steps,
            f"`{x.algo}`",
            number(x.random),
            " / ".join(map(number, x.returns)),
            number(x.target),
            f"{x.shares.mean():.0%}",
        ]
        for name, x in rows.items()
    ]
    return markdown(header, lines).replace("| -", "| −").replace("/ -", "/ −").replace("−--", "---")


def summary(rows):
    zoo = [x.shares.mean() >= MATCHED for x in rows.values() if x.task.in_zoo]
    yield f"{sum(zoo)} of {len(zoo)} of the Zoo's tasks get {MATCHED:.0%} of the way."
    held_out = {name: x for name, x in rows.items() if x.task.held_out}
    for title, some in (("All", rows), ("Held out", held_out)):
        failed = [share < FAILED for x in some.values() for share in x.shares]
        yield f"{title}: {sum(failed)} of {len(failed)} runs end under {FAILED:.0%} of the way."
        best = [x.returns.mean() / x.target for n, x in some.items() if n in FAMILIES["dm_control"]]
        if best:
            yield f"{title}: {np.mean(best):.0%} of the best on {len(best)} dm_control tasks."


def draw(rows, path):
    held_out = sorted(
        (x for x in rows if rows[x].task.held_out), key=lambda x: rows[x].shares.mean()
    )
    figure, (axis,) = plots.panels(size=(7.6, 4.2))
    axis.axvline(1, color=plots.COLOURS[6], linewidth=1)
    for place, name in enumerate(held_out):
        shares = rows[name].shares
        axis.plot(shares, [place] * len(shares), "o", color=plots.COLOURS[0], alpha=0.7)
    axis.set_yticks(range(len(held_out)), [f"{x}, {rows[x].task.steps} steps" for x in held_out])
    axis.set_xticks([0, 0.5, 1], ["random play", "half-way", "the task's target"])
    axis.set_title("natac's defaults on the held-out tasks: a dot for each run", loc="left")
    plots.save(figure, path)


def show():
    rows = stored()
    print(table(rows), "", *summary(rows), sep="\n")
    if any(x.task.held_out for x in rows.values()):
        draw(rows, RESULTS.path.with_suffix(".png"))
