"""A copy of the metrics for TensorBoard."""

import math
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from natac.errors import import_extra
from natac.runs.files import writing
from natac.runs.folder import TENSORBOARD


@contextmanager
def tensorboard_writer(
    run: Path, first_step: int
) -> Iterator[Callable[[Mapping[str, float]], None]]:
    """Events from `first_step` on, left by a run that crashed, are hidden.

    Not through `SummaryWriter`, whose thread dies on a full disk and leaves its caller waiting.
    """
    import_extra("tensorboardX", "tensorboard")
    from tensorboardX.event_file_writer import EventsWriter
    from tensorboardX.proto.event_pb2 import Event, SessionLog
    from tensorboardX.summary import scalar

    def add(step: int, **content: Any) -> None:
        writer.write_event(Event(wall_time=time.time(), step=step, **content))

    def write(row: Mapping[str, float]) -> None:
        with writing(folder):
            for name, value in row.items():
                if not math.isnan(value):
                    add(int(row["steps"]), summary=scalar(name, value))
            writer.flush()

    with writing(folder := run / TENSORBOARD):
        folder.mkdir(exist_ok=True)
        writer = EventsWriter(str(folder / "events"))
        add(first_step, session_log=SessionLog(status=SessionLog.START))
    try:
        yield write
    finally:
        with writing(folder):
            writer.close()
