"""From rewards and values to advantages. Arrays are (time, environment)."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from natac.simulators.batch import Batch


def generalised_advantages(
    batch: Batch, values: Array, next_values: Array, gamma: Array | float, gae_lambda: Array | float
) -> Array:
    """A_t = δ_t + γλ·A_{t+1}, with δ_t = r_t + γ·V(s'_t) − V(s_t).

    Only termination zeroes V(s'), so a time limit is bootstrapped. Every end stops the recursion.
    """
    errors = batch.rewards + gamma * jnp.where(batch.terminated, 0, next_values) - values
    decays = jnp.where(batch.ended, 0, gamma * gae_lambda)

    def step_back(later: Array, step: tuple[Array, Array]) -> tuple[Array, Array]:
        advantage = step[0] + step[1] * later
        return advantage, advantage

    return jax.lax.scan(step_back, jnp.zeros_like(errors[0]), (errors, decays), reverse=True)[1]


class ReturnScale(NamedTuple):
    """Running moments of the discounted sum of each episode's rewards so far."""

    running: Any
    batches: Any
    mean: Any
    variance: Any

    def updated(self, batch: Batch, gamma: float) -> "ReturnScale":
        def accumulate(running: Array, step: tuple[Array, Array]) -> tuple[Array, Array]:
            total = gamma * running + step[0]
            return jnp.where(step[1], 0, total), total

        running, totals = jax.lax.scan(accumulate, self.running, (batch.rewards, batch.ended))
        weight = 1 / (self.batches + 1)
        shift = totals.mean() - self.mean
        variance = (1 - weight) * (self.variance + weight * shift**2) + weight * totals.var()
        return ReturnScale(running, self.batches + 1, self.mean + weight * shift, variance)

    @property
    def deviation(self) -> Array:
        """Never 0, and never far below the mean, which a constant reward would make it."""
        deviation = jnp.maximum(jnp.sqrt(self.variance), 0.1 * abs(self.mean))
        return jnp.where(deviation > 0, deviation, 1)
