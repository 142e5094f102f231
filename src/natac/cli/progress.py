"""Progress on stderr: a live bar on a terminal, plain lines elsewhere."""

import math
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn

from natac.errors import printable
from natac.progress import listening

SECONDS_BETWEEN_LINES = 5


@contextmanager
def show_progress() -> Iterator[None]:
    """For training, whose stage is a whole line."""
    printed_at = -math.inf

    def print_line(line: str, done: int, total: int | None) -> None:
        nonlocal printed_at
        if time.monotonic() - printed_at >= SECONDS_BETWEEN_LINES or (total and done >= total):
            print(printable(line), file=sys.stderr)
            printed_at = time.monotonic()

    def redraw(line: str, done: int, total: int | None) -> None:
        bar.update(task, description=printable(line), completed=done, total=total)

    if not sys.stderr.isatty():
        with listening(print_line):
            yield
        return
    with _bar() as bar, listening(redraw):
        task = bar.add_task("starting", total=None)
        yield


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
    columns = BarColumn(bar_width=None), TextColumn("{task.description}", markup=False)
    return Progress(*columns, console=Console(stderr=True), refresh_per_second=4, transient=True)
