"""A replay buffer on disk. Each checkpoint adds a file with the batches since the one before."""

from collections.abc import Iterator
from operator import itemgetter
from pathlib import Path
from typing import Any

import numpy as np

from natac.errors import NatacError
from natac.runs import migrations
from natac.runs.files import PARTIAL, read_arrays, reading, write_arrays, writing
from natac.runs.folder import BUFFER, BUFFER_FILES, LOGGED
from natac.simulators.batch import Batch, mapped, named


class StoredBuffer:
    """Batches are numbered by their iteration, and a file is named for its first and last."""

    def __init__(self, run: Path, step: Batch, batches_kept: int, has_log: bool = False) -> None:
        """`step` has the types that each field is kept in."""
        self._folder, self.step, self.batches_kept = run / BUFFER, step, batches_kept
        self._has_log = has_log
        self._unsaved: dict[int, tuple[Batch, Any]] = {}

    def keep_logged(self, steps: Batch) -> None:
        """So that a resume does not depend on the log's own files."""
        write_arrays(self._folder / LOGGED, dict(named(steps)), {})

    def logged(self) -> Batch | None:
        if not self._has_log:
            return None
        arrays = read_arrays(self._folder / LOGGED)[0]
        with reading(self._folder / LOGGED):
            return self._as_batch(arrays)

    def _as_batch(self, arrays: dict[str, Any]) -> Batch:
        fields = iter([arrays[name] for name, _ in named(self.step)])
        return mapped(lambda _: next(fields), self.step)

    def add(self, number: int, batch: Batch, frames: Any) -> None:
        self._unsaved[number] = batch, frames

    def save(self, iteration: int) -> None:
        """Before the checkpoint of this iteration, which must find its batches."""
        if numbers := [number for number in self._unsaved if number <= iteration]:
            batches, frames = zip(*(self._unsaved[number] for number in numbers), strict=True)
            arrays = dict(named(mapped(lambda *fields: np.stack(fields), *batches)))
            arrays |= {
                f"frames.{n}": x for n, x in zip(numbers, frames, strict=True) if x is not None
            }
            name = f"{numbers[0]:09}-{numbers[-1]:09}.safetensors"
            write_arrays(self._folder / name, arrays, numbers)
            self._unsaved = {n: batch for n, batch in self._unsaved.items() if n > iteration}

    def keep_only(self, iteration: int) -> None:
        """Check that this iteration's checkpoint has its files, and remove the others: those that
        the ring has passed, and those that a killed run wrote after it."""
        needed = self._holding(iteration)
        for path in (*self._folder.glob(BUFFER_FILES), *self._folder.glob(f"{PARTIAL}*")):
            if path not in needed:
                with writing(path):
                    path.unlink()

    def load(self, number: int) -> Iterator[tuple[int, Batch, Any]]:
        """What the buffer held after this iteration, oldest first."""
        for path, wanted in self._holding(number).items():
            arrays, numbers = read_arrays(path)
            with reading(path):
                whole = self._as_batch(migrations.buffer(arrays, [*self.step.signals]))
                for one in wanted:
                    batch = mapped(itemgetter(numbers.index(one)), whole)
                    yield one, batch, arrays.get(f"frames.{one}")

    def _holding(self, iteration: int) -> dict[Path, range]:
        """The files with that iteration's batches, and which of them each has."""
        wanted, files = max(iteration - self.batches_kept, 0) + 1, {}
        for path in sorted(self._folder.glob(BUFFER_FILES)):
            first, last = map(int, path.stem.split("-"))
            if first <= wanted <= last <= iteration:
                files[path], wanted = range(wanted, last + 1), last + 1
        if wanted <= iteration:
            raise NatacError(
                f"{self._folder} lacks the steps of update {wanted:,}, so the run can't go on "
                "(its policy still works): restore the folder from a copy, or train a new run."
            )
        return files
