"""The plain policy gradient with a learned baseline: one step of Adam per batch."""

import optax
from jax import Array

from natac.online.algorithms.common import Metrics, State, Task, init_adam, on_policy
from natac.online.samples import Samples
from natac.online.schedules import step_factor
from natac.online.settings import Pg
from natac.online.surrogate import Surrogate


def step(
    task: Task[Pg], state: State, samples: Samples, key: Array, progress: Array
) -> tuple[State, Metrics]:
    surrogate = Surrogate(task.actor, state.actor, samples)
    change, optimiser = optax.scale_by_adam().update(surrogate.gradient, state.optimiser)
    weights = state.actor + task.settings.step_size * step_factor(task.settings, progress) * change
    return State(weights, state.critic, optimiser), surrogate.metrics(
        surrogate.gain_and_kl(weights)[1]
    )


PG = on_policy(Pg, step, init_adam)
