"""The policy's action distribution, differentiably: independent Gaussians and softmaxes."""

from dataclasses import dataclass
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from natac.policies.actions import MAX_WIDENING, Actions
from natac.policies.networks import Network, weight_count
from natac.policies.recurrent import Recurrent

# Finite, so that a closed action's 0 · log 0 is 0 and not NaN.
CLOSED_LOGIT = -1e9


class Distribution(NamedTuple):
    mean: Array
    """(batch, Box entries)"""
    log_std: Array
    """(Box entries,), or (batch, Box entries) where the noise depends on the state"""
    log_probabilities: tuple[Array, ...]
    """(batch, options) for each discrete choice"""

    def log_density(self, samples: Array) -> Array:
        continuous = self.mean.shape[1]
        z = (samples[:, :continuous] - self.mean) * jnp.exp(-self.log_std)
        total = -(0.5 * z**2 + self.log_std + 0.5 * np.log(2 * np.pi)).sum(1)
        for column, log_p in enumerate(self.log_probabilities, continuous):
            chosen = samples[:, column, None] == jnp.arange(log_p.shape[1])
            total += jnp.where(chosen, log_p, 0).sum(1)
        return total

    def mean_kl(self, other: "Distribution") -> Array:
        """KL(self ‖ other), averaged over the batch."""
        widening = other.log_std - self.log_std
        shift = (self.mean - other.mean) * jnp.exp(-other.log_std)
        total = (widening + 0.5 * (jnp.expm1(-2 * widening) + shift**2)).sum(1)
        for log_p, log_q in zip(self.log_probabilities, other.log_probabilities, strict=True):
            total += (jnp.exp(log_p) * (log_p - log_q)).sum(1)
        return total.mean()

    def mean_entropy(self) -> Array:
        of_boxes = (self.log_std + 0.5 * np.log(2 * np.pi * np.e)).sum(-1).mean()
        return of_boxes + self.choice_entropy()

    def choice_entropy(self) -> Array | float:
        return -sum((jnp.exp(x) * x).sum(1).mean() for x in self.log_probabilities)

    def fisher(self, tangent: "Distribution") -> "Distribution":
        """The Fisher metric of these outputs, averaged over the batch, applied to a tangent."""
        count = len(self.mean)
        pairs = zip(self.log_probabilities, tangent.log_probabilities, strict=True)
        return Distribution(
            tangent.mean * jnp.exp(-2 * self.log_std) / count,
            2 * tangent.log_std / (count if self.log_std.ndim > 1 else 1),
            tuple(jnp.exp(log_p) * change / count for log_p, change in pairs),
        )

    def sample(self, key: Array) -> Array:
        normal, *keys = jax.random.split(key, 1 + len(self.log_probabilities))
        noise = jax.random.normal(normal, self.mean.shape) * jnp.exp(self.log_std)
        choices = map(jax.random.categorical, keys, self.log_probabilities)
        return jnp.column_stack([self.mean + noise, *choices])


@dataclass(frozen=True)
class Actor:
    """π_θ: weights and normalised observations to a `Distribution`."""

    network: Network
    actions: Actions
    learn_std: bool = True
    sequence: int = 1
    """Rows come in stretches of this many steps of one environment. Above 1, a recurrent state is
    computed again along each, so that derivatives go through time."""

    def thinned(self, rows: Array, every: int) -> Array:
        """One of `every` rows, or stretches of them."""
        stretches = rows.reshape(len(rows) // self.sequence, self.sequence, *rows.shape[1:])[
            ::every
        ]
        return stretches.reshape(len(stretches) * self.sequence, *rows.shape[1:])

    def __call__(self, weights: Array, observations: Array, masks: Array) -> Distribution:
        network_weights, log_std = jnp.split(weights, [weight_count(self.network)])
        if isinstance(self.network, Recurrent) and self.sequence > 1:
            observations = _through_time(self.network, network_weights, observations, self.sequence)
        outputs = self.network.apply(network_weights, observations)
        if self.actions.squash:
            outputs, rest = jnp.split(outputs, [self.actions.outputs], axis=1)
            log_std = log_std + MAX_WIDENING * jnp.tanh(rest)
        mean, logits = jnp.split(outputs, [self.actions.continuous], axis=1)
        if masks.shape[1]:
            logits = jnp.where(masks, logits, CLOSED_LOGIT)
        return Distribution(
            mean,
            log_std if self.learn_std else jax.lax.stop_gradient(log_std),
            tuple(jax.nn.log_softmax(logits[:, block]) for block in self.actions.logit_blocks),
        )


def _through_time(network: Recurrent, weights: Array, rows: Array, length: int) -> Array:
    """The same rows, with the states that these weights lead to from each stretch's first."""
    recurrence = network.recurrence(weights)
    by_time = rows.reshape(-1, length, rows.shape[1]).swapaxes(0, 1)
    observed, begun, states = jnp.split(by_time, [network.observed, network.observed + 1], axis=2)

    def step(state: Array, inputs: tuple[Array, Array]) -> tuple[Array, Array]:
        state = inputs[0] * state
        return recurrence.advanced(state, inputs[1]), state

    states = jax.lax.scan(step, states[0], (begun, observed @ recurrence.matrix))[1]
    return jnp.concatenate([observed, begun, states], axis=2).swapaxes(0, 1).reshape(rows.shape)
