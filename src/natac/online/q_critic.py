"""The critic of nac-replay: two networks for Q(s, a), learned from n-step windows.

As in XQC (Palenicek et al., 2025) they have batch normalisation, weights of norm 1 and binned
outputs. As in CrossQ (Bhatt et al., 2024) there is no target network: a step and the one that it
bootstraps from are normalised by the same moments.
"""

from itertools import pairwise
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array

from natac.online.bins import BINS, project
from natac.online.buffer import Windows
from natac.online.candidates import Candidates

MEMBERS = 2
ADAM = optax.scale_by_adam(b1=0.5)
"""CrossQ's short momentum, for targets that move at every step."""
VARIANCE_FLOOR = 1e-5

Moments = list[tuple[Array, Array]]
"""The mean and variance of each hidden layer's sums."""


class Network(NamedTuple):
    matrices: list[Any]
    gains: list[Any]
    """For the hidden layers only."""
    biases: list[Any]

    def __call__(
        self, observations: Array, actions: Array, moments: Moments | None = None
    ) -> tuple[Array, Moments]:
        """The bins' logits for (row, feature) observations and (candidate, row, feature) actions.

        Without `moments` it normalises by these rows' own.
        """
        for_observations, for_actions = jnp.split(self.matrices[0], [observations.shape[1]])
        sums = observations @ for_observations + actions @ for_actions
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
    optimiser: Any

    @classmethod
    def initial(cls, widths: tuple[int, ...], rng: np.random.Generator) -> "QCritic":
        """`widths` are the inputs', then the hidden layers'."""

        def network() -> Network:
            shapes = list(pairwise((*widths, BINS)))
            return Network(
                [rng.standard_normal(shape, np.float32) for shape in shapes],
                [np.ones(width, np.float32) for width in widths[1:]],
                [np.zeros(width, np.float32) for _, width in shapes],
            ).bounded()

        networks = [network() for _ in range(MEMBERS)]
        zeros = jax.tree.map(np.zeros_like, networks)
        return cls(networks, optax.ScaleByAdamState(np.int32(0), zeros, zeros))

    def chances(self, observations: Array, actions: Array, moments: list[Moments]) -> list[Array]:
        """Each network's (candidate, row, bin)."""
        return [
            jax.nn.softmax(network(observations, actions, own)[0]).reshape(*actions.shape[:2], -1)
            for network, own in zip(self.networks, moments, strict=True)
        ]

    def values(
        self, observations: Array, actions: Array, moments: list[Moments], bins: Array
    ) -> Array:
        """Q, as (network, candidate, row)."""
        chances = self.chances(observations, actions, moments)
        return jnp.stack([(own * bins).sum(axis=-1) for own in chances])

    def step(
        self, windows: Windows, following: Candidates, bins: Array, step_size: Array | float
    ) -> tuple["QCritic", tuple[list[Moments], Array]]:
        """Adam on the cross-entropy to r + γⁿ·Z(s′, a′), with a′ among `following`.

        The windows' actions are features. Also returns the moments, and the mean squared TD error.
        """

        def loss(networks: list[Network]) -> tuple[Array, tuple[list[Moments], Array]]:
            passes = [network(windows.observations, windows.actions[None]) for network in networks]
            moments = jax.lax.stop_gradient([moments for _, moments in passes])
            ahead = self.chances(windows.next_observations, following.features, moments)
            target = project(
                (following.shares[..., None] * _lower(ahead, bins)).sum(axis=0),
                windows.rewards[:, None] + windows.discounts[:, None] * bins,
                bins,
            )
            log_chances = [jax.nn.log_softmax(logits) for logits, _ in passes]
            errors = ((target - jnp.exp(log_chances[0])) * bins).sum(axis=1)
            return -(target * sum(log_chances)).sum(axis=1).mean(), (moments, (errors**2).mean())

        gradient, seen = jax.grad(loss, has_aux=True)(self.networks)
        change, optimiser = ADAM.update(gradient, self.optimiser)
        networks = jax.tree.map(lambda x, dx: x - step_size * dx, self.networks, change)
        return QCritic([network.bounded() for network in networks], optimiser), seen


def _lower(chances: list[Array], bins: Array) -> Array:
    """From whichever network expects less: the policy seeks out errors that flatter an action,
    and a target would pass them on."""
    first, second = chances
    return jnp.where(((first - second) * bins).sum(axis=-1, keepdims=True) < 0, first, second)
