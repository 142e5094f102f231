"""A policy's actions as a Q critic sees them: a few for each state, each with its weight."""

import itertools
import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from natac.neural.distribution import Distribution
from natac.policies.actions import Actions

MAX_LISTED = 64
"""Up to this many combinations of discrete choices, an expectation over them is exact."""
DRAWN = 16
"""Past that, it is over this many draws."""
BOX_GAIN = 2.0
"""Brings an action within ±1 to about the spread of a normalised observation."""


class Candidates(NamedTuple):
    """Σ weights·Q(features) estimates E[Q], and so does its gradient in the policy."""

    features: Array
    """(candidate, row, feature)"""
    weights: Array
    """(candidate, row)"""


def features(actions: Actions, samples: Array) -> Array:
    """The Box entries, squashed as the environment's are, then each choice as a one-hot block."""
    box = samples[..., : actions.continuous]
    parts = [BOX_GAIN * jnp.where(actions.squashed, jnp.tanh(box), box)]
    for column, block in enumerate(actions.logit_blocks, actions.continuous):
        parts.append(jax.nn.one_hot(samples[..., column].astype(int), block.stop - block.start))
    return jnp.concatenate(parts, axis=-1)


def _listed(actions: Actions) -> np.ndarray | None:
    """Every combination of the discrete choices, unless there are too many."""
    options = [block.stop - block.start for block in actions.logit_blocks]
    if math.prod(options) > MAX_LISTED:
        return None
    return np.array(list(itertools.product(*map(range, options))), int)


def candidate_count(actions: Actions) -> int:
    return DRAWN if (listed := _listed(actions)) is None else len(listed)


def candidates(actions: Actions, policy: Distribution, key: Array) -> tuple[Candidates, Array]:
    """Also returns the draw of the Box entries, which a row's candidates share."""
    box_key, choice_key = jax.random.split(key)
    box = policy.mean + jnp.exp(policy.log_std) * jax.random.normal(box_key, policy.mean.shape)
    if (listed := _listed(actions)) is not None:
        choices = jnp.repeat(listed[:, None], len(box), axis=1)
    else:
        draws = jax.vmap(policy.sample)(jax.random.split(choice_key, DRAWN))
        choices = draws[..., actions.continuous :].astype(int)

    log_weights = jnp.zeros(choices.shape[:2])
    for column, log_p in enumerate(policy.log_probabilities):
        log_weights += jnp.take_along_axis(log_p.T, choices[..., column], axis=0)
    if listed is None:  # Equal weights, with the score function as their gradient.
        log_weights = log_weights - jax.lax.stop_gradient(log_weights) - np.log(DRAWN)
    samples = jnp.concatenate([jnp.repeat(box[None], len(choices), axis=0), choices], axis=-1)
    return Candidates(features(actions, samples), jnp.exp(log_weights)), box
