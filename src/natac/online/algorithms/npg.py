"""Natural policy gradient (Kakade, 2001): the step is taken unchecked, with no line search."""

from jax import Array

from natac.online.algorithms.common import Metrics, State, Task, annealing, init, with_critic
from natac.online.natural_gradient import Surrogate, natural_gradient, step_of_kl
from natac.online.rollout import Batch
from natac.online.samples import Samples
from natac.online.settings import Npg

__all__ = ["init", "update"]


def update(
    task: Task[Npg], state: State, batch: Batch, key: Array, progress: Array
) -> tuple[State, Metrics]:
    settings, share = task.settings, annealing(task.settings, progress)

    def improve(samples: Samples) -> tuple[State, Metrics]:
        surrogate = Surrogate(task.actor, state.actor, samples)
        direction, curvature = natural_gradient(surrogate, settings)
        if settings.step_size == "auto":
            weights = state.actor + step_of_kl(direction, curvature, share * settings.kl)
        else:
            weights = state.actor + share * settings.step_size * direction
        return state._replace(actor=weights), surrogate.metrics(surrogate.gain_and_kl(weights)[1])

    return with_critic(task, state, batch, key, progress, improve)
