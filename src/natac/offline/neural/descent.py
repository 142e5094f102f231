"""Adam on minibatches of a log, with a moving average of its iterates, stopped by held-out rows."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array

from natac import progress
from natac.neural import QUICK_TO_COMPILE
from natac.policies.mlp import Mlp

MINIBATCH, STEP_SIZE, AVERAGING = 256, 2e-3, 0.02
STEPS_AT_ONCE, PATIENCE = 50, 4
"""Descent stops after so many checks without a gain, or half as many as it took to get there."""
CHECKED_ROWS = 4096
HELD_OUT_EVERY = 7

Loss = Callable[[Any, Any, Any], Array]
"""From the weights, their moving average and some rows to the mean loss."""


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Network:
    weights: Any
    form: Mlp = field(metadata={"static": True})

    def __call__(self, *inputs: Array) -> Array:
        return self.form.forward(self.weights)(jnp.concatenate(inputs, axis=1))


class Split(NamedTuple):
    """Places of rows. Each is there as often as its mass says."""

    training: np.ndarray
    checked: np.ndarray

    @classmethod
    def of(
        cls, own: np.ndarray, groups: np.ndarray, mass: np.ndarray, rng: np.random.Generator
    ) -> "Split":
        """`own` are the rows to share out, by whole `groups` if there are enough of them."""
        distinct, places = np.unique(groups[own], return_inverse=True)
        places = places if len(distinct) >= 3 * HELD_OUT_EVERY else np.arange(len(own))
        held_out = places % HELD_OUT_EVERY == 0

        def drawn(rows: np.ndarray) -> np.ndarray:
            rows = rows if len(rows) else own
            if np.ptp(weights := mass[rows].astype(float)) == 0:
                return rng.permutation(rows)
            return rng.choice(rows, 5 * len(rows), p=weights / weights.sum())

        return cls(drawn(own[~held_out]), np.resize(drawn(own[held_out]), CHECKED_ROWS))


class Iterate(NamedTuple):
    weights: Any
    average: Any
    optimiser: Any


@partial(jax.jit, static_argnums=0, compiler_options=QUICK_TO_COMPILE)
def _advanced(loss: Loss, iterate: Iterate, table: Any, minibatches: Array) -> Iterate:
    def step(iterate: Iterate, rows: Array) -> tuple[Iterate, None]:
        gradient = jax.grad(loss)(iterate.weights, iterate.average, _taken(table, rows))
        change, optimiser = optax.scale_by_adam().update(gradient, iterate.optimiser)
        weights = jax.tree.map(lambda x, dx: x - STEP_SIZE * dx, iterate.weights, change)
        average = optax.incremental_update(weights, iterate.average, AVERAGING)
        return Iterate(weights, average, optimiser), None

    return jax.lax.scan(step, iterate, minibatches)[0]


@partial(jax.jit, static_argnums=0, compiler_options=QUICK_TO_COMPILE)
def _checked(loss: Loss, weights: Any, table: Any, rows: Array) -> Array:
    return loss(weights, weights, _taken(table, rows))


def _taken(table: Any, rows: Array) -> Any:
    return jax.tree.map(lambda array: array.at[rows].get(mode="promise_in_bounds"), table)


class Descent(NamedTuple):
    split: Split
    rng: np.random.Generator

    def __call__(
        self, stage: str, loss: Loss, weights: Any, table: Any, steps: int, tolerance: float = 0.0
    ) -> tuple[Any, float]:
        """The last average whose held-out loss is within `tolerance` of the least, as a share, and
        that loss. `table` has a row for each of the log's."""
        table, (training, checked) = jax.device_put(table), self.split
        zeros = jax.tree.map(np.zeros_like, weights)
        iterate = Iterate(weights, weights, optax.ScaleByAdamState(np.int32(0), zeros, zeros))
        best, least, found_at = weights, float(_checked(loss, weights, table, checked)), 0
        checks = -(-steps // STEPS_AT_ONCE)
        for check in range(1, checks + 1):
            progress.report(stage, check, checks)
            minibatches = self.rng.choice(training, (STEPS_AT_ONCE, MINIBATCH)).astype(np.int32)
            iterate = _advanced(loss, iterate, table, minibatches)
            own = float(_checked(loss, iterate.average, table, checked))
            if own <= (1 + tolerance) * max(least, 1e-30):
                best, least, found_at = iterate.average, min(own, least), check
            if check - found_at >= max(PATIENCE, found_at / 2):
                break
        return jax.tree.map(np.asarray, best), least


def in_slices(function: Callable[..., Array], weights: Any, table: Any) -> np.ndarray:
    """A jitted function of (weights, rows), on all of the table."""
    count = len(jax.tree.leaves(table)[0])
    starts = np.arange(0, count, CHECKED_ROWS)[:, None]
    slices = np.minimum(starts + np.arange(CHECKED_ROWS), count - 1)
    parts = [
        function(weights, jax.tree.map(lambda x, rows=rows: x[rows], table)) for rows in slices
    ]
    return np.concatenate(parts)[:count]
