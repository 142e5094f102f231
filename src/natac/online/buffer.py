"""The replay buffer: a ring of steps on the device, and the n-step windows drawn from it."""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from natac.neural.actor import Actor
from natac.neural.q_critic import Windows
from natac.simulators.batch import Batch

RECENCY = 1.5
"""A draw's age is u^RECENCY of the oldest's, for a uniform u: the newest tenth gets 22%."""
BURN_IN = 4
"""Steps before a sequence that only bring its stored memory up to date."""


class Buffer(NamedTuple):
    steps: Batch
    """As (row, environment). Time t is in row t mod the number of rows."""
    time: Any
    """How many steps each environment has taken."""
    held: Any
    """How many of the newest are still whole."""
    rounds: Any = 1
    """Of learning, that the newest batch pays for."""
    logged: "Buffer | None" = None
    """A log's steps, as those of one environment."""

    def _at(self, times: Array, envs: Array | slice) -> Batch:
        return jax.tree.map(lambda ring: ring[times % len(ring), envs], self.steps)

    def newest(self, length: int) -> Batch:
        return self._at(self.time - length + jnp.arange(length), slice(None))

    def stretch(self, key: Array, length: int) -> Batch:
        """From anywhere."""
        return self._at(jax.random.randint(key, (), 0, self.time) + jnp.arange(length), slice(None))

    def draw(
        self, actor: Actor, weights: Array, key: Array, count: int, n: int, gamma: Array | float
    ) -> Windows:
        """At least `count` windows, in the actor's sequences. Their memory is computed again from
        a stored one, as in Kapturowski et al., *Recurrent Experience Replay in Distributed
        Reinforcement Learning*."""
        length, lead = actor.sequence, BURN_IN + actor.sequence - 1
        age, env = jax.random.uniform(key, (2, -(-count // length)))
        last = self.time - 1 - (age**RECENCY * self.held).astype(int)
        envs = (env * self.steps.rewards.shape[1]).astype(int)
        if self.logged:
            # Half are the log's, as in Ball et al., *Efficient Online Reinforcement Learning with
            # Offline Data*. They alternate, so that any part of the draw has both.
            starts = (age[1::2] * self.logged.time).astype(int)
            theirs = self.logged.windows(starts, 0 * starts, n, gamma)
            ours = self.windows(last, envs, n, gamma)
            return jax.tree.map(lambda x, y: x.at[1::2].set(y), ours, theirs)
        if length == 1:
            return self.windows(last, envs, n, gamma)

        first = jnp.maximum(last - lead, self.time - self.held)
        times = jnp.minimum(first[:, None] + jnp.arange(lead + n), self.time - 1)
        inputs = self._at(times.ravel(), envs.repeat(lead + n)).inputs
        after = actor.in_sequences(lead + n).recalled(weights, inputs)[2]
        places = jnp.arange(times.size).reshape(times.shape)[:, BURN_IN : lead + 1].ravel()
        windows = self.windows(times.ravel()[places], envs.repeat(length), n, gamma)
        begun = inputs.memory[places].any(axis=1, keepdims=True)
        return windows._replace(
            inputs=windows.inputs._replace(memory=begun * after[places - 1]),
            next_inputs=windows.next_inputs._replace(memory=after[places + windows.lengths - 1]),
        )

    def windows(self, starts: Array, envs: Array, n: int, gamma: Array | float) -> Windows:
        """A window stops where its episode ends, and at the seam between the newest step and the
        oldest. Only termination keeps it from bootstrapping."""
        times = starts[:, None] + jnp.arange(n)
        steps = self._at(times, envs[:, None])
        stops = steps.ended | (times == self.time - 1) | (jnp.arange(n) == n - 1)
        inside = stops.cumsum(axis=1) - stops == 0
        lengths = inside.sum(axis=1)
        first, last = self._at(starts, envs), self._at(starts + lengths - 1, envs)
        rewards, signals = jax.tree.map(
            lambda x: jnp.where(inside, x * gamma ** jnp.arange(n), 0).sum(axis=1),
            (steps.rewards, jax.tree.map(jnp.nan_to_num, steps.signals)),
        )
        discounts = jnp.where(last.terminated, 0, gamma**lengths)
        return Windows(
            first.inputs, first.actions, rewards, discounts, last.next_inputs, lengths, signals
        )


def empty(step: Any, *shape: int) -> Any:
    """`step` has the shapes and types of one of what is kept."""
    return jax.tree.map(lambda field: jnp.zeros((*shape, *field.shape), field.dtype), step)


@partial(jax.jit, donate_argnums=0)
def written(ring: Any, new: Any, first: int, count: int) -> Any:
    """With the first `count` new rows from row `first` on. It writes in place: the old is gone."""

    def write(ring: Array, new: Array) -> Array:
        numbers = jnp.arange(len(new))
        rows = jnp.where(numbers < count, (first + numbers) % len(ring), len(ring))
        return ring.at[rows].set(new.astype(ring.dtype), mode="drop")

    return jax.tree.map(write, ring, new)
