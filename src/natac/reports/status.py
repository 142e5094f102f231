"""A training run's latest few updates, in one line."""

import math
from collections import defaultdict, deque
from collections.abc import Mapping, Sequence
from datetime import timedelta
from statistics import mean, stdev

from natac.online.prices import Bound


class Status:
    def __init__(
        self,
        tracked: Sequence[str],
        bounds: Sequence[Bound] = (),
        dip: tuple[float, float] = (0, 0),
    ) -> None:
        """`dip` is the span of the run in which a falling return is no reason to stop it."""
        self.shown = {"episode_return": "return {:,.1f}"} | dict.fromkeys(tracked)
        self.bounds, self.dip = bounds, dip
        self.totals: dict[Bound, deque[float]] = defaultdict(lambda: deque(maxlen=10))
        self.recent: deque[Mapping[str, float]] = deque(maxlen=10)
        self.values: dict[str, deque[float]] = defaultdict(lambda: deque(maxlen=3))

    def after(self, row: Mapping[str, float]) -> str:
        self.recent.append(row)
        parts = [f"{row['steps']:,}/{row['total_steps']:,} steps"]
        for name, form in self.shown.items():
            if not math.isnan(row[name]):
                self.values[name].append(row[name])
            if values := self.values[name]:
                parts.append(form.format(mean(values)) if form else f"{name} {mean(values):.3g}")
        parts += filter(None, (self._beside_its_bound(bound, row) for bound in self.bounds))
        if self.dip[0] < row["steps"] / row["total_steps"] < self.dip[1]:
            parts.append(f"(may dip until {self.dip[1]:.0%})")
        first = self.recent[0]
        if row["seconds"] > first["seconds"]:
            rate = (row["steps"] - first["steps"]) / (row["seconds"] - first["seconds"])
            left = timedelta(seconds=round(max(row["total_steps"] - row["steps"], 0) / rate))
            parts += [f"{rate:,.0f} steps/s", f"{left} left"]
        return "  ".join(parts)

    def _beside_its_bound(self, bound: Bound, row: Mapping[str, float]) -> str:
        totals = self.totals[bound]
        if not math.isnan(total := row[bound.columns[0]]):
            totals.append(total)
        if not totals:
            return ""
        margin = f"±{2 * stdev(totals) / len(totals) ** 0.5:.2g}" if len(totals) > 1 else ""
        sign = "≤" if bound.side == "at_most" else "≥"
        return f"{bound.name} {mean(totals):.3g}{margin} ({sign}{bound.level:g})"
