"""NAC-DD as its paper's experiments ran it: a critic phase, then an actor phase under the
restart kernel. Advantages come from the whole trajectory, and then one of every M is kept."""

from jax import Array

from natac.online.algorithms.common import Algorithm, Metrics, State, Task, init
from natac.online.critics.value import ValueCritic
from natac.online.samples import phases
from natac.online.schedules import step_factor
from natac.online.settings import NacDd
from natac.online.surrogate import Surrogate, checked_step
from natac.simulators.batch import Batch


def update(
    task: Task[NacDd], state: State, batch: Batch, key: Array, progress: Array
) -> tuple[State, Metrics]:
    settings, actor = task.settings, task.actor
    critic, batch = task.critic.rescale(state.critic, batch)
    for_critic, for_actor = phases(batch)

    samples = task.critic.assess(actor, state, for_critic, progress)
    critic, critic_metrics = task.critic.fit(actor, critic, samples, key)

    samples = task.critic.assess(actor, state._replace(critic=critic), for_actor, progress)
    kl = settings.kl * step_factor(settings, progress)
    surrogate = Surrogate(actor, state.actor, samples.standardised())
    weights, actor_metrics = checked_step(surrogate, settings, kl, limit=kl)
    return State(weights, critic), actor_metrics | critic_metrics


NAC_DD = Algorithm(NacDd, ValueCritic.of, init, update, critic_first=True)
