"""The state-value critic: it turns a batch into advantages, and learns from them."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array

from natac.online import schedules
from natac.online.advantage import ReturnScale, generalised_advantages
from natac.online.samples import Samples, drop_and_flatten, minibatches
from natac.online.settings import ActorCritic
from natac.policies.networks import Mlp, Network, through
from natac.simulators.collector import Batch

TINY_VARIANCE = 1e-12


@dataclass(frozen=True)
class LayerNormalised(Mlp):
    """ReLU after layer normalisation, which fits a value's sharp edges sooner than tanh does."""

    def apply(self, weights: Array, inputs: Array) -> Array:
        def activate(sums: Array) -> Array:
            centred = sums - sums.mean(-1, keepdims=True)
            return jax.nn.relu(centred * jax.lax.rsqrt((centred**2).mean(-1, keepdims=True) + 1e-3))

        return through(self.layers(weights), inputs, activate)


class CriticState(NamedTuple):
    weights: Any
    optimiser: Any
    scale: ReturnScale


@dataclass(frozen=True)
class Critic:
    network: Network
    settings: ActorCritic

    def init(self, rng: np.random.Generator) -> CriticState:
        weights = self.network.initial(rng)
        zero = np.float32(0)
        scale = ReturnScale(np.zeros(self.settings.envs, np.float32), zero, zero, zero)
        return CriticState(weights, zeroed_adam(weights), scale)

    def values(self, weights: Array, observations: Array) -> Array:
        rows = observations.reshape(-1, observations.shape[-1])
        return self.network.apply(weights, rows).reshape(observations.shape[:-1])

    def rescale(self, state: CriticState, batch: Batch) -> tuple[CriticState, Batch]:
        """Bring the rewards to the units that the critic learns in."""
        if not self.settings.scale_rewards:
            return state, batch
        scale = state.scale.updated(batch, self.settings.gamma)
        return state._replace(scale=scale), batch._replace(rewards=batch.rewards / scale.deviation)

    def assess(
        self,
        state: CriticState,
        batch: Batch,
        progress: Array | float,
        highest_gamma: Array | float = 1.0,
    ) -> Samples:
        """Advantages come from the whole trajectory, and then one of every M is kept."""
        values = self.values(state.weights, batch.observations)
        next_values = self.values(state.weights, batch.next_observations)
        gamma = jnp.minimum(schedules.gamma(self.settings, progress), highest_gamma)
        gae_lambda = schedules.gae_lambda(self.settings, progress)
        advantages = generalised_advantages(batch, values, next_values, gamma, gae_lambda)
        targets = advantages + values
        every = Samples(batch.observations, batch.masks, batch.actions, advantages, targets)
        return drop_and_flatten(every, self.settings.keep_every)

    def fit(
        self, state: CriticState, samples: Samples, key: Array
    ) -> tuple[CriticState, dict[str, Array]]:
        """Adam on the squared error. The metric is for these samples before they were learned."""
        settings = self.settings

        def loss(weights: Array, rows: Array) -> Array:
            errors = self.values(weights, samples.observations[rows]) - samples.targets[rows]
            return (errors**2).mean() + settings.critic_decay * (weights**2).sum()

        def step(state: CriticState, rows: Array) -> tuple[CriticState, None]:
            gradient = jax.grad(loss)(state.weights, rows)
            change, optimiser = optax.scale_by_adam().update(gradient, state.optimiser)
            weights = state.weights - settings.critic_step_size * change
            return state._replace(weights=weights, optimiser=optimiser), None

        count = len(samples.targets)
        order = minibatches(key, count, settings.critic_minibatch, settings.critic_epochs)
        explained = 1 - samples.advantages.var() / jnp.maximum(samples.targets.var(), TINY_VARIANCE)
        return jax.lax.scan(step, state, order)[0], {"explained_variance": explained}


def zeroed_adam(weights: np.ndarray) -> optax.ScaleByAdamState:
    """Adam's first state, in NumPy: Optax's own `init` would compile several small programs."""
    return optax.ScaleByAdamState(np.int32(0), np.zeros_like(weights), np.zeros_like(weights))
