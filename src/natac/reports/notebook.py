"""Progress and results in a Jupyter kernel. Anywhere else, nothing here is shown."""

import base64
import html
import math
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from typing import Any

from natac import progress
from natac.reports import text
from natac.runs.folder import CURVE

SECONDS_BETWEEN_FRAMES = 0.25


@contextmanager
def showing_progress() -> Iterator[None]:
    ipython = sys.modules.get("IPython")
    if not (ipython and hasattr(ipython.get_ipython(), "kernel")):
        yield
        return
    frame, drawn_at = ("starting", 0, None), -math.inf
    handle = import_module("IPython.display").display(_bar(*frame), raw=True, display_id=True)

    def redraw(*latest: Any) -> None:
        nonlocal frame, drawn_at
        frame = latest
        if time.monotonic() - drawn_at >= SECONDS_BETWEEN_FRAMES:
            handle.update(_bar(*frame), raw=True)
            drawn_at = time.monotonic()

    try:
        with progress.listening(redraw):
            yield
    except BaseException:
        handle.update(_bar(f"stopped at {frame[0]}", 0, 1), raw=True)
        raise
    handle.update(_bar("finished", 1, 1), raw=True)


def _bar(words: str, done: int, total: int | None) -> dict[str, str]:
    filled = f' value="{done}" max="{total}"' if total else ""
    return {"text/html": f"<progress{filled}></progress> {html.escape(words)}", "text/plain": words}


def run_as_html(path: Path, record: dict[str, Any]) -> str:
    result = record.get("result")
    if not result:
        return f"<p>{html.escape(str(path))} has not finished.</p>"
    if record["kind"] == "train":
        words, curve = text.training(record, path), path / CURVE
        picture = curve.read_bytes() if curve.exists() else b""
    else:
        from natac.reports import plots

        words, picture = text.verdict(result), plots.as_png(plots.estimates(result))
    source = f"data:image/png;base64,{base64.b64encode(picture).decode()}"
    image = f'<img alt="The run\'s plot" src="{source}">' if picture else ""
    return f'<pre style="white-space: pre-wrap">{html.escape(words)}</pre>{image}'
