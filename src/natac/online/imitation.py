"""A policy fitted to another's actions, by maximum likelihood."""

from dataclasses import replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array

from natac import seeds
from natac.online.compiling import mending_cache
from natac.policies.distribution import CLOSED_LOGIT, Actor
from natac.policies.trained import TrainedPolicy
from natac.seeds import Stream
from natac.simulators.demonstrations import Demonstrations

STEPS, MINIBATCH, STEP_SIZE = 4000, 256, 1e-2
DOUBT = 0.02
"""The weight of all the open choices beside the one shown: a certain policy could not learn on."""


def imitate(pupil: TrainedPolicy, shown: Demonstrations, seed: int) -> TrainedPolicy:
    """The noise of Box actions stays as it is."""
    pupil = replace(pupil, normaliser=pupil.normaliser_after(shown.observations))
    shown = shown._replace(observations=pupil.scaling.applied(shown.observations))
    actor = Actor(pupil.network, pupil.actions)
    adam = optax.adam(optax.cosine_decay_schedule(STEP_SIZE, STEPS))

    def loss(weights: Array, some: Any) -> Array:
        policy = actor(weights, some.observations, some.masks)
        policy = policy._replace(log_std=jnp.zeros(pupil.actions.continuous))
        of_open = (jnp.where(x > CLOSED_LOGIT / 2, x, 0).mean() for x in policy.log_probabilities)
        return -policy.log_density(some.actions).mean() - DOUBT * sum(of_open)

    @jax.jit
    def fitted(weights: Array, shown: Demonstrations, order: Array) -> Any:
        def step(both: Any, rows: Array) -> Any:
            gradient = jax.grad(loss)(both[0], jax.tree.map(lambda array: array[rows], shown))
            change, optimiser = adam.update(gradient, both[1])
            return (both[0] + change, optimiser), None

        return jax.lax.scan(step, (weights, adam.init(weights)), order)[0][0]

    rng = seeds.generator(seed, Stream.UPDATE)
    order = rng.integers(len(shown.actions), size=(STEPS, MINIBATCH), dtype=np.int32)
    with mending_cache():
        return replace(pupil, weights=np.asarray(fitted(pupil.weights, shown, order)))
