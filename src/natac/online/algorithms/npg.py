"""Natural policy gradient (Kakade, 2001): the step is taken unchecked, with no line search."""

from jax import Array

from natac.online.algorithms.common import Algorithm, Metrics, State, Task, critic_of, init
from natac.online.natural_gradient import Surrogate, natural_gradient, step_of_kl
from natac.online.schedules import step_share
from natac.online.settings import Npg
from natac.simulators.collector import Batch


def update(
    task: Task[Npg], state: State, batch: Batch, key: Array, progress: Array
) -> tuple[State, Metrics]:
    settings, critic, share = task.settings, critic_of(task), step_share(task.settings, progress)
    critic_state, batch = critic.rescale(state.critic, batch)
    samples = critic.assess(critic_state, batch, progress)

    surrogate = Surrogate(task.actor, state.actor, samples.standardised())
    direction, curvature = natural_gradient(surrogate, settings)
    if settings.step_size == "auto":
        weights = state.actor + step_of_kl(direction, curvature, share * settings.kl)
    else:
        weights = state.actor + share * settings.step_size * direction

    critic_state, critic_metrics = critic.fit(critic_state, samples, key)
    actor_metrics = surrogate.metrics(surrogate.gain_and_kl(weights)[1])
    return State(weights, critic_state), actor_metrics | critic_metrics


NPG = Algorithm(Npg, init, update)
