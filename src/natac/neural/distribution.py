"""The policy's action distribution, differentiably: independent Gaussians and softmaxes."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from natac.policies.actions import MAX_WIDENING, Actions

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
        gumbel = (
            jax.random.gumbel(x, y.shape) for x, y in zip(keys, self.log_probabilities, strict=True)
        )
        return self.mode(jnp.hstack([jax.random.normal(normal, self.mean.shape), *gumbel]))

    def mode(self, noise: Array) -> Array:
        """A sample, from standard normal noise for each mean and Gumbel noise for each logit."""
        sizes = [x.shape[1] for x in (self.mean, *self.log_probabilities)]
        normal, *gumbel = jnp.split(noise, np.cumsum(sizes)[:-1], axis=1)
        choices = ((x + y).argmax(1) for x, y in zip(self.log_probabilities, gumbel, strict=True))
        return jnp.column_stack([self.mean + normal * jnp.exp(self.log_std), *choices])

    @classmethod
    def of(cls, actions: Actions, outputs: Array, log_std: Array, masks: Array) -> "Distribution":
        """From a network's outputs."""
        if actions.squash:
            outputs, rest = jnp.split(outputs, [actions.outputs], axis=1)
            log_std = log_std + MAX_WIDENING * jnp.tanh(rest)
        mean, logits = jnp.split(outputs, [actions.continuous], axis=1)
        if masks.shape[1]:
            logits = jnp.where(masks, logits, CLOSED_LOGIT)
        return cls(
            mean, log_std, tuple(jax.nn.log_softmax(logits[:, x]) for x in actions.logit_blocks)
        )
