"""Natural policy gradient (Kakade, 2001): the step is taken unchecked, with no line search."""

from jax import Array

from natac.neural.natural_gradient import step_of_kl
from natac.online.algorithms.common import Metrics, State, Task, on_policy
from natac.online.samples import Samples
from natac.online.schedules import step_factor
from natac.online.settings import Npg
from natac.online.surrogate import Surrogate


def step(
    task: Task[Npg], state: State, samples: Samples, key: Array, progress: Array
) -> tuple[State, Metrics]:
    settings, factor = task.settings, step_factor(task.settings, progress)
    surrogate = Surrogate(task.actor, state.actor, samples)
    direction, curvature = surrogate.natural_gradient(settings)
    if settings.step_size == "auto":
        weights = state.actor + step_of_kl(direction, curvature, factor * settings.kl)
    else:
        weights = state.actor + factor * settings.step_size * direction
    return state._replace(actor=weights), surrogate.metrics(surrogate.gain_and_kl(weights)[1])


NPG = on_policy(Npg, step)
