"""`metrics.csv`: one row per update."""

import csv
import math
import os
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from natac.runs.files import reading, write_bytes, writing
from natac.runs.folder import METRICS

OWN_COLUMNS = frozenset(
    {"iteration", "steps", "total_steps", "drop", "seconds", "sample_seconds", "update_seconds"}
    | {"episodes", "episode_return", "episode_length", "step_reward", "greedy_return"}
    | {"kl", "entropy", "step_accepted", "explained_variance", "td_error", "critic_distance"}
)


def column_for(info_key: str) -> str:
    return f"info_{info_key}" if info_key in OWN_COLUMNS else info_key


def append_row(run: Path, row: Mapping[str, float]) -> None:
    with writing(run / METRICS), (run / METRICS).open("a", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        if file.tell() == 0:
            writer.writerow(row)
        writer.writerow("" if math.isnan(value) else f"{value:.12g}" for value in row.values())


def sync(run: Path) -> None:
    """Rows must reach the disk before the checkpoint that counts them."""
    with writing(run / METRICS), (run / METRICS).open("a") as file:
        os.fsync(file.fileno())


def keep_rows(run: Path, count: int) -> None:
    """Forget the updates after a checkpoint, which are about to be made again."""
    lines: list[str] = []
    if count:
        with reading(run / METRICS):
            lines = _whole_lines(run)[: count + 1]
            if len(lines) <= count:
                raise ValueError(f"it has fewer rows than the checkpoint's {count}")
    write_bytes(run / METRICS, "".join(lines).encode())


def read_metrics(run: Path) -> dict[str, np.ndarray]:
    with reading(run / METRICS):
        header, *rows = csv.reader(_whole_lines(run))
        table = np.array([[float(cell or "nan") for cell in row] for row in rows])
        return dict(zip(header, table.T, strict=True))


def _whole_lines(run: Path) -> list[str]:
    lines = (run / METRICS).read_text().splitlines(keepends=True)
    return [line for line in lines if line.endswith("\n")]
