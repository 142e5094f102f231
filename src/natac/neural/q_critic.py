"""Two networks for Q(s, a) on one encoder, learned from n-step windows.

As in XQC (Palenicek et al., 2025) they have batch normalisation, weights of norm 1 and binned
outputs. As in CrossQ (Bhatt et al., 2024) there is no target network: a step and the one that it
bootstraps from are normalised by the same moments.
"""

from collections.abc import Callable
from itertools import pairwise
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array

from natac.neural.bins import BINS, project
from natac.neural.candidates import Candidates
from natac.policies.neural.network import Inputs

MEMBERS = 2
ADAM = optax.scale_by_adam(b1=0.5)
"""CrossQ's short momentum, for targets that move at every step."""
VARIANCE_FLOOR = 1e-5

Moments = list[tuple[Array, Array]]
"""The mean and variance of each hidden layer's sums."""
Encode = Callable[[Array, Inputs], Array]
"""From the encoder's weights and some inputs to the features of their states."""


class Windows(NamedTuple):
    """Up to n steps in a row. Their return is rewards + discounts · V(next_inputs)."""

    inputs: Inputs
    actions: Array
    rewards: Array
    discounts: Array
    """γ to the power of the window's length, or 0 where the episode terminated"""
    next_inputs: Inputs
    lengths: Array


class Network(NamedTuple):
    matrices: list[Any]
    gains: list[Any]
    """For the hidden layers only."""
    biases: list[Any]

    def __call__(
        self, states: Array, actions: Array, moments: Moments | None = None
    ) -> tuple[Array, Moments]:
        """The bins' logits for (row, feature) states and (candidate, row, feature) actions.

        Without `moments` it normalises by these rows' own.
        """
        for_states, for_actions = jnp.split(self.matrices[0], [states.shape[1]])
        sums = states @ for_states + actions @ for_actions
        sums, used = sums.reshape(-1, sums.shape[-1]), []
        for layer, matrix in enumerate(self.matrices[1:]):
            mean, variance = moments[layer] if moments else (sums.mean(0), sums.var(0))
            scale = self.gains[layer] * jax.lax.rsqrt(variance + VARIANCE_FLOOR)
            sums = jax.nn.relu((sums - mean) * scale + self.biases[layer]) @ matrix
            used.append((mean, variance))
        return sums + self.biases[-1], used

    def bounded(self) -> "Network":
        """Normalising hides a unit's norm, whose growth would only shrink the step size."""
        return self._replace(matrices=[x / (x * x).sum(axis=0) ** 0.5 for x in self.matrices])


class QCritic(NamedTuple):
    networks: list[Network]
    encoder: Any
    optimiser: Any

    @classmethod
    def initial(
        cls, encoder: np.ndarray, widths: tuple[int, ...], rng: np.random.Generator
    ) -> "QCritic":
        """`widths` are the inputs', then the hidden layers'."""

        def network() -> Network:
            shapes = list(pairwise((*widths, BINS)))
            return Network(
                [rng.standard_normal(shape, np.float32) for shape in shapes],
                [np.ones(width, np.float32) for width in widths[1:]],
                [np.zeros(width, np.float32) for _, width in shapes],
            ).bounded()

        networks = [network() for _ in range(MEMBERS)]
        zeros = jax.tree.map(np.zeros_like, (networks, encoder))
        return cls(networks, encoder, optax.ScaleByAdamState(np.int32(0), zeros, zeros))

    def probabilities(self, states: Array, actions: Array, moments: list[Moments]) -> list[Array]:
        """Each network's (candidate, row, bin)."""
        return [
            jax.nn.softmax(network(states, actions, own)[0]).reshape(*actions.shape[:2], -1)
            for network, own in zip(self.networks, moments, strict=True)
        ]

    def values(self, states: Array, actions: Array, moments: list[Moments], bins: Array) -> Array:
        """Q, as (network, candidate, row)."""
        probabilities = self.probabilities(states, actions, moments)
        return jnp.stack([(own * bins).sum(axis=-1) for own in probabilities])

    def step(
        self,
        encode: Encode,
        windows: Windows,
        following: Candidates,
        bins: Array,
        step_size: Array | float,
    ) -> tuple["QCritic", tuple[list[Moments], Array]]:
        """Adam on the cross-entropy to r + γⁿ·Z(s′, a′), with a′ among `following`.

        The windows' actions are features. Also returns the moments, and the mean squared TD error.
        """

        def loss(weights: Any) -> tuple[Array, tuple[list[Moments], Array]]:
            states = encode(weights[1], windows.inputs)
            passes = [network(states, windows.actions[None]) for network in weights[0]]
            moments = jax.lax.stop_gradient([moments for _, moments in passes])
            next_states = encode(self.encoder, windows.next_inputs)
            ahead = self.probabilities(next_states, following.features, moments)
            target = project(
                (following.weights[..., None] * _lower(ahead, bins)).sum(axis=0),
                windows.rewards[:, None] + windows.discounts[:, None] * bins,
                bins,
            )
            log_p = [jax.nn.log_softmax(logits) for logits, _ in passes]
            errors = ((target - jnp.exp(log_p[0])) * bins).sum(axis=1)
            return -(target * sum(log_p)).sum(axis=1).mean(), (moments, (errors**2).mean())

        weights = self.networks, self.encoder
        gradient, seen = jax.grad(loss, has_aux=True)(weights)
        change, optimiser = ADAM.update(gradient, self.optimiser)
        networks, encoder = jax.tree.map(lambda x, dx: x - step_size * dx, weights, change)
        return QCritic([network.bounded() for network in networks], encoder, optimiser), seen


def _lower(probabilities: list[Array], bins: Array) -> Array:
    """From whichever network expects less: the policy seeks out errors that flatter an action,
    and a target would pass them on."""
    first, second = probabilities
    return jnp.where(((first - second) * bins).sum(axis=-1, keepdims=True) < 0, first, second)
