"""A copy of the metrics for TensorBoard."""

import math
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from natac.errors import import_extra
from natac.runs.folder import TENSORBOARD


@contextmanager
def tensorboard_writer(
    run: Path, first_step: int
) -> Iterator[Callable[[Mapping[str, float]], None]]:
    """Events from `first_step` on, left by a run that crashed, are hidden."""
    module = import_extra("tensorboardX", "tensorboard")

    def write(row: Mapping[str, float]) -> None:
        for name, value in row.items():
            if not math.isnan(value):
                writer.add_scalar(name, value, int(row["steps"]))

    with module.SummaryWriter(str(run / TENSORBOARD), purge_step=first_step) as writer:
        yield write
