"""What changes over a run, as functions of its progress from 0 to 1.

The constants were tuned with `nac` on Hopper, HalfCheetah and Walker2d. The ramps of γ and λ are
written out because Optax's round differently, which would give each seed another policy.
"""

import jax.numpy as jnp
import optax
from jax import Array

from natac.online.settings import ActorCritic, NacReplay

GAMMA_RISES_FOR, GAMMA_RISES_UNTIL = 0.5, 0.6
LAMBDA_PACE = 3
"""λ has risen after a third of the run."""


def step_share(settings: ActorCritic | NacReplay, progress: Array | float) -> Array:
    falling = optax.piecewise_interpolate_schedule("linear", 1.0, {1: settings.final_share})
    return falling(progress)


def gamma(settings: ActorCritic, progress: Array | float) -> Array:
    """A long horizon from the start teaches a robot to stand still, and a short one to the end
    leaves it lunging and falling."""
    to_come = jnp.clip((GAMMA_RISES_UNTIL - progress) / GAMMA_RISES_FOR, 0, 1)
    return settings.gamma - max(settings.gamma - settings.first_gamma, 0) * to_come


def gae_lambda(settings: ActorCritic, progress: Array | float) -> Array:
    """A short horizon is the quickest way to a fair policy, and only a long one sees the falls
    that keep it from being a good one."""
    to_come = jnp.maximum(1 - LAMBDA_PACE * progress, 0)
    return jnp.maximum(settings.gae_lambda - settings.lambda_rise * to_come, 0)
