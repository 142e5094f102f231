"""What changes over a run, as functions of its progress from 0 to 1.

The constants were tuned with `nac` on Hopper, HalfCheetah and Walker2d. The ramps of γ and λ are
written out because Optax's round differently, which would give each seed another policy.
"""

import jax.numpy as jnp
import optax
from jax import Array

from natac.online.settings import ActorCritic, Nac, NacReplay

GAMMA_RISES_FOR, GAMMA_RISES_UNTIL = 0.5, 0.6
LAMBDA_PACE = 3
"""λ has risen after a third of the run."""
SLOW_NOISE_SHARE, SLOW_NOISE_STEPS = 0.1, 20_000
NOISE_HELD_UNTIL, NOISE_FALLEN_BY, LAST_STD = 0.3, 0.9, 0.2
WARM_UP_SHARE, LONG_WARM_UP, SHORT_WARM_UP = 0.08, 10_000, 1000
"""For nac-replay, tuned on HalfCheetah and Walker2d."""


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


def slow_share(settings: Nac, progress: float, steps: int) -> float:
    """Slow noise biases the gradient, so it fades once it has had a chance to find something."""
    faded = min(progress / SLOW_NOISE_SHARE, steps / SLOW_NOISE_STEPS, 1)
    return settings.slow_noise * (1 - faded)


def log_std_bounds(settings: Nac, progress: Array, has_lasted: Array) -> tuple[Array, Array]:
    """With little noise at first, a robot settles for a lunge. With much at the end, its gait
    relies on it, and the greedy policy falls."""
    is_early = progress < NOISE_HELD_UNTIL
    least = jnp.where(is_early & ~has_lasted, jnp.log(settings.falling_std), -jnp.inf)
    fallen = jnp.minimum((progress - NOISE_HELD_UNTIL) / (NOISE_FALLEN_BY - NOISE_HELD_UNTIL), 1)
    return least, jnp.where(is_early, jnp.inf, fallen * jnp.log(LAST_STD))


def is_warm(settings: NacReplay, progress: Array, steps_per_env: Array, terminates: Array) -> Array:
    """A policy that follows a critic of few steps settles for the first gait that moves at all.
    But where episodes terminate, random play soon has nothing more to show."""
    if settings.warm_up == "auto":
        enough = jnp.where(terminates, SHORT_WARM_UP, LONG_WARM_UP) / settings.envs
        return (progress >= WARM_UP_SHARE) | (steps_per_env >= enough)
    return steps_per_env >= settings.warm_up / settings.envs
