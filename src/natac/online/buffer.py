"""The replay buffer: a ring of steps on the device, and the n-step windows drawn from it."""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from natac.policies.normaliser import Scaling
from natac.simulators.collector import Batch

RECENCY = 1.5
"""A draw's age is u^RECENCY of the oldest's, for a uniform u: the newest tenth gets 22%."""


class Windows(NamedTuple):
    """Up to n steps in a row. Their return is rewards + discounts · V(next_observations)."""

    observations: Array
    masks: Array
    actions: Array
    rewards: Array
    discounts: Array
    """γ to the power of the window's length, or 0 where the episode terminated"""
    next_observations: Array
    next_masks: Array


class Buffer(NamedTuple):
    steps: Batch
    """In raw units, as (row, environment). Time t is in row t mod the number of rows."""
    time: Any
    """How many steps each environment has taken."""

    def newest(self, length: int) -> Batch:
        rows = (self.time - length + jnp.arange(length)) % len(self.steps.rewards)
        return Batch(*(array[rows] for array in self.steps))

    def draw(self, key: Array, count: int, n: int, gamma: float, short: Any = False) -> Windows:
        rows, envs = self.steps.rewards.shape
        age, env = jax.random.uniform(key, (2, count))
        ages = (age**RECENCY * jnp.minimum(self.time, rows)).astype(int)
        return self.windows(self.time - 1 - ages, (env * envs).astype(int), n, gamma, short)

    def windows(
        self, starts: Array, envs: Array, n: int, gamma: float, short: Any = False
    ) -> Windows:
        """A window stops where its episode ends, and at the seam between the newest step and the
        oldest. Only termination keeps it from bootstrapping. `short` takes one off n."""
        steps, times = self.steps, starts[:, None] + jnp.arange(n)
        places = times % len(steps.rewards), envs[:, None]
        stops = steps.ended[places] | (times == self.time - 1) | (jnp.arange(n) == n - 1 - short)
        inside = stops.cumsum(axis=1) - stops == 0
        lengths = inside.sum(axis=1)
        first = starts % len(steps.rewards), envs
        last = (starts + lengths - 1) % len(steps.rewards), envs
        return Windows(
            steps.observations[first],
            steps.masks[first],
            steps.actions[first],
            jnp.where(inside, steps.rewards[places] * gamma ** jnp.arange(n), 0).sum(axis=1),
            jnp.where(steps.terminated[last], 0, gamma**lengths),
            steps.next_observations[last],
            steps.next_masks[last],
        )


def empty(step: Batch, rows: int, envs: int) -> Buffer:
    """`step` has the shapes and types of one step of one environment."""
    arrays = (jnp.zeros((rows, envs, *field.shape), field.dtype) for field in step)
    return Buffer(Batch(*arrays), jnp.int32(0))


@partial(jax.jit, donate_argnums=0)
def added(buffer: Buffer, batch: Batch, time: int) -> Buffer:
    """Writes in place, so the old buffer is gone. The ring holds a whole number of batches."""

    def write(ring: Array, new: Array) -> Array:
        return jax.lax.dynamic_update_slice_in_dim(
            ring, new.astype(ring.dtype), time % len(ring), axis=0
        )

    return Buffer(jax.tree.map(write, buffer.steps, batch), jnp.int32(time + len(batch.rewards)))


class Replay(NamedTuple):
    """What an algorithm learns from: the buffer, seen through today's normaliser."""

    buffer: Buffer
    scaling: Scaling

    def draw(self, key: Array, count: int, n: int, gamma: float, short: Any = False) -> Windows:
        raw = self.buffer.draw(key, count, n, gamma, short)
        return raw._replace(
            observations=self.scaling.applied(raw.observations),
            next_observations=self.scaling.applied(raw.next_observations),
        )
