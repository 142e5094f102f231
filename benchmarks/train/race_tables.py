"""The race's points as Markdown tables and a figure. A contender shows once all its seeds ran."""

import polars as pl

from benchmarks.runner import number
from natac.reports import plots

SEEDS = range(3)
TASKS = ("Hopper-v5", "HalfCheetah-v5", "Walker2d-v5")
SHORT_TASK, TOP_SCORE = "CartPole-v1", 500
ON_POLICY = ("SB3 PPO", "SB3 TRPO", "SBX PPO")
UNTUNED_PPO = "SB3 PPO, defaults"
# With the Zoo's settings these never learn to hop, so their time to a result means nothing.
COLLAPSED = {("Hopper-v5", "SB3 PPO"), ("Hopper-v5", "SBX PPO")}
BETTER_SETUP = {("Hopper-v5", "SB3 PPO"): UNTUNED_PPO}
NOT_RUN = "not run"


def with_paced_seconds(points, paces):
    """An untimed run's seconds are those of the peer's fastest timed stretch, carried on."""
    fastest = paces.group_by("task", "name").agg(
        pl.min("start_seconds"), pl.max("steps_per_second")
    )
    paced = pl.col("start_seconds") + pl.col("steps") / pl.col("steps_per_second")
    joined = points.join(fastest, ["task", "name"], how="left", maintain_order="left")
    return joined.with_columns(pl.col("seconds").fill_null(paced)).select(points.columns)


def finished(points):
    return points.filter(pl.col("seed").n_unique().over("task", "name") == len(SEEDS))


def endings(points, task, name):
    return points.filter(task=task, name=name).group_by("seed").last().sort("seed")


def mean_curve(points, task, name):
    """Over the seeds, check by check. The runs' endings make the last point."""
    rows = points.filter(task=task, name=name).with_columns(
        check=pl.when(~pl.col("seed").is_last_distinct()).then(pl.col("steps"))
    )
    means = rows.group_by("check").agg(pl.mean("steps", "seconds", "return"), seeds=pl.len())
    return means.filter(seeds=len(SEEDS)).sort("check", nulls_last=True)


def seconds_to_reach(curve, level):
    return curve.filter(pl.col("return") >= level)["seconds"][0]


def markdown(header, rows):
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def grid(tasks, names, cell):
    return markdown(["", *tasks], [[name, *(cell(task, name) for task in tasks)] for name in names])


def outcomes(points, tasks, names):
    def cell(task, name):
        ends = endings(points, task, name)
        if ends.is_empty():
            return NOT_RUN
        each = " / ".join(map(number, ends["return"]))
        seconds = "" if ends["seconds"].has_nulls() else f" in {number(ends['seconds'].mean())} s"
        return f"{number(ends['return'].mean())} ({each}){seconds}"

    return grid(tasks, names, cell)


def head_starts(points):
    """Seconds to 90% of the lower of the two final returns, against each peer's better set-up."""

    def times(task, name):
        name = BETTER_SETUP.get((task, name), name)
        curves = [mean_curve(points.drop_nulls(), task, x) for x in ("natac", name)]
        if (task, name) in COLLAPSED or any(curve.is_empty() for curve in curves):
            return None
        lower = min(curve["return"][-1] for curve in curves)
        return [seconds_to_reach(curve, lower - 0.1 * abs(lower)) for curve in curves]

    def cell(ours, theirs):
        return f"{ours:,.0f} s, {theirs:,.0f} s: {theirs / ours:.1f}×"

    rows = []
    for name in ON_POLICY:
        pairs = [times(task, name) for task in TASKS]
        cells = [cell(*pair) if pair else NOT_RUN for pair in pairs]
        rows.append([name, *cells])
    return markdown(["natac's time, the peer's", *TASKS], rows)


def times_to_top_score(points, names):
    """Each seed's first check with the top score, and where the whole run ends."""

    def row(name):
        reached = points.filter(pl.col("return") >= TOP_SCORE, task=SHORT_TASK, name=name)
        first = reached.group_by("seed").first().sort("seed")
        if len(first) < len(SEEDS):
            return [name, "not in every seed", "", ""]
        steps = " / ".join(f"{x // 1000}k" for x in first["steps"])
        last = " / ".join(map(number, endings(points, SHORT_TASK, name)["return"]))
        return [name, f"{number(first['seconds'].mean())} s", steps, last]

    header = [SHORT_TASK, f"time to {TOP_SCORE}", "steps to it", "return at the end"]
    return markdown(header, map(row, names))


def best_checkpoints(points, tasks, names):
    def cell(task, name):
        curve = mean_curve(points, task, name)
        if curve.is_empty():
            return NOT_RUN
        best = curve.row(curve["return"].arg_max(), named=True)
        return f"{number(best['return'])} after {number(best['seconds'])} s"

    return grid(tasks, names, cell)


def draw_curves(points, names, path):
    figure, axes = plots.panels(len(TASKS), 2, size=(4, 3))
    for column, task in enumerate(TASKS):
        per_step, per_second = axes[column :: len(TASKS)]
        for name in names:
            curve = mean_curve(points, task, name)
            ending = {"marker": "o", "markevery": [-1]} if len(curve) else {}
            per_step.plot(curve["steps"], curve["return"], label=name, **ending)
            per_second.plot(curve["seconds"].to_numpy(), curve["return"], **ending)
        per_step.set(title=task, ylabel="greedy return")
        plots.steps_axis(per_step)
        per_second.set(xscale="log", xlabel="seconds", ylabel="greedy return")
        per_second.xaxis.set_major_formatter("{x:,.0f}")
        per_second.xaxis.set_minor_formatter("")
    legend = per_step.get_legend_handles_labels()
    figure.legend(*legend, loc="outside lower center", ncols=len(names), frameon=False)
    plots.save(figure, path)
