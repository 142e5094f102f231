"""The state-value critic: it turns a batch into advantages, and learns from them."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array

from natac.online.advantage import ReturnScale, generalised_advantages
from natac.online.networks import Network
from natac.online.rollout import Batch
from natac.online.samples import Samples, minibatches
from natac.online.settings import ActorCritic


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

    def gamma(self, progress: Array | float) -> Array:
        """It rises from 10% to 60% of the run. A long horizon from the start teaches a robot to
        stand still, and a short one to the end leaves it lunging and falling."""
        gap = max(self.settings.gamma - self.settings.first_gamma, 0)
        return self.settings.gamma - gap * jnp.clip((0.6 - progress) / 0.5, 0, 1)

    def gae_lambda(self, progress: Array | float) -> Array:
        """It rises over the first third of the run: a short horizon is the quickest way to a fair
        policy, and only a long one sees the falls that keep it from being a good one."""
        still_to_rise = self.settings.lambda_rise * jnp.maximum(1 - 3 * progress, 0)
        return jnp.maximum(self.settings.gae_lambda - still_to_rise, 0)

    def assess(self, state: CriticState, batch: Batch, progress: Array | float) -> Samples:
        values = self.values(state.weights, batch.observations)
        next_values = self.values(state.weights, batch.next_observations)
        advantages = generalised_advantages(
            batch, values, next_values, self.gamma(progress), self.gae_lambda(progress)
        )
        targets = advantages + values
        return Samples(batch.observations, batch.masks, batch.actions, advantages, targets)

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
        explained = 1 - samples.advantages.var() / jnp.maximum(samples.targets.var(), 1e-12)
        return jax.lax.scan(step, state, order)[0], {"explained_variance": explained}


def zeroed_adam(weights: np.ndarray) -> optax.ScaleByAdamState:
    """Adam's first state, in NumPy: Optax's own `init` would compile several small programs."""
    return optax.ScaleByAdamState(np.int32(0), np.zeros_like(weights), np.zeros_like(weights))
