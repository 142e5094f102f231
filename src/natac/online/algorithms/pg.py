"""The plain policy gradient with a learned baseline: one step of Adam per batch."""

import optax
from jax import Array

from natac.online.algorithms.common import Metrics, State, Task, annealing, with_critic
from natac.online.algorithms.common import init_with_adam as init
from natac.online.natural_gradient import Surrogate
from natac.online.rollout import Batch
from natac.online.samples import Samples
from natac.online.settings import Pg

__all__ = ["init", "update"]


def update(
    task: Task[Pg], state: State, batch: Batch, key: Array, progress: Array
) -> tuple[State, Metrics]:
    step_size = task.settings.step_size * annealing(task.settings, progress)

    def improve(samples: Samples) -> tuple[State, Metrics]:
        surrogate = Surrogate(task.actor, state.actor, samples)
        change, optimiser = optax.scale_by_adam().update(surrogate.gradient, state.optimiser)
        weights = state.actor + step_size * change
        metrics = surrogate.metrics(surrogate.gain_and_kl(weights)[1])
        return state._replace(actor=weights, optimiser=optimiser), metrics

    return with_critic(task, state, batch, key, progress, improve)
