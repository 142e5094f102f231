"""An algorithm's update as compiled code."""

import re
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import platformdirs
from jax.experimental.compilation_cache import compilation_cache

from natac.online.algorithms.common import Metrics

CACHE_BYTES = 200_000_000
CACHE_FAULT = r"Error \w+ persistent compilation cache entry for '(.+?)'"


class CompiledUpdate:
    """Returns the next state, still on its device; the metrics; and whether the state is finite.

    Where it can be, the critic is fitted on a second core while the policy steps. XLA would run
    the two in turn. Each half is compiled from the same update, and drops the work that its own
    outputs do not need.
    """

    def __init__(self, update: Callable[..., tuple[Any, Metrics]], critic_first: bool) -> None:
        """`update` takes the steps, the state, and whatever else it needs."""
        self.function = learn = jax.jit(update)

        def critic_half(*inputs: Any) -> Any:
            critic = learn(*inputs)[0].critic
            return critic, is_finite(critic)

        def policy_half(*inputs: Any) -> Any:
            state, metrics = learn(*inputs)
            state = state if critic_first else state._replace(critic=None)
            return state, metrics, is_finite(state)

        self._policy_half, self._compiled = jax.jit(policy_half), False
        self._critic_half = None if critic_first else jax.jit(critic_half)

    def __call__(self, *inputs: Any) -> tuple[Any, Metrics, bool]:
        with nullcontext() if self._compiled else mending_cache(), ThreadPoolExecutor(1) as pool:
            self._compiled = True
            if not self._critic_half:
                with jax.enable_x64(False):
                    return self._policy_half(*inputs)
            fitting = pool.submit(_finish, self._critic_half, inputs)
            state, metrics, finite = _finish(self._policy_half, inputs)
            critic, critic_finite = fitting.result()
            return state._replace(critic=critic), metrics, bool(finite) and bool(critic_finite)

    def skipped(self, *inputs: Any) -> tuple[Any, dict[str, float], bool]:
        with jax.enable_x64(False):
            names = jax.eval_shape(self._policy_half, *inputs)[1]
        return inputs[1], dict.fromkeys(names, float("nan")), True


def _finish(function: Callable[..., Any], inputs: tuple[Any, ...]) -> Any:
    with jax.enable_x64(False):  # Learning is in float32, whatever the simulator needs.
        return jax.block_until_ready(function(*inputs))


def is_finite(tree: Any) -> jax.Array:
    return jnp.array([jnp.isfinite(leaf).all() for leaf in jax.tree.leaves(tree)]).all()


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
