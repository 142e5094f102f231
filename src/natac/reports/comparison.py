"""Runs of the same settings over several seeds, as mean curves and a table."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from scipy.special import stdtrit

from natac.reports import plots
from natac.reports.curve import progress_measure
from natac.runs.folder import read_record
from natac.runs.metrics import read_metrics

POINTS = 50


def mean_and_margin(values: Any) -> tuple[Any, Any]:
    """Over the first axis, with Student's 95% interval. One seed has no interval: NaN."""
    count, mean = len(values), np.mean(values, axis=0)
    if count < 2:
        return mean, mean * np.nan
    return mean, stdtrit(count - 1, 0.975) * np.std(values, axis=0, ddof=1) / np.sqrt(count)


def summarise(entry: str, runs: Sequence[Path]) -> dict[str, Any]:
    results = [read_record(run)["result"] for run in runs]
    returns = [result["return_mean"] for result in results]
    mean, margin = map(float, mean_and_margin(returns))
    row = {
        "entry": entry,
        "steps": round(np.mean([result["steps"] for result in results])),
        "seconds": float(np.mean([result["seconds"] for result in results])),
        "return_mean": mean,
        "low": mean - margin if len(runs) > 1 else None,
        "high": mean + margin if len(runs) > 1 else None,
        "returns": returns,
    }
    for key in results[0].get("outcomes", ()):
        for figure in ("total", "last"):
            known = [x for result in results if (x := result["outcomes"][key][figure]) is not None]
            row[f"{key}_{figure}"] = float(np.mean(known)) if known else None
    return row


def mean_curve(runs: Sequence[dict[str, np.ndarray]], against: str) -> tuple[Any, Any, Any]:
    """A grid over the span that every seed covers, and the mean and margin on it."""
    curves = []
    for metrics in runs:
        values = metrics[progress_measure(metrics)[0]]
        known = np.isfinite(values)
        curves.append((metrics[against][known], plots.smoothed(values[known])))
    grid = np.linspace(max(x[0] for x, _ in curves), min(x[-1] for x, _ in curves), POINTS)
    return grid, *mean_and_margin([np.interp(grid, x, y) for x, y in curves])


def draw_band(axis: Any, grid: Any, mean: Any, margin: Any, label: str) -> None:
    (line,) = axis.plot(grid, mean, label=label)
    axis.fill_between(grid, mean - margin, mean + margin, color=line.get_color(), alpha=0.15, lw=0)


def save_comparison(groups: Mapping[str, Sequence[Path]], title: str, path: Path) -> None:
    figure, axes = plots.panels(2, size=(5.4, 4))
    for entry, runs in groups.items():
        metrics = list(map(read_metrics, runs))
        for axis, against in zip(axes, ("steps", "seconds"), strict=True):
            draw_band(axis, *mean_curve(metrics, against), label=entry)
    plots.steps_axis(axes[0])
    axes[0].set_ylabel(progress_measure(metrics[0])[1])
    axes[1].set_xlabel("seconds, on one core")
    axes[1].legend(frameon=False)
    figure.suptitle(f"{title}: means of {len(runs)} seeds, with 95% intervals", parse_math=False)
    plots.save(figure, path)
