"""An algorithm's update as compiled code."""

import re
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import jax
import numpy as np
import platformdirs

CACHE_FAULT = r"Error \w+ persistent compilation cache entry for '(.+?)'"
Update = Callable[..., tuple[Any, dict[str, Any]]]


def compiled(update: Update, critic_apart: bool) -> Update:
    """With `critic_apart`, the critic is fitted on a second core while the policy steps.

    XLA would run the two in turn. Each half is compiled from the same update, and drops the work
    that its own outputs do not need.
    """
    _use_cache()
    whole = jax.jit(update)
    if not critic_apart:
        return lambda *inputs: _fetch(whole, inputs)

    @jax.jit
    def critic_half(*inputs: Any) -> Any:
        return whole(*inputs)[0].critic

    @jax.jit
    def policy_half(*inputs: Any) -> Any:
        state, metrics = whole(*inputs)
        return state._replace(critic=None), metrics

    def both(*inputs: Any) -> tuple[Any, dict[str, Any]]:
        with ThreadPoolExecutor(1) as pool:
            critic = pool.submit(_fetch, critic_half, inputs)
            state, metrics = _fetch(policy_half, inputs)
            return state._replace(critic=critic.result()), metrics

    return both


@contextmanager
def mending_cache() -> Iterator[None]:
    """JAX writes an entry in place and never replaces it, so one that a full disk or a kill cut
    short would be reported by every later run. A cache that can't be used only costs time."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.filterwarnings("always", CACHE_FAULT)
        yield
    folder = Path(jax.config.values["jax_compilation_cache_dir"])
    for warning in caught:
        if fault := re.match(CACHE_FAULT, str(warning.message)):
            with suppress(OSError):
                for entry in folder.glob(f"{fault[1]}-*"):
                    entry.unlink()
        else:
            warnings.showwarning(
                warning.message, warning.category, warning.filename, warning.lineno
            )


def _fetch(function: Callable[..., Any], inputs: tuple[Any, ...]) -> Any:
    return jax.tree.map(np.asarray, function(*inputs))


def _use_cache() -> None:
    if not jax.config.values["jax_compilation_cache_dir"]:
        folder = platformdirs.user_cache_path("natac") / "jax"
        jax.config.update("jax_compilation_cache_dir", str(folder))
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.2)
