"""π_θ, differentiably: from weights and a batch of inputs to a distribution."""

from dataclasses import dataclass, replace
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from natac.neural.distribution import Distribution
from natac.neural.view import View
from natac.policies.actions import Actions
from natac.policies.mlp import beside, weight_count
from natac.policies.neural.cores import PAIRS, Recurrent
from natac.policies.neural.network import Inputs, Network
from natac.policies.neural.policy import NeuralPolicy


@dataclass(frozen=True)
class Actor:
    network: Network
    actions: Actions
    view: View
    learn_std: bool = True
    sequence: int = 1
    """Rows come in sequences of this many steps of one environment. Above 1, the memory is computed
    again along each, so that derivatives go through time."""

    @classmethod
    def of(cls, policy: NeuralPolicy, learn_std: bool = True, sequence: int = 1) -> "Actor":
        view = View(policy.observations, policy.scalings)
        return cls(policy.network, policy.actions, view, learn_std, sequence)

    def __call__(self, weights: Array, inputs: Inputs) -> Distribution:
        features, context, _ = self.recalled(weights, inputs)
        outputs = self.network.head.forward(self.network.split(weights)[2])(
            beside(features, context)
        )
        log_std = weights[weight_count(self.network) :]
        log_std = log_std if self.learn_std else jax.lax.stop_gradient(log_std)
        return Distribution.of(self.actions, outputs, log_std, inputs.masks)

    def in_sequences(self, length: int) -> "Actor":
        return replace(self, sequence=length)

    def for_a_critic(self, weights: Array, inputs: Inputs) -> Inputs:
        """With the core's context in place of each row's memory."""
        return inputs._replace(memory=self.in_sequences(1).recalled(weights, inputs)[1])

    def recalled(self, weights: Array, inputs: Inputs) -> tuple[Array, Array, Array]:
        """The features, the core's context, and the memory after each row."""
        (for_encoder, for_core, _) = self.network.split(jnp.asarray(weights))
        core = self.network.core
        features = self.view.features(self.network.encoder, for_encoder, inputs.observations)
        trace = jnp.asarray(self.network.trace(inputs.observations, features), features.dtype)
        memory = jnp.asarray(inputs.memory)
        if isinstance(core, Recurrent) and self.sequence > 1:
            memory = self._through_time(core, for_core, features, trace, memory)
        return features, *core.forward(for_core, self.view.scalings[1])(features, trace, memory)

    def _through_time(self, core: Recurrent, weights: Array, *rows: Array) -> Array:
        """The memory that these weights lead to, from that of each sequence's first row."""
        features, trace, stored = (
            x.reshape(-1, self.sequence, x.shape[1]).swapaxes(0, 1) for x in rows
        )
        last, begun, states = jnp.split(stored, [core.features, core.features + 1], axis=2)
        last = begun * jnp.concatenate([last[:1], trace[:-1]])
        memory = jnp.concatenate([last, begun, states], axis=2)
        changes = self.view.scalings[1].applied(core.unscaled_context(trace, memory))
        recurrence = core.recurrence(weights)
        driven = beside(features, changes[..., : core.features]) @ recurrence.matrix

        def step(state: Array, given: tuple[Array, Array]) -> tuple[Array, Array]:
            state = given[0] * state
            return recurrence.advanced(state, given[1]), state

        states = jax.lax.scan(step, states[0].astype(driven.dtype), (begun, driven))[1]
        return beside(memory[..., : -2 * PAIRS], states).swapaxes(0, 1).reshape(-1, core.size)

    def thinned(self, inputs: Inputs, every: int) -> Inputs:
        """One of `every` rows, or sequences of them."""

        def thin(rows: Any) -> Any:
            sequences = rows.reshape(len(rows) // self.sequence, self.sequence, rows.shape[1])[
                ::every
            ]
            return sequences.reshape(len(sequences) * self.sequence, rows.shape[1])

        return Inputs(*map(thin, inputs))
