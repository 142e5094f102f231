"""Compiled code is kept on disk, for later runs."""

import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import jax
import platformdirs
from jax.experimental.compilation_cache import compilation_cache

CACHE_BYTES = 200_000_000
CACHE_FAULT = r"Error \w+ persistent compilation cache entry for '(.+?)'"


@contextmanager
def mending_cache() -> Iterator[None]:
    """JAX writes an entry in place and never replaces it, so one that a full disk or a kill cut
    short would be reported by every later run. A cache that can't be used only costs time."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.filterwarnings("always", CACHE_FAULT)
        yield
    folder = Path(jax.config.values["jax_compilation_cache_dir"] or "")
    for warning in caught:
        if fault := re.match(CACHE_FAULT, str(warning.message)):
            with suppress(OSError):
                for entry in folder.glob(f"{fault[1]}-*"):
                    entry.unlink()
        else:
            warnings.showwarning(
                warning.message, warning.category, warning.filename, warning.lineno
            )


@contextmanager
def using_cache() -> Iterator[None]:
    """Compiled code is kept for later runs. A caller's own cache, or lack of one, stays."""
    if jax.config.values["jax_compilation_cache_dir"]:
        yield
        return
    ours = {
        "jax_compilation_cache_dir": str(platformdirs.user_cache_path("natac") / "compiled"),
        "jax_persistent_cache_min_compile_time_secs": 0.2,
        "jax_compilation_cache_max_size": CACHE_BYTES,
    }
    theirs = {name: jax.config.values[name] for name in ours}
    try:
        _configure(ours)
        yield
    finally:
        _configure(theirs)


def _configure(values: dict[str, Any]) -> None:
    for name, value in values.items():
        jax.config.update(name, value)
    compilation_cache.reset_cache()
