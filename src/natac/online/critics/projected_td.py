"""The NAC-DD paper's critic: features, network (Eq. 7–8) and projected TD (Eq. 13, 15)."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from gymnasium.spaces import Discrete
from jax import Array

from natac.policies.actions import Actions
from natac.policies.mlp import split
from natac.policies.neural.observations import Observations

MAX_PAIRS = 4096


def pair_features(observations: Observations, actions: Actions, rows: Any, samples: Any) -> Array:
    """φ(s, a), of norm 1: one-hot in the pair for a small finite MDP, else the two side by side."""
    parts = [jnp.clip(samples[:, : actions.continuous], -1, 1)]
    for column, block in enumerate(actions.logit_blocks, actions.continuous):
        parts.append(jax.nn.one_hot(samples[:, column].astype(int), block.stop - block.start))
    encoded = jnp.hstack(parts)
    finite = isinstance(observations.space, Discrete) and isinstance(actions.space, Discrete)
    if finite and observations.size * actions.logits <= MAX_PAIRS:
        return (rows[:, :, None] * encoded[:, None]).reshape(len(rows), -1)
    # The constant keeps a state's size visible after scaling, and stands in for biases.
    joined = jnp.hstack([rows, encoded, jnp.ones((len(rows), 1))])
    return joined / jnp.linalg.norm(joined, axis=1, keepdims=True)


class QState(NamedTuple):
    weights: Any
    """ζ"""
    origin: Any
    """ζ₀, the centre of the ball"""
    signs: Any
    """b, never trained"""


class Transitions(NamedTuple):
    features: Array
    rewards: Array
    discounts: Array
    """γ, or 0 where the episode terminated"""
    next_features: Array


@dataclass(frozen=True)
class QNetwork:
    inputs: int
    widths: tuple[int, ...]

    @property
    def shapes(self) -> list[tuple[int, ...]]:
        return list(pairwise((self.inputs, *self.widths)))

    def init(self, rng: np.random.Generator) -> QState:
        weights = rng.standard_normal(sum(n * m for n, m in self.shapes), np.float32)
        return QState(weights, weights, rng.choice(np.array([-1, 1], np.float32), self.widths[-1]))

    def __call__(self, weights: Array, signs: Array, features: Array) -> Array:
        """x ← tanh(W·x)/√m for each layer, then Q = bᵀx/√m."""
        for matrix in split(weights, self.shapes):
            features = jnp.tanh(features @ matrix) / matrix.shape[1] ** 0.5
        return features @ signs / len(signs) ** 0.5

    def mean_squared_gradient(self, state: QState, features: Array) -> Array:
        some = features[:: -(-len(features) // 128)]
        gradients = jax.vmap(jax.grad(self), (None, None, 0))(state.weights, state.signs, some)
        return (gradients**2).sum(axis=1).mean()

    def projected_td(
        self, state: QState, transitions: Transitions, step_size: Array | float, radius: float
    ) -> tuple[QState, Array]:
        """ζ ← Π_R(ζ − β·Δ·∇Q), one transition at a time. Also returns each TD error Δ."""

        def step(weights: Array, x: Transitions) -> tuple[Array, Array]:
            value, gradient = jax.value_and_grad(self)(weights, state.signs, x.features)
            error = value - x.rewards - x.discounts * self(weights, state.signs, x.next_features)
            offset = weights - step_size * error * gradient - state.origin
            return state.origin + offset * jnp.minimum(1, radius / jnp.linalg.norm(offset)), error

        weights, errors = jax.lax.scan(step, state.weights, transitions)
        return state._replace(weights=weights), errors
