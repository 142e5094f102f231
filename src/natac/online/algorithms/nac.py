"""Natural actor-critic, the default: a natural-gradient step whose KL shrinks over the run."""

from jax import Array

from natac.online.algorithms.common import Metrics, State, Task, annealing, critic_of, init
from natac.online.natural_gradient import Surrogate, line_search, natural_gradient, step_of_kl
from natac.online.rollout import Batch
from natac.online.samples import drop_and_flatten
from natac.online.settings import Nac

__all__ = ["init", "update"]

# The step aims at its KL by a quadratic estimate, so half of all steps land a little past it.
OVERSHOOT = 1.5


def update(
    task: Task[Nac], state: State, batch: Batch, key: Array, progress: Array
) -> tuple[State, Metrics]:
    settings, critic = task.settings, critic_of(task)
    critic_state, batch = critic.rescale(state.critic, batch)
    samples = drop_and_flatten(critic.assess(critic_state, batch), settings.keep_every)

    kl = settings.kl * annealing(settings, progress)
    surrogate = Surrogate(task.actor, state.actor, samples.standardised())
    step = step_of_kl(*natural_gradient(surrogate, settings), kl)
    weights, actor_metrics = line_search(surrogate, step, OVERSHOOT * kl)

    critic_state, critic_metrics = critic.fit(critic_state, samples, key)
    return State(weights, critic_state), actor_metrics | critic_metrics
