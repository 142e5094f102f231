"""One look for every figure, and the learning curve."""

import io
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, PercentFormatter

from natac.reports import effects, wording
from natac.reports.curve import progress_measure
from natac.reports.measures import Measure
from natac.runs.files import replacing

# Okabe and Ito's palette, which colour-blind readers can tell apart.
COLOURS = ["#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#444444", "#8C6D31"]


def panels(columns: int = 1, rows: int = 1, size: tuple[float, float] = (4.8, 3.3)) -> Any:
    """A figure and a flat list of its axes. No pyplot, so the user's own figures are untouched."""
    figure = Figure((size[0] * columns, size[1] * rows), layout="constrained")
    axes = list(figure.subplots(rows, columns, squeeze=False).flat)
    for axis in axes:
        axis.spines[["top", "right"]].set_visible(False)
        axis.grid(alpha=0.25)
        axis.set_prop_cycle(color=COLOURS)
    return figure, axes


def save(figure: Figure, path: Path) -> None:
    with replacing(path) as partial:
        figure.savefig(partial, dpi=110)


def as_png(figure: Figure) -> bytes:
    picture = io.BytesIO()
    figure.savefig(picture, format="png", dpi=100)
    return picture.getvalue()


def steps_axis(axis: Any) -> None:
    axis.set_xlabel("environment steps")
    axis.xaxis.set_major_formatter(EngFormatter(sep=""))


def smoothed(values: np.ndarray) -> np.ndarray:
    """A trailing mean over a fortieth of the run."""
    window = np.ones(max(1, len(values) // 40))
    totals = np.convolve(values, window)[: len(values)]
    return totals / np.minimum(np.arange(1, len(values) + 1), len(window))


def draw_series(axis: Any, x: np.ndarray, y: np.ndarray, colour: str) -> None:
    x, y = x[np.isfinite(y)], y[np.isfinite(y)]
    if len(y):
        axis.plot(x, y, color=colour, alpha=0.25, linewidth=0.8)
        axis.plot(x, smoothed(y), color=colour, marker="o" if len(y) < 3 else "")


def gain_curve(result: dict[str, Any]) -> Figure:
    """The user's own labels stay out of it, and in the page's text, since a font may lack them."""
    figure, (axis,) = panels(size=(7.5, 3.4))
    curve = result["gain_curve"]
    share, value, low, high = (
        [0, *(point[key] for point in curve["points"])] for key in ("share", "value", "low", "high")
    )
    axis.axhline(0, color=COLOURS[6], linewidth=0.8)
    axis.fill_between(share, low, high, alpha=0.2, linewidth=0)
    axis.plot(share, value, color=COLOURS[0], label="best rows first")
    if share[-1] == 1:
        axis.plot([0, 1], [0, value[-1]], "--", color="#8a94a1", label="rows at random")
    for limit in result["limits"] if curve["treatments"] else []:
        axis.axvline(limit["limit"], color=COLOURS[1], linestyle=":", label="the limit")
    axis.set(xlim=(0, 1), xlabel="share of rows treated", ylabel="gain per decision")
    axis.xaxis.set_major_formatter(PercentFormatter(1))
    axis.legend(frameon=False)
    return figure


def dose_response(result: dict[str, Any]) -> Figure:
    """As in `gain_curve`, the page's text names the axes' columns."""
    figure, (axis,) = panels(size=(7.5, 3.4))
    points = effects.valued_actions(result)
    amount, value, low, high, is_sound = (
        np.array([point[key] for point in points])
        for key in ("action", "value", "low", "high", "well_founded")
    )
    axis.fill_between(amount, low, high, alpha=0.2, linewidth=0)
    axis.plot(amount, value, color=COLOURS[0], linewidth=1)
    axis.plot(amount[is_sound], value[is_sound], "o", color=COLOURS[0], label="one amount for all")
    if not is_sound.all():
        hollow = {"color": COLOURS[0], "markerfacecolor": "white", "label": "barely in the log"}
        axis.plot(amount[~is_sound], value[~is_sound], "o", **hollow)
    axis.axhline(result["policy"]["value"], color=COLOURS[2], label="new policy")
    axis.axhline(result["logged"]["value"], linestyle="--", color="#8a94a1", label="logged policy")
    axis.set(xlabel="amount", ylabel="mean result")
    if Measure.of(result).unit == "%":
        axis.yaxis.set_major_formatter(PercentFormatter(1))
    axis.legend(frameon=False)
    return figure


def estimates(result: dict[str, Any]) -> Figure:
    """Each policy's value with its interval. As in `gain_curve`, no action is named."""
    names = {
        "policy": "new policy",
        "logged": "logged policy",
        "single_action": "best single action",
    }
    names |= {"logged": "the run in --against"} if result.get("against") else {}
    rows = {row.key: row.interval for row in wording.estimates(result) if row.key in names}
    figure, (axis,) = panels(size=(6.4, 1.9))
    for place, own in enumerate(rows.values()):
        axis.hlines(-place, own["low"], own["high"], COLOURS[place], linewidth=2)
        axis.plot(own["value"], -place, "o", color=COLOURS[place])
    axis.set_yticks(-np.arange(len(rows)), [names[key] for key in rows])
    axis.set(ylim=(0.5 - len(rows), 0.5), xlabel="value, with 95% intervals")
    return figure


def save_learning_curve(metrics: dict[str, np.ndarray], title: str, path: Path) -> None:
    figure, (axis,) = panels(size=(6.4, 4))
    column, label = progress_measure(metrics)
    draw_series(axis, metrics["steps"], metrics[column], COLOURS[0])
    steps_axis(axis)
    axis.set_ylabel(label)
    axis.set_title(title, parse_math=False)
    save(figure, path)
