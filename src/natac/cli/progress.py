"""Training progress on stderr: a live bar on a terminal, plain lines elsewhere."""

import math
import sys
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from datetime import timedelta

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn

SECONDS_BETWEEN_LINES = 5


class Status:
    """The latest few updates, in words."""

    def __init__(self) -> None:
        self.recent: deque[Mapping[str, float]] = deque(maxlen=10)

    def after(self, row: Mapping[str, float]) -> str:
        self.recent.append(row)
        parts = [f"{row['steps']:,}/{row['total_steps']:,} steps"]
        returns = [x["episode_return"] for x in self.recent if x["episodes"]][-3:]
        if returns:
            parts.append(f"return {sum(returns) / len(returns):,.1f}")
        first = self.recent[0]
        if row is not first:
            rate = (row["steps"] - first["steps"]) / (row["seconds"] - first["seconds"])
            left = timedelta(seconds=round(max(row["total_steps"] - row["steps"], 0) / rate))
            parts += [f"{rate:,.0f} steps/s", f"{left} left"]
        return "  ".join(parts)


@contextmanager
def show_progress() -> Iterator[Callable[[Mapping[str, float]], None]]:
    status, printed_at = Status(), -math.inf

    def print_line(row: Mapping[str, float]) -> None:
        nonlocal printed_at
        line = status.after(row)
        if (
            row["seconds"] - printed_at >= SECONDS_BETWEEN_LINES
            or row["steps"] >= row["total_steps"]
        ):
            print(line, file=sys.stderr)
            printed_at = row["seconds"]

    if not sys.stderr.isatty():
        yield print_line
        return
    columns = BarColumn(bar_width=None), TextColumn("{task.description}")
    console = Console(stderr=True)
    with Progress(*columns, console=console, refresh_per_second=4, transient=True) as bar:
        task = bar.add_task("starting", total=None)
        yield lambda row: bar.update(
            task, description=status.after(row), completed=row["steps"], total=row["total_steps"]
        )
