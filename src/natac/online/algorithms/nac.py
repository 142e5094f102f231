"""Natural actor-critic, the default: a natural-gradient step whose KL shrinks over the run."""

from jax import Array

from natac.online.algorithms.common import Metrics, State, Task, annealing, init, with_critic
from natac.online.natural_gradient import Surrogate, line_search, natural_gradient, step_of_kl
from natac.online.rollout import Batch
from natac.online.samples import Samples
from natac.online.settings import Nac

__all__ = ["init", "update"]

# The step aims at its KL by a quadratic estimate, so half of all steps land a little past it.
OVERSHOOT = 1.5


def update(
    task: Task[Nac], state: State, batch: Batch, key: Array, progress: Array
) -> tuple[State, Metrics]:
    kl = task.settings.kl * annealing(task.settings, progress)

    def improve(samples: Samples) -> tuple[State, Metrics]:
        surrogate = Surrogate(task.actor, state.actor, samples)
        step = step_of_kl(*natural_gradient(surrogate, task.settings), kl)
        weights, metrics = line_search(surrogate, step, OVERSHOOT * kl)
        return state._replace(actor=weights), metrics

    return with_critic(task, state, batch, key, progress, improve)
