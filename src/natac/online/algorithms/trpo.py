"""TRPO (Schulman et al., 2015): a natural-gradient step, shortened until it gains within its KL."""

from jax import Array

from natac.online.algorithms.common import Metrics, State, Task, on_policy
from natac.online.samples import Samples
from natac.online.schedules import step_factor
from natac.online.settings import Trpo
from natac.online.surrogate import Surrogate, checked_step

UNDER_BOUNDS = 0.6
"""The share of the entropy bonus that lasts. A saturated softmax would no longer heed a price."""


def entropy_bonus(task: Task[Trpo], samples: Samples, progress: Array) -> Array:
    settings, faded = task.settings, progress * (1 - UNDER_BOUNDS * bool(task.costs))
    cost = settings.entropy_cost * samples.advantages.any()  # With no signal, keep exploring.
    return settings.entropy_bonus * (1 - faded) - cost * progress


def step(
    task: Task[Trpo], state: State, samples: Samples, key: Array, progress: Array
) -> tuple[State, Metrics]:
    settings, kl = task.settings, task.settings.kl * step_factor(task.settings, progress)
    surrogate = Surrogate(task.actor, state.actor, samples, entropy_bonus(task, samples, progress))
    weights, metrics = checked_step(surrogate, settings, kl, limit=kl)
    return state._replace(actor=weights), metrics


TRPO = on_policy(Trpo, step)
