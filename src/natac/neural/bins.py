"""Returns as distributions over evenly spaced bins (Bellemare, Dabney and Munos, 2017)."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

BINS = 51
HEADROOM = 1.25
"""The bins reach this far past the returns seen, since a better policy earns more."""


class ReturnRange(NamedTuple):
    """The least and the most that any stretch of steps has earned, discounted.

    A stretch runs on through a time limit, as the critic's values do.
    """

    running: Any
    """(2, environment): the same, of the stretches that end at each environment's last step"""
    low: Any
    high: Any

    @classmethod
    def empty(cls, envs: int) -> "ReturnRange":
        return cls(np.zeros((2, envs), np.float32), np.float32(0), np.float32(0))

    def updated(self, rewards: Array, terminated: Array, gamma: Array | float) -> "ReturnRange":
        def extend(running: Array, step: tuple[Array, Array]) -> tuple[Array, Array]:
            least, most = gamma * running + step[0]
            totals = jnp.stack([jnp.minimum(least, 0), jnp.maximum(most, 0)])
            return jnp.where(step[1], 0, totals), totals

        running, totals = jax.lax.scan(extend, self.running, (rewards, terminated))
        low, high = jnp.minimum(self.low, totals.min()), jnp.maximum(self.high, totals.max())
        return ReturnRange(running, low, high)

    def covering(self, rewards: Array, ended: Array, gamma: Array | float) -> "ReturnRange":
        """Widened by steps from elsewhere."""
        theirs = self._replace(running=jnp.zeros((2, rewards.shape[1]))).updated(
            rewards, ended, gamma
        )
        return theirs._replace(running=self.running)

    def bins(self) -> Array:
        """The return that each bin stands for."""
        high = jnp.where(self.high > self.low, self.high, 1)
        return HEADROOM * jnp.linspace(self.low, high, BINS)


def project(probabilities: Array, returns: Array, bins: Array) -> Array:
    """Split each return's probability between the two bins beside it, which keeps the mean.

    `probabilities` and `returns` are (row, outcome), and the result is (row, bin).
    """
    places = jnp.clip((returns - bins[0]) / (bins[1] - bins[0]), 0, len(bins) - 1)
    weights = jnp.maximum(1 - abs(places[:, :, None] - jnp.arange(len(bins))), 0)
    return jnp.einsum("ro,rob->rb", probabilities, weights)
