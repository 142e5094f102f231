"""NAC-DD as its paper's experiments ran it: a critic phase, then an actor phase under the
restart kernel. Advantages come from the whole trajectory, and then one of every M is kept."""

from jax import Array

from natac.online.algorithms.common import Algorithm, Metrics, State, Task, critic_of, init
from natac.online.natural_gradient import Surrogate, checked_step
from natac.online.samples import phases
from natac.online.schedules import step_share
from natac.online.settings import NacDd
from natac.simulators.collector import Batch


def update(
    task: Task[NacDd], state: State, batch: Batch, key: Array, progress: Array
) -> tuple[State, Metrics]:
    settings, critic = task.settings, critic_of(task)
    critic_state, batch = critic.rescale(state.critic, batch)
    for_critic, for_actor = phases(batch)

    samples = critic.assess(critic_state, for_critic, progress)
    critic_state, critic_metrics = critic.fit(critic_state, samples, key)

    samples = critic.assess(critic_state, for_actor, progress)
    kl = settings.kl * step_share(settings, progress)
    surrogate = Surrogate(task.actor, state.actor, samples.standardised())
    weights, actor_metrics = checked_step(surrogate, settings, kl, limit=kl)
    return State(weights, critic_state), actor_metrics | critic_metrics


NAC_DD = Algorithm(NacDd, init, update, critic_first=True)
