"""A policy fitted to another's actions, by maximum likelihood."""

from dataclasses import replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array

from natac import seeds
from natac.neural.actor import Actor
from natac.neural.distribution import CLOSED_LOGIT
from natac.online.cache import mending_cache
from natac.policies.neural.policy import NeuralPolicy
from natac.seeds import Stream
from natac.simulators.demonstrations import Demonstrations

STEPS, MINIBATCH, STEP_SIZE = 4000, 256, 1e-2
STEPS_ON_PICTURES, STEP_SIZE_ON_PICTURES = 1000, 1e-3
SEQUENCE = 32
LABEL_SMOOTHING = 0.02
"""The weight of all the open choices beside the one shown: a certain policy could not learn on."""


def imitate(pupil: NeuralPolicy, shown: Demonstrations, seed: int) -> NeuralPolicy:
    """The noise of Box actions stays as it is."""
    pupil = replace(pupil, normaliser=pupil.normaliser_after(shown.inputs, shown.next_memory))
    actor = Actor.of(pupil, sequence=SEQUENCE if pupil.network.core.size else 1)
    count = len(shown.actions)
    steps, step_size = (
        (STEPS_ON_PICTURES, STEP_SIZE_ON_PICTURES)
        if pupil.observations.pictures
        else (STEPS, STEP_SIZE)
    )
    adam = optax.adam(optax.cosine_decay_schedule(step_size, steps))

    def loss(weights: Array, some: Any) -> Array:
        policy = actor(weights, some.inputs)._replace(log_std=jnp.zeros(pupil.actions.continuous))
        of_open = (jnp.where(x > CLOSED_LOGIT / 2, x, 0).mean() for x in policy.log_probabilities)
        return -policy.log_density(some.actions).mean() - LABEL_SMOOTHING * sum(of_open)

    @jax.jit
    def fitted(weights: Array, shown: Demonstrations, starts: Array) -> Any:
        # The memory that was recorded is from before the normaliser had seen anything.
        after = actor.in_sequences(count).recalled(weights, shown.inputs)[2]
        memory = shown.inputs.memory.any(axis=1, keepdims=True) * jnp.roll(after, 1, axis=0)
        shown = shown._replace(inputs=shown.inputs._replace(memory=memory))

        def step(both: Any, starts: Array) -> Any:
            rows = (starts[:, None] + jnp.arange(actor.sequence)).ravel() % count
            gradient = jax.grad(loss)(both[0], jax.tree.map(lambda array: array[rows], shown))
            change, optimiser = adam.update(gradient, both[1])
            return (both[0] + change, optimiser), None

        return jax.lax.scan(step, (weights, adam.init(weights)), starts)[0][0]

    rng = seeds.generator(seed, Stream.UPDATE)
    starts = rng.integers(count, size=(steps, MINIBATCH // actor.sequence), dtype=np.int32)
    with mending_cache():
        return replace(pupil, weights=np.asarray(fitted(pupil.weights, shown, starts)))
