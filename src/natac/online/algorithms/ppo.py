"""PPO (Schulman et al., 2017): several epochs of Adam on a clipped surrogate."""

import jax
import jax.numpy as jnp
import optax
from jax import Array

from natac.online.algorithms.common import Algorithm, Metrics, State, Task, critic_of, init_adam
from natac.online.samples import minibatches
from natac.online.schedules import step_share
from natac.online.settings import Ppo
from natac.simulators.collector import Batch

# As in Stable-Baselines3.
MAX_GRADIENT_NORM, ADAM_EPSILON = 0.5, 1e-5


def update(
    task: Task[Ppo], state: State, batch: Batch, key: Array, progress: Array
) -> tuple[State, Metrics]:
    settings, critic, (actor_key, critic_key) = (
        task.settings,
        critic_of(task),
        jax.random.split(key),
    )
    critic_state, batch = critic.rescale(state.critic, batch)
    samples = critic.assess(critic_state, batch, progress)

    observations, masks, actions, advantages, _ = samples.standardised()
    old = task.actor(state.actor, observations, masks)
    old_log_density = old.log_density(actions)
    step_size = settings.step_size * step_share(settings, progress)

    def objective(weights: Array, rows: Array) -> Array:
        new = task.actor(weights, observations[rows], masks[rows])
        ratio = jnp.exp(new.log_density(actions[rows]) - old_log_density[rows])
        clipped = jnp.clip(ratio, 1 - settings.clip, 1 + settings.clip)
        return jnp.minimum(ratio * advantages[rows], clipped * advantages[rows]).mean()

    def step(state: State, rows: Array) -> tuple[State, None]:
        gradient = jax.grad(objective)(state.actor, rows)
        gradient = optax.projections.projection_l2_ball(gradient, MAX_GRADIENT_NORM)
        change, optimiser = optax.scale_by_adam(eps=ADAM_EPSILON).update(gradient, state.optimiser)
        return state._replace(actor=state.actor + step_size * change, optimiser=optimiser), None

    order = minibatches(actor_key, len(actions), settings.minibatch, settings.epochs)
    state = jax.lax.scan(step, state, order)[0]
    new = task.actor(state.actor, observations, masks)

    critic_state, critic_metrics = critic.fit(critic_state, samples, critic_key)
    actor_metrics = {"kl": old.mean_kl(new), "entropy": old.mean_entropy()}
    return state._replace(critic=critic_state), actor_metrics | critic_metrics


PPO = Algorithm(Ppo, init_adam, update)
