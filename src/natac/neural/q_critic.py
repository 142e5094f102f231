"""A network for Q(s, a), learned from n-step windows.

As in XQC (Palenicek et al., 2025) it has batch normalisation, weights of norm 1 and binned
outputs. As in CrossQ (Bhatt et al., 2024) there is no target network: a step and the one that it
bootstraps from are normalised by the same moments. Both have a second network, against
overestimates, which this one does without.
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

ADAM = optax.scale_by_adam(b1=0.5)
"""CrossQ's short momentum, for targets that move at every step."""
VARIANCE_FLOOR = 1e-5
LARGEST_LOGIT = 40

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
    signals: Any = None
    """By name, summed as the rewards are."""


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
    network: Network
    encoder: Any
    optimiser: Any

    @classmethod
    def initial(
        cls, encoder: np.ndarray, widths: tuple[int, ...], rng: np.random.Generator
    ) -> "QCritic":
        """`widths` are the inputs', then the hidden layers'."""
        shapes = list(pairwise((*widths, BINS)))
        network = Network(
            [rng.standard_normal(shape, np.float32) for shape in shapes],
            [np.ones(width, np.float32) for width in widths[1:]],
            [np.zeros(width, np.float32) for _, width in shapes],
        ).bounded()
        zeros = jax.tree.map(np.zeros_like, (network, encoder))
        return cls(network, encoder, optax.ScaleByAdamState(np.int32(0), zeros, zeros))

    def probabilities(self, states: Array, actions: Array, moments: Moments) -> Array:
        """(candidate, row, bin)"""
        return _softmax(self.network(states, actions, moments)[0]).reshape(*actions.shape[:2], -1)

    def values(self, states: Array, actions: Array, moments: Moments, bins: Array) -> Array:
        """Q, as (candidate, row)."""
        return (self.probabilities(states, actions, moments) * bins).sum(axis=-1)

    def step(
        self,
        encode: Encode,
        windows: Windows,
        following: Candidates,
        bins: Array,
        step_size: Array | float,
    ) -> tuple["QCritic", tuple[Moments, Array]]:
        """Adam on the cross-entropy to r + γⁿ·Z(s′, a′), with a′ among `following`.

        The windows' actions are features. Also returns the moments, and the mean squared TD error.
        """

        def logits_of(weights: Any) -> tuple[Array, Moments]:
            return weights[0](encode(weights[1], windows.inputs), windows.actions[None])

        weights = self.network, self.encoder
        logits, backward, moments = jax.vjp(logits_of, weights, has_aux=True)
        next_states = encode(self.encoder, windows.next_inputs)
        ahead = self.probabilities(next_states, following.features, moments)
        target = project(
            (following.weights[..., None] * ahead).sum(axis=0),
            windows.rewards[:, None] + windows.discounts[:, None] * bins,
            bins,
        )
        slope = _softmax(logits) - target  # The cross-entropy's, in the logits.
        change, optimiser = ADAM.update(backward(slope / len(slope))[0], self.optimiser)
        network, encoder = jax.tree.map(lambda x, dx: x - step_size * dx, weights, change)
        squared_error = ((slope @ bins) ** 2).mean()
        return QCritic(network.bounded(), encoder, optimiser), (moments, squared_error)


def _softmax(logits: Array) -> Array:
    """The usual one takes off each row's maximum, which XLA fuses into a far slower product."""
    odds = jnp.exp(jnp.clip(logits, -LARGEST_LOGIT, LARGEST_LOGIT))
    return odds * (1 / odds.sum(axis=-1, keepdims=True))
