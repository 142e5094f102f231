"""Holding a policy's entropy at a target, as in SAC (Haarnoja et al., 2018).

Each array is a pair: the Box entries, then the discrete choices, both per entry. So neither kind
can make up for the other's lack.
"""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from natac.neural.distribution import CLOSED_LOGIT, Distribution
from natac.online.settings import NacReplay
from natac.policies.actions import Actions

# In units of the bins' whole range.
FIRST, LOWEST, HIGHEST = 3e-3, 1e-6, 1.0
PACE = 1e-2
"""How far one step of the policy moves the logarithm, for each nat that an entry is off target."""


def initial() -> np.ndarray:
    return np.full(2, FIRST, np.float32)


def entropies(actions: Actions, policy: Distribution, box: Array) -> Array:
    """Of the actions that the environment gets. Squashing is allowed for at the draw `box`."""
    log_slope = 2 * (np.log(2) - box - jax.nn.softplus(-2 * box))
    of_box = policy.log_std + 0.5 * np.log(2 * np.pi * np.e) + actions.squashed * log_slope
    of_choices = -sum((jnp.exp(log_p) * log_p).sum() for log_p in policy.log_probabilities)
    return jnp.array([of_box.sum(), of_choices]) / len(box)


def bonuses(policy: Distribution, entropies: Array) -> Array:
    """What the temperatures weigh: entropy for Box entries, and a log barrier for choices.

    Entropy's gradient vanishes as a softmax saturates, so an early mistake would stay for good.
    The barrier's does not, and it has each option tried in inverse proportion to what it costs.
    """
    barriers = (log_p.mean(1, where=log_p > CLOSED_LOGIT / 2) for log_p in policy.log_probabilities)
    return jnp.array([entropies[0], sum(barrier.mean() for barrier in barriers)])


def targets(actions: Actions, masks: Array, settings: NacReplay, factor: Array) -> Array:
    """The choices' falls with the steps' `factor`, towards the greedy policy that will be used."""
    is_open = masks if masks.shape[1] else jnp.ones((1, actions.logits))
    most = sum(jnp.log(is_open[:, block].sum(axis=1)).mean() for block in actions.logit_blocks)
    of_entry = np.log(settings.noise * (2 * np.pi * np.e) ** 0.5)
    return jnp.array([actions.continuous * of_entry, factor * settings.entropy_share * most])


def adjusted(temperatures: Array, actions: Actions, shortfall: Array) -> Array:
    entries = np.maximum([actions.continuous, len(actions.logit_blocks)], 1)
    change = PACE * jnp.clip(shortfall / entries, -1, 1)
    return jnp.clip(temperatures * jnp.exp(change), LOWEST, HIGHEST)
