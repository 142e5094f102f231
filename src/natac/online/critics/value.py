"""The state-value critic: it turns a batch into advantages, and learns from them."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array

from natac.neural.actor import Actor
from natac.neural.layers import LayerNormalised
from natac.online import schedules
from natac.online.critics.advantage import ReturnScale, generalised_advantages
from natac.online.samples import Samples, drop_and_flatten, minibatches
from natac.online.settings import ActorCritic
from natac.policies.mlp import Mlp, beside
from natac.policies.neural.encoders import Builder
from natac.policies.neural.network import Inputs, Network
from natac.simulators.batch import Batch

TINY_VARIANCE = 1e-12


class CriticState(NamedTuple):
    weights: Any
    optimiser: Any
    scale: ReturnScale


@dataclass(frozen=True)
class ValueCritic:
    """It has an encoder of its own, and reads the context of the policy's core."""

    network: Network
    settings: ActorCritic

    @classmethod
    def of(cls, settings: ActorCritic, actor: Actor, own: Builder | None) -> "ValueCritic":
        kind = LayerNormalised if settings.critic_norm else Mlp
        # From a random output, the policy would follow the critic's noise until the first reward.
        gain = 0.0 if settings.critic_init == "zero" else 1.0
        head = kind((*settings.critic_hidden, 1), gain, orthogonal=settings.critic_init != "normal")
        context = actor.network.core.size
        return cls(Network.of(actor.view.observations, head, own, context=context), settings)

    def init(self, rng: np.random.Generator) -> CriticState:
        weights = self.network.initial(rng)
        zero = np.float32(0)
        scale = ReturnScale(np.zeros(self.settings.envs, np.float32), zero, zero, zero)
        return CriticState(weights, zeroed_adam(weights), scale)

    def values(self, actor: Actor, weights: Array, inputs: Inputs) -> Array:
        for_encoder, _, for_head = self.network.split(jnp.asarray(weights))
        features = actor.view.features(self.network.encoder, for_encoder, inputs.observations)
        return self.network.head.forward(for_head)(beside(features, inputs.memory))[:, 0]

    def rescale(self, state: CriticState, batch: Batch) -> tuple[CriticState, Batch]:
        """Bring the rewards to the units that the critic learns in."""
        if not self.settings.scale_rewards:
            return state, batch
        scale = state.scale.updated(batch, self.settings.gamma)
        return state._replace(scale=scale), batch._replace(rewards=batch.rewards / scale.deviation)

    def assess(
        self,
        actor: Actor,
        state: Any,
        batch: Batch,
        progress: Array | float,
        highest_gamma: Array | float = 1.0,
    ) -> Samples:
        """`state` has the `actor` and the `critic`. Advantages come from the whole trajectory, and
        then one of every M is kept."""
        shape = batch.rewards.shape

        def valued(inputs: Inputs) -> tuple[Inputs, Array]:
            rows = Inputs(*(x.reshape(batch.rewards.size, x.shape[2]) for x in inputs))
            own = actor.for_a_critic(state.actor, rows)
            values = self.values(actor, state.critic.weights, own).reshape(shape)
            return Inputs(*(x.reshape(*shape, x.shape[1]) for x in own)), values

        (own, values), (_, next_values) = valued(batch.inputs), valued(batch.next_inputs)
        gamma = jnp.minimum(schedules.gamma(self.settings, progress), highest_gamma)
        gae_lambda = schedules.gae_lambda(self.settings, progress)
        advantages = generalised_advantages(batch, values, next_values, gamma, gae_lambda)
        targets = advantages + values
        every = Samples(batch.inputs, own, batch.actions, advantages, targets)
        return drop_and_flatten(every, self.settings.keep_every)

    def fit(
        self, actor: Actor, state: CriticState, samples: Samples, key: Array
    ) -> tuple[CriticState, dict[str, Array]]:
        """Adam on the squared error. The metric is for these samples before they were learned."""
        settings = self.settings

        def loss(weights: Array, rows: Array) -> Array:
            inputs = Inputs(*(x[rows] for x in samples.critic_inputs))
            errors = self.values(actor, weights, inputs) - samples.targets[rows]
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
