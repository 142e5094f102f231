"""One self-contained HTML page about some runs."""

import base64
import io
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import jinja2
import numpy as np

from natac.errors import NatacError, typed
from natac.online.prices import Bound
from natac.reports import effects, plots, recommendation, rules, text, wording
from natac.reports.advice import is_advice
from natac.reports.curve import progress_measure
from natac.reports.diagnosis import diagnose
from natac.reports.measures import ENDS, as_change, shown
from natac.runs.folder import METRICS, read_record
from natac.runs.metrics import column_for, read_metrics

# Column, title, the axis that it is drawn against, and how to read it.
CHARTS = [
    ("progress", "", "steps", "While exploring, so the greedy policy often scores higher."),
    ("progress", "", "seconds", "The same, against wall time."),
    ("greedy_return", "greedy return", "steps", "The policy without its noise, at each check."),
    ("kl", "KL divergence per update", "steps", "How far each update moved the policy."),
    ("entropy", "entropy", "steps", "How much the policy still explores."),
    (
        "explained_variance",
        "critic's fit",
        "steps",
        "1 is perfect; 0 is no better than a constant. It says little once returns hardly vary.",
    ),
    ("td_error", "critic's TD error", "steps", "The root mean square of the critic's errors."),
]
TRACKED = "Its value at an episode's last step, as a mean over each update's episodes."


TOTAL = "These are the totals of the training episodes that set its price."
PRICE = "What the policy gives up in reward for it, with both in units of their spread."


def render(paths: Sequence[Path]) -> str:
    fits: list[dict[str, Any]] = []
    trainings: list[dict[str, Any]] = []
    for path in paths:
        record = read_record(path)
        if record["kind"] == "train":
            trainings.append(_training(path, record, len(trainings)))
        elif record.get("result"):
            fits.append(record | {"name": _shown_name(path)} | _pictures(record["result"]))
        else:
            raise NatacError(f"{path} was never finished: run natac fit again.")
    pages = jinja2.Environment(
        loader=jinja2.PackageLoader("natac.reports"),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
        undefined=jinja2.StrictUndefined,
    )
    pages.filters |= {"format_as": format, "shown": shown}
    return pages.get_template("report.html").render(
        fits=fits,
        trainings=trainings,
        environments={
            name: list(_charts(runs)) for name, runs in _by_environment(trainings).items()
        },
        lines=text,
        wording=wording,
        rules=rules,
        effects=effects,
        recommendation=recommendation,
        colours=plots.COLOURS,
    )


def _training(path: Path, record: dict[str, Any], number: int) -> dict[str, Any]:
    if not (path / METRICS).exists() or (path / METRICS).read_bytes().count(b"\n") < 2:
        command = typed("natac resume", path)
        raise NatacError(f"{path} has no updates to report yet: run `{command}`.")
    metrics = read_metrics(path)
    sampling, learning = metrics["sample_seconds"].sum(), metrics["update_seconds"].sum()
    spent = {"simulating": sampling, "learning": learning}
    if np.isnan(sampling):
        spent = {"simulating and learning, as one program": learning}
    total = max((record.get("result") or {}).get("seconds", 0), metrics["seconds"][-1])
    spent["starting, saving and scoring"] = total - sum(spent.values())
    return record | {
        "name": _shown_name(path),
        "result": record.get("result"),
        "colour": plots.COLOURS[number % len(plots.COLOURS)],
        "metrics": metrics,
        "diagnosis": _diagnosis(record, metrics),
        "seconds": total,
        "time": {name: seconds / total for name, seconds in spent.items()},
    }


def _diagnosis(record: dict[str, Any], metrics: dict[str, np.ndarray]) -> list[str]:
    result, target = record.get("result") or {}, record.get("solved_at")
    notes = result.get("notes", [])
    if result and target is not None and result["return_mean"] >= target:
        found = [f"The policy passes {target:,.4g}, the return that counts as solving this task."]
    else:
        trend, *suspects = diagnose(metrics)
        # Advice has read the same curve, and knows the greedy return too.
        found = suspects if any(map(is_advice, notes)) else [trend, *suspects]
    return [*found, *notes]


def _by_environment(trainings: list[dict[str, Any]]) -> dict[str, list[dict[str, Any]]]:
    """Returns of different tasks have nothing to say on one axis."""
    groups, variants = defaultdict(list), defaultdict[str, list[Any]](list)
    for run in trainings:
        name = ", ".join(
            [run["env"] or run.get("simulator") or "your environment", *run["wrappers"]]
        )
        # A page is for sharing, and an argument may be a password: only their names are shown.
        if arguments := run["env_kwargs"]:
            name += f", with {', '.join(sorted(arguments))}"
            if arguments not in variants[name]:
                variants[name].append(arguments)
            name += f" (variant {variants[name].index(arguments) + 1})"
        groups[name].append(run)
    return groups


def _shown_name(path: Path) -> str:
    """A whole path would tell whose home it is in."""
    return path.name if path.is_absolute() else str(path)


def _charts(trainings: list[dict[str, Any]]) -> Iterator[dict[str, str]]:
    levels = defaultdict(list)
    keys = dict.fromkeys(key for run in trainings for key in run["track"])
    tracked = [(column_for(key), key, "steps", TRACKED) for key in keys]
    for bound in dict.fromkeys(Bound(*x) for run in trainings for x in run.get("bounds", ())):
        asked = f"The bound is {bound.side.replace('_', ' ')} {bound.level:,.10g}."
        tracked = [x for x in tracked if x[1] != bound.name]
        tracked += [
            (bound.columns[0], f"{bound.name} in an episode", "steps", f"{asked} {TOTAL}"),
            (bound.columns[1], f"price of {bound.name}", "steps", PRICE),
        ]
        levels[bound.columns[0]].append(bound.level)
    for column, title, against, caption in [*CHARTS[:2], *tracked, *CHARTS[2:]]:
        runs = [run for run in trainings if column == "progress" or column in run["metrics"]]
        if not runs:
            continue
        figure, (axis,) = plots.panels(size=(4.4, 2.9))
        titles = {title}
        for run in runs:
            metrics = run["metrics"]
            name, label = progress_measure(metrics) if column == "progress" else (column, title)
            values = (
                np.maximum(metrics[name], -1) if name == "explained_variance" else metrics[name]
            )
            plots.draw_series(axis, metrics[against], values, run["colour"])
            titles.add(label)
        for level in levels[column]:
            axis.axhline(level, color="grey", linestyle="--", linewidth=1)
        if against == "steps":
            plots.steps_axis(axis)
        else:
            axis.set_xlabel(against)
        yield {
            "title": " or ".join(sorted(titles - {""})),
            "caption": caption,
            "svg": _embedded(figure),
        }


def _embedded(figure: Any) -> str:
    picture = io.BytesIO()
    figure.savefig(picture, format="svg", metadata={"Date": None})
    return base64.b64encode(picture.getvalue()).decode()


def _pictures(result: dict[str, Any]) -> dict[str, Any]:
    """The policies share one scale, and the gains another, which holds 0."""
    rows, has_doses = wording.estimates(result), result.get("amount") and result.get("actions")
    bars = []
    for is_gain in (False, True):
        alike = [row for row in rows if ("gain" in row.key) == is_gain]
        tracks = _tracks([row.interval for row in alike], is_gain)
        bars += [{"text": row, **track} for row, track in zip(alike, tracks, strict=True)]
    changes = [x["gain"] and as_change(result, x["gain"]) for x in effects.listed_groups(result)]
    return {
        "bars": bars,
        "action_tracks": _tracks(effects.valued_actions(result), False),
        "group_tracks": _tracks(changes, True),
        "curve": _embedded(plots.gain_curve(result)) if result.get("gain_curve") else None,
        "doses": _embedded(plots.dose_response(result)) if has_doses else None,
    }


def _tracks(intervals: list[Any], with_zero: bool) -> list[Any]:
    """Places in percent, on one scale. An interval may be None."""
    ends = [x[end] for x in intervals if x for end in ("low", "high")] + [0.0] * with_zero
    low, high = min(ends, default=0), max(ends, default=0)

    def place(value: float) -> float:
        return round(5 + 90 * (value - low) / (high - low), 2) if high > low else 50

    zero = {"zero": place(0) if with_zero else None}
    return [x and zero | {end: place(x[end]) for end in ENDS} for x in intervals]
