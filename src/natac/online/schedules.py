"""What changes over a run, as functions of its progress from 0 to 1."""

from collections.abc import Sequence

import jax.numpy as jnp
from jax import Array

from natac.online.settings import ActorCritic, NacReplay

GAMMA_RISES, LAMBDA_RISES = (0.1, 0.6), (0.0, 1 / 3)
GAMMA_DIPS = (0.15, 0.25, 0.75)
"""When it starts to fall, is lowest, and is back."""
WARM_UP_FRACTION, LONGEST_WARM_UP = 0.05, 10_000


def ramp(progress: Array | float, marks: Sequence[float], *values: float) -> Array:
    """Straight from each mark's value to the next, and level beyond the ends."""
    return jnp.interp(progress, jnp.array(marks, float), jnp.array(values, float))


def step_factor(settings: ActorCritic | NacReplay, progress: Array | float) -> Array:
    return ramp(progress, (0, 1), 1, settings.final_share)


def gamma(settings: ActorCritic, progress: Array | float) -> Array:
    """A long horizon from the start teaches a robot to stand still, and a short one to the end
    leaves it lunging and falling."""
    return ramp(progress, GAMMA_RISES, min(settings.first_gamma, settings.gamma), settings.gamma)


def dipping_gamma(settings: NacReplay, progress: Array | float) -> Array:
    """A long horizon keeps a new policy out of traps that pay at first. A short one then shows
    what each action earns, with far less noise. The long one, which is the goal, comes last."""
    usual = settings.gamma
    return ramp(progress, GAMMA_DIPS, usual, min(settings.dip_gamma, usual), usual)


def dip_span(settings: object) -> tuple[float, float]:
    """The progress from which, and up to which, γ is lowered."""
    dips = isinstance(settings, NacReplay) and settings.dip_gamma < settings.gamma
    return (GAMMA_DIPS[0], GAMMA_DIPS[-1]) if dips else (0, 0)


def gae_lambda(settings: ActorCritic, progress: Array | float) -> Array:
    """A short horizon is the quickest way to a fair policy, and only a long one sees the falls
    that keep it from being a good one."""
    last = settings.gae_lambda
    return ramp(progress, LAMBDA_RISES, max(last - settings.lambda_rise, 0), last)


def is_warm(settings: NacReplay, progress: Array, steps_per_env: Array) -> Array:
    """A policy that follows a critic of few steps settles for the first gait that moves at all."""
    if settings.warm_up == "auto":
        return (progress >= WARM_UP_FRACTION) | (steps_per_env >= LONGEST_WARM_UP / settings.envs)
    return steps_per_env >= settings.warm_up / settings.envs
