"""A training run's latest few updates, in one line."""

import math
from collections import defaultdict, deque
from collections.abc import Mapping, Sequence
from datetime import timedelta


class Status:
    def __init__(self, tracked: Sequence[str]) -> None:
        self.shown = {"episode_return": "return {:,.1f}"} | dict.fromkeys(tracked)
        self.recent: deque[Mapping[str, float]] = deque(maxlen=10)
        self.values: dict[str, deque[float]] = defaultdict(lambda: deque(maxlen=3))

    def after(self, row: Mapping[str, float]) -> str:
        self.recent.append(row)
        parts = [f"{row['steps']:,}/{row['total_steps']:,} steps"]
        for name, form in self.shown.items():
            if not math.isnan(row[name]):
                self.values[name].append(row[name])
            if values := self.values[name]:
                mean = sum(values) / len(values)
                parts.append(form.format(mean) if form else f"{name} {mean:.3g}")
        first = self.recent[0]
        if row["seconds"] > first["seconds"]:
            rate = (row["steps"] - first["steps"]) / (row["seconds"] - first["seconds"])
            left = timedelta(seconds=round(max(row["total_steps"] - row["steps"], 0) / rate))
            parts += [f"{rate:,.0f} steps/s", f"{left} left"]
        return "  ".join(parts)
