"""What `nac` has seen of its task so far, and how that changes an update."""

from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from natac.simulators.batch import Batch

SHORTEST_HORIZON = 100
FORGETTING, LARGEST_WEIGHT = 0.05, 2
"""Tuned on InvertedDoublePendulum."""


class EpisodeStatistics(NamedTuple):
    batches: Any = np.float32(0)
    truncation_rate: Any = np.float32(0)
    has_terminated: Any = np.False_
    has_lasted: Any = np.False_
    """An episode has reached its time limit."""
    usual_variance: Any = np.float32(0)
    """Of a batch's advantages, lately."""

    def with_endings(self, batch: Batch) -> "EpisodeStatistics":
        cuts = batch.truncated
        return self._replace(
            batches=self.batches + 1,
            truncation_rate=self.truncation_rate
            + (cuts.mean() - self.truncation_rate) / (self.batches + 1),
            has_terminated=self.has_terminated | batch.terminated.any(),
            has_lasted=self.has_lasted | cuts.any(),
        )

    def with_variance(self, variance: Array) -> "EpisodeStatistics":
        rate = jnp.where(self.usual_variance > 0, FORGETTING, 1)
        return self._replace(usual_variance=(1 - rate) * self.usual_variance + rate * variance)

    @property
    def highest_gamma(self) -> Array:
        """Far past the time limit, a value is the critic's guess at its own guess."""
        return 1 - jnp.minimum(self.truncation_rate, 1 / SHORTEST_HORIZON)

    def weight(self, batch: Batch, variance: Array) -> Array:
        """In a balancing task, where every step pays until a fall, standardising would let the many
        quiet batches outvote the one with a fall. Elsewhere a quiet batch may be a rut, such as a
        lander's hovering, and needs its whole step."""
        balances = self.has_terminated & ((batch.rewards > 0) | batch.terminated).all()
        ratio = jnp.minimum(variance / self.usual_variance, LARGEST_WEIGHT)
        return jnp.where(balances & (self.usual_variance > 0), ratio, 1)
