"""A replay buffer on disk. Each checkpoint adds a file with the batches since the one before."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from natac.errors import NatacError
from natac.runs.files import PARTIAL, read_arrays, reading, write_arrays, writing
from natac.runs.folder import BUFFER, BUFFER_FILES
from natac.simulators.collector import Batch


class StoredBuffer:
    """Batches are numbered by their iteration, and a file is named for its first and last."""

    def __init__(self, run: Path, step: Batch, batches_kept: int) -> None:
        """`step` has the types that each field is kept in."""
        self._folder, self._step, self._kept = run / BUFFER, step, batches_kept
        self._unsaved: dict[int, Batch] = {}

    def add(self, iteration: int, batch: Batch) -> None:
        fields = zip(batch, self._step, strict=True)
        self._unsaved[iteration] = Batch(*(array.astype(x.dtype) for array, x in fields))

    def save(self, iteration: int) -> None:
        """Before the checkpoint of this iteration, which must find its batches."""
        if numbers := [number for number in self._unsaved if number <= iteration]:
            fields = zip(*(self._unsaved[number] for number in numbers), strict=True)
            arrays = dict(zip(Batch._fields, map(np.stack, fields), strict=True))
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

    def load(self, iteration: int) -> Iterator[tuple[int, Batch]]:
        """What the buffer held at this iteration, oldest first."""
        for path, wanted in self._holding(iteration).items():
            arrays, numbers = read_arrays(path)
            with reading(path):
                for number in wanted:
                    place = numbers.index(number)
                    yield number, Batch(*(arrays[name][place] for name in Batch._fields))

    def _holding(self, iteration: int) -> dict[Path, range]:
        """The files with that iteration's batches, and which of them each has."""
        wanted, files = max(iteration - self._kept, 0) + 1, {}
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
