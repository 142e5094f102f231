"""An algorithm's update as compiled code."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from typing import Any

import jax
import jax.numpy as jnp

from natac.online.algorithms.common import Metrics
from natac.online.cache import mending_cache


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
