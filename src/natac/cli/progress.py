"""Progress on stderr: a live bar on a terminal, plain lines elsewhere."""

import math
import sys
import time
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from datetime import timedelta

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn

from natac.progress import listening

SECONDS_BETWEEN_LINES = 5


class Status:
    """The latest few updates, in words."""

    def __init__(self) -> None:
        self.recent: deque[Mapping[str, float]] = deque(maxlen=10)
        self.returns: deque[float] = deque(maxlen=3)

    def after(self, row: Mapping[str, float]) -> str:
        self.recent.append(row)
        parts = [f"{row['steps']:,}/{row['total_steps']:,} steps"]
        if row["episodes"]:
            self.returns.append(row["episode_return"])
        if self.returns:
            parts.append(f"return {sum(self.returns) / len(self.returns):,.1f}")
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
    with _bar() as bar:
        task = bar.add_task("starting", total=None)
        yield lambda row: bar.update(
            task, description=status.after(row), completed=row["steps"], total=row["total_steps"]
        )


@contextmanager
def show_stages() -> Iterator[None]:
    """For work on a log. Away from a terminal, a command that is soon done prints nothing."""
    printed_at = time.monotonic()

    def print_line(stage: str, done: int, total: int | None) -> None:
        nonlocal printed_at
        if time.monotonic() - printed_at >= SECONDS_BETWEEN_LINES:
            print(_in_words(stage, done, total), file=sys.stderr)
            printed_at = time.monotonic()

    def redraw(stage: str, done: int, total: int | None) -> None:
        for task in bar.task_ids:  # A task can't go back to having no total.
            bar.remove_task(task)
        bar.add_task(_in_words(stage, done, total), completed=done, total=total)

    if not sys.stderr.isatty():
        with listening(print_line):
            yield
        return
    with _bar() as bar, listening(redraw):
        redraw("reading rows", 0, None)
        yield


def _in_words(stage: str, done: int, total: int | None) -> str:
    return f"{stage}: {done:,}/{total:,}" if total else f"{stage}: {done:,}" if done else stage


def _bar() -> Progress:
    columns = BarColumn(bar_width=None), TextColumn("{task.description}")
    return Progress(*columns, console=Console(stderr=True), refresh_per_second=4, transient=True)
