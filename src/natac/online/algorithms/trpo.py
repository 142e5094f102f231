"""TRPO (Schulman et al., 2015): a natural-gradient step that never leaves a KL trust region."""

from jax import Array

from natac.online.algorithms.common import Metrics, State, Task, annealing, init, with_critic
from natac.online.natural_gradient import Surrogate, line_search, natural_gradient, step_of_kl
from natac.online.rollout import Batch
from natac.online.samples import Samples
from natac.online.settings import Natural

__all__ = ["init", "update"]


def update(
    task: Task[Natural], state: State, batch: Batch, key: Array, progress: Array
) -> tuple[State, Metrics]:
    kl = task.settings.kl * annealing(task.settings, progress)

    def improve(samples: Samples) -> tuple[State, Metrics]:
        surrogate = Surrogate(task.actor, state.actor, samples)
        step = step_of_kl(*natural_gradient(surrogate, task.settings), kl)
        weights, metrics = line_search(surrogate, step, kl)
        return state._replace(actor=weights), metrics

    return with_critic(task, state, batch, key, progress, improve)
