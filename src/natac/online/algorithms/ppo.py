"""PPO (Schulman et al., 2017): several epochs of Adam on a clipped surrogate."""

import jax
import jax.numpy as jnp
import optax
from jax import Array

from natac.online.algorithms.common import Metrics, State, Task, annealing, with_critic
from natac.online.algorithms.common import init_with_adam as init
from natac.online.rollout import Batch
from natac.online.samples import Samples, minibatches
from natac.online.settings import Ppo

__all__ = ["init", "update"]

MAX_GRADIENT_NORM = 0.5


def update(
    task: Task[Ppo], state: State, batch: Batch, key: Array, progress: Array
) -> tuple[State, Metrics]:
    settings, (actor_key, critic_key) = task.settings, jax.random.split(key)
    step_size = settings.step_size * annealing(settings, progress)

    def improve(samples: Samples) -> tuple[State, Metrics]:
        old = task.actor(state.actor, samples.observations, samples.masks)
        old_log_density = old.log_density(samples.actions)

        def objective(weights: Array, rows: Array) -> Array:
            new = task.actor(weights, samples.observations[rows], samples.masks[rows])
            ratio = jnp.exp(new.log_density(samples.actions[rows]) - old_log_density[rows])
            clipped = jnp.clip(ratio, 1 - settings.clip, 1 + settings.clip)
            advantages = samples.advantages[rows]
            return jnp.minimum(ratio * advantages, clipped * advantages).mean()

        def step(state: State, rows: Array) -> tuple[State, None]:
            gradient = jax.grad(objective)(state.actor, rows)
            gradient *= jnp.minimum(1, MAX_GRADIENT_NORM / jnp.linalg.norm(gradient))
            change, optimiser = optax.scale_by_adam(eps=1e-5).update(gradient, state.optimiser)
            return state._replace(actor=state.actor + step_size * change, optimiser=optimiser), None

        order = minibatches(actor_key, len(samples.actions), settings.minibatch, settings.epochs)
        improved = jax.lax.scan(step, state, order)[0]
        new = task.actor(improved.actor, samples.observations, samples.masks)
        return improved, {"kl": old.mean_kl(new), "entropy": old.mean_entropy()}

    return with_critic(task, state, batch, critic_key, progress, improve)
