"""PPO (Schulman et al., 2017): several epochs of Adam on a clipped surrogate."""

import jax
import jax.numpy as jnp
import optax
from jax import Array

from natac.online.algorithms.common import Metrics, State, Task, init_adam, on_policy
from natac.online.samples import Samples, minibatches
from natac.online.schedules import step_factor
from natac.online.settings import Ppo

# As in Stable-Baselines3.
MAX_GRADIENT_NORM, ADAM_EPSILON = 0.5, 1e-5


def step(
    task: Task[Ppo], state: State, samples: Samples, key: Array, progress: Array
) -> tuple[State, Metrics]:
    settings, old = task.settings, task.actor(state.actor, samples.inputs)
    old_log_density = old.log_density(samples.actions)
    step_size = settings.step_size * step_factor(settings, progress)

    def objective(weights: Array, rows: Array) -> Array:
        some = jax.tree.map(lambda array: array[rows], samples)
        ratio = jnp.exp(
            task.actor(weights, some.inputs).log_density(some.actions) - old_log_density[rows]
        )
        clipped = jnp.clip(ratio, 1 - settings.clip, 1 + settings.clip)
        return jnp.minimum(ratio * some.advantages, clipped * some.advantages).mean()

    def climb(state: State, rows: Array) -> tuple[State, None]:
        gradient = jax.grad(objective)(state.actor, rows)
        gradient = optax.projections.projection_l2_ball(gradient, MAX_GRADIENT_NORM)
        change, optimiser = optax.scale_by_adam(eps=ADAM_EPSILON).update(gradient, state.optimiser)
        return state._replace(actor=state.actor + step_size * change, optimiser=optimiser), None

    order = minibatches(key, len(samples.actions), settings.minibatch, settings.epochs)
    state = jax.lax.scan(climb, state, order)[0]
    new = task.actor(state.actor, samples.inputs)
    return state, {"kl": old.mean_kl(new), "entropy": old.mean_entropy()}


PPO = on_policy(Ppo, step, init_adam)
