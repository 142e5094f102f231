"""The plain policy gradient with a learned baseline: one step of Adam per batch."""

import optax
from jax import Array

from natac.online.algorithms.common import Algorithm, Metrics, State, Task, critic_of, init_adam
from natac.online.natural_gradient import Surrogate
from natac.online.schedules import step_share
from natac.online.settings import Pg
from natac.simulators.collector import Batch


def update(
    task: Task[Pg], state: State, batch: Batch, key: Array, progress: Array
) -> tuple[State, Metrics]:
    settings, critic = task.settings, critic_of(task)
    critic_state, batch = critic.rescale(state.critic, batch)
    samples = critic.assess(critic_state, batch, progress)

    surrogate = Surrogate(task.actor, state.actor, samples.standardised())
    change, optimiser = optax.scale_by_adam().update(surrogate.gradient, state.optimiser)
    weights = state.actor + settings.step_size * step_share(settings, progress) * change

    critic_state, critic_metrics = critic.fit(critic_state, samples, key)
    actor_metrics = surrogate.metrics(surrogate.gain_and_kl(weights)[1])
    return State(weights, critic_state, optimiser), actor_metrics | critic_metrics


PG = Algorithm(Pg, init_adam, update)
