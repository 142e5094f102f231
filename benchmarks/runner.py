"""What every benchmark runs on: results that are kept as they come, and Markdown tables."""

import csv
import warnings
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor, as_completed
from multiprocessing import get_context
from pathlib import Path

import polars as pl
from threadpoolctl import threadpool_limits

FOLDER = Path(__file__).parent / "results"


class Results:
    """A CSV file whose `keys` name a job. What it holds is not run again."""

    def __init__(self, path, *keys):
        self.path, self.keys = FOLDER / path, keys

    def rows(self):
        """As dicts of text."""
        if not self.path.exists():
            return []
        with self.path.open(newline="", encoding="utf-8") as file:
            return list(csv.DictReader(file))

    def frame(self, **types):
        return pl.read_csv(self.path, infer_schema_length=None, schema_overrides=types)

    def lacking(self, jobs):
        done = {tuple(row[key] for key in self.keys) for row in self.rows()}
        return [job for job in jobs if tuple(map(str, job)) not in done]

    def add(self, job, found):
        """`found` is a dict, or a list of them."""
        rows = [
            dict(zip(self.keys, job, strict=True)) | x
            for x in (found if isinstance(found, list) else [found])
        ]
        columns = (self.rows() or rows)[0]
        self.path.parent.mkdir(parents=True, exist_ok=True)
        with self.path.open("a", newline="", encoding="utf-8") as file:
            writer = csv.DictWriter(file, columns, lineterminator="\n")
            if not file.tell():
                writer.writeheader()
            writer.writerows(rows)

    def fill(self, measure, jobs, workers=1, in_processes=False):
        """Call `measure` on each job that is missing. Threads suit one that starts a command."""
        waiting = self.lacking(jobs)
        if in_processes:
            pool = ProcessPoolExecutor(workers, get_context("spawn"), _on_one_core)
        else:
            pool = ThreadPoolExecutor(workers)
        try:
            under_way = {pool.submit(measure, *job): job for job in waiting}
            for future in as_completed(under_way):
                self.add(under_way[future], future.result())
        finally:
            pool.shutdown(cancel_futures=True)


def _on_one_core():
    threadpool_limits(1)
    warnings.simplefilter("ignore")


def markdown(header, rows):
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join(f"| {' | '.join(map(str, line))} |" for line in lines)


def number(value):
    return f"{value:.3f}" if abs(value) < 1 else f"{value:,.{int(abs(value) < 100)}f}"
