"""Logs too large to hold at once wait on disk, in shards of whole episodes."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
import safetensors.numpy

from natac.episodes import Rows
from natac.errors import NatacError
from natac.logs.tables import Table

BUCKETS = 256


class Sorter:
    """Brings each episode's rows together. A single batch never touches the disk."""

    def __init__(self, folder: Path, in_file_order: bool) -> None:
        self._folder, self._in_file_order = folder, in_file_order
        self._held: pl.DataFrame | None = None
        self._batch_rows = self._batches = 0
        self._pieces: dict[int, list[tuple[Path, int, int]]] = defaultdict(list)

    def add(self, frame: pl.DataFrame) -> None:
        if self._held is not None:
            self._write(self._held)
        self._held, self._batch_rows = frame, max(self._batch_rows, len(frame))

    def _write(self, frame: pl.DataFrame) -> None:
        if self._in_file_order:
            bucket = np.full(len(frame), self._batches)
        else:
            bucket = (frame["episode"].hash() % BUCKETS).to_numpy().astype(np.uint8)
        path = self._folder / f"batch-{self._batches}.parquet"
        frame[np.argsort(bucket, stable=True)].write_parquet(
            path, compression="lz4", statistics=False, row_group_size=16_384
        )
        start = 0
        for key, length in zip(*np.unique(bucket, return_counts=True), strict=True):
            self._pieces[int(key)].append((path, start, int(length)))
            start += int(length)
        self._batches += 1

    def shards(self) -> Iterator[pl.DataFrame]:
        assert self._held is not None
        if not self._batches:
            yield self._held
            return
        self._write(self._held)
        self._held = None
        # Neighbouring buckets lie side by side in every file, so a shard is one slice of each.
        slices: dict[Path, tuple[int, int]] = {}
        for key in sorted(self._pieces):
            waiting = sum(length for _, length in slices.values())
            if slices and waiting + sum(x[2] for x in self._pieces[key]) > self._batch_rows:
                yield _read(slices)
                slices = {}
            for path, start, length in self._pieces[key]:
                begun, so_far = slices.get(path, (start, 0))
                slices[path] = begun, so_far + length
        yield _read(slices)


def _read(slices: dict[Path, tuple[int, int]]) -> pl.DataFrame:
    parts = [
        pl.scan_parquet(path, glob=False).slice(*span).collect() for path, span in slices.items()
    ]
    return pl.concat(parts, how="vertical_relaxed")


def check_order(earlier_end: float, frame: pl.DataFrame) -> float:
    """One trajectory that spans shards can't be sorted, so it must come in order."""
    order = frame["order"].to_numpy()
    if order.min() <= earlier_end:
        raise NatacError(
            f"{Table(frame).where(int(order.argmin()))}: a --continuing log this long must be in "
            "step order; sort it first."
        )
    return float(order.max())


class Shards(Sequence[Rows]):
    """The latest shard is in memory, and the others on disk."""

    def __init__(self, folder: Path) -> None:
        self._folder, self._written = folder, 0
        self._latest: list[Rows] = []

    def append(self, rows: Rows) -> None:
        for earlier in self._latest:
            arrays = {name: np.ascontiguousarray(x) for name, x in earlier.arrays().items()}
            self._path(self._written).write_bytes(safetensors.numpy.save(arrays))
            self._written += 1
        self._latest = [rows]

    def _path(self, index: int) -> Path:
        return self._folder / f"shard-{index}.safetensors"

    def __len__(self) -> int:
        return self._written + len(self._latest)

    def __getitem__(self, index: Any) -> Any:
        index = range(len(self))[index]
        if index < self._written:
            return Rows(**safetensors.numpy.load_file(self._path(index)))
        return self._latest[index - self._written]
