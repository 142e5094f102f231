"""NAC-DD as its paper's experiments ran it: a critic phase, then an actor phase under the
restart kernel. Advantages come from the whole trajectory, and then one of every M is kept."""

from jax import Array

from natac.online.algorithms.common import Metrics, State, Task, annealing, critic_of, init
from natac.online.natural_gradient import Surrogate, line_search, natural_gradient, step_of_kl
from natac.online.rollout import Batch
from natac.online.samples import drop_and_flatten, phases
from natac.online.settings import NacDd

__all__ = ["init", "update"]


def update(
    task: Task[NacDd], state: State, batch: Batch, key: Array, progress: Array
) -> tuple[State, Metrics]:
    settings, critic = task.settings, critic_of(task)
    critic_state, batch = critic.rescale(state.critic, batch)
    for_critic, for_actor = phases(batch)

    assessed = critic.assess(critic_state, for_critic, progress)
    samples = drop_and_flatten(assessed, settings.keep_every)
    critic_state, critic_metrics = critic.fit(critic_state, samples, key)

    assessed = critic.assess(critic_state, for_actor, progress)
    samples = drop_and_flatten(assessed, settings.keep_every)
    kl = settings.kl * annealing(settings, progress)
    surrogate = Surrogate(task.actor, state.actor, samples.standardised())
    step = step_of_kl(*natural_gradient(surrogate, settings), kl)
    weights, actor_metrics = line_search(surrogate, step, kl)
    return State(weights, critic_state), actor_metrics | critic_metrics
