"""What changes over a run, as functions of its progress from 0 to 1.

The constants were tuned with `nac` on Hopper, HalfCheetah and Walker2d.
"""

import math

import jax.numpy as jnp
from jax import Array

from natac.online.settings import ActorCritic, Nac, NacReplay

GAMMA_RISES, LAMBDA_RISES, NOISE_FALLS = (0.1, 0.6), (0.0, 1 / 3), (0.3, 0.9)
LAST_STD = 0.2
WARM_UP_FRACTION, LONG_WARM_UP, SHORT_WARM_UP = 0.08, 10_000, 1000
"""For nac-replay, tuned on HalfCheetah and Walker2d."""


def ramp(progress: Array | float, span: tuple[float, float], first: float, last: float) -> Array:
    return jnp.interp(progress, jnp.array(span, float), jnp.array([first, last], float))


def step_factor(settings: ActorCritic | NacReplay, progress: Array | float) -> Array:
    return ramp(progress, (0, 1), 1, settings.final_share)


def gamma(settings: ActorCritic, progress: Array | float) -> Array:
    """A long horizon from the start teaches a robot to stand still, and a short one to the end
    leaves it lunging and falling."""
    return ramp(progress, GAMMA_RISES, min(settings.first_gamma, settings.gamma), settings.gamma)


def gae_lambda(settings: ActorCritic, progress: Array | float) -> Array:
    """A short horizon is the quickest way to a fair policy, and only a long one sees the falls
    that keep it from being a good one."""
    last = settings.gae_lambda
    return ramp(progress, LAMBDA_RISES, max(last - settings.lambda_rise, 0), last)


def log_std_bounds(settings: Nac, progress: Array, has_lasted: Array) -> tuple[Array, Array]:
    """With little noise at first, a robot settles for a lunge. With much at the end, its gait
    relies on it, and the greedy policy falls."""
    is_early = progress < NOISE_FALLS[0]
    least = jnp.where(is_early & ~has_lasted, jnp.log(settings.falling_std), -jnp.inf)
    return least, jnp.where(is_early, jnp.inf, ramp(progress, NOISE_FALLS, 0, math.log(LAST_STD)))


def is_warm(settings: NacReplay, progress: Array, steps_per_env: Array, terminates: Array) -> Array:
    """A policy that follows a critic of few steps settles for the first gait that moves at all.
    But where episodes terminate, random play soon has nothing more to show."""
    if settings.warm_up == "auto":
        enough = jnp.where(terminates, SHORT_WARM_UP, LONG_WARM_UP) / settings.envs
        return (progress >= WARM_UP_FRACTION) | (steps_per_env >= enough)
    return steps_per_env >= settings.warm_up / settings.envs
