"""Natural actor-critic, the default, and TRPO (Schulman et al., 2015).

Both take a natural-gradient step of a given KL divergence, and shorten it until it gains.
"""

import jax.numpy as jnp
import numpy as np
from jax import Array

from natac.online.algorithms.common import Algorithm, Metrics, State, Task, critic_of, init
from natac.online.experience import Experience
from natac.online.natural_gradient import Surrogate, checked_step, damping_factor
from natac.online.samples import Samples
from natac.online.schedules import log_std_bounds, step_share
from natac.online.settings import Nac, Trpo
from natac.policies.networks import weight_count
from natac.simulators.collector import Batch

OVERSHOOT = 1.5
"""A step is sized by a quadratic estimate, and in `nac` its true KL may be this times that."""


def init_nac(task: Task[Nac], weights: np.ndarray, rng: np.random.Generator) -> State:
    """Checkpoints from before these settings hold no experience."""
    x = task.settings
    keeps = x.limit_horizon or x.weigh_batches or x.policy_decay or x.falling_std
    return init(task, weights, rng)._replace(experience=Experience() if keeps else None)


def update_nac(
    task: Task[Nac], state: State, batch: Batch, key: Array, progress: Array
) -> tuple[State, Metrics]:
    settings, critic = task.settings, critic_of(task)
    seen = (state.experience or Experience()).with_endings(batch)
    critic_state, batch = critic.rescale(state.critic, batch)
    highest_gamma = seen.highest_gamma if settings.limit_horizon else 1.0
    samples = critic.assess(critic_state, batch, progress, highest_gamma)
    seen = seen.with_variance(variance := samples.advantages.var())

    kl = settings.kl * step_share(settings, progress)
    kl *= seen.weight(batch, variance) if settings.weigh_batches else 1
    # With no advantages the decay would be the whole gradient, and take a whole step.
    decay = settings.policy_decay * (seen.has_terminated & (variance > 0))
    surrogate = _surrogate(task, state, samples, progress, decay)
    factor = damping_factor(samples.observations, settings.enough_states)
    weights, actor_metrics = checked_step(surrogate, settings, kl, OVERSHOOT * kl, factor)
    if settings.falling_std:
        weights = _with_bounded_noise(task, weights, seen, progress)

    critic_state, critic_metrics = critic.fit(critic_state, samples, key)
    state = State(weights, critic_state, experience=state.experience and seen)
    return state, actor_metrics | critic_metrics


def update_trpo(
    task: Task[Trpo], state: State, batch: Batch, key: Array, progress: Array
) -> tuple[State, Metrics]:
    settings, critic = task.settings, critic_of(task)
    critic_state, batch = critic.rescale(state.critic, batch)
    samples = critic.assess(critic_state, batch, progress)
    kl = settings.kl * step_share(settings, progress)
    surrogate = _surrogate(task, state, samples, progress)
    weights, actor_metrics = checked_step(surrogate, settings, kl, limit=kl)
    critic_state, critic_metrics = critic.fit(critic_state, samples, key)
    return State(weights, critic_state), actor_metrics | critic_metrics


def _surrogate(
    task: Task[Trpo], state: State, samples: Samples, progress: Array, decay: Array | float = 0.0
) -> Surrogate:
    settings = task.settings
    cost = settings.entropy_cost * samples.advantages.any()  # With no signal, keep exploring.
    bonus = settings.entropy_bonus * (1 - progress) - cost * progress
    return Surrogate(task.actor, state.actor, samples.standardised(), bonus, decay)


def _with_bounded_noise(
    task: Task[Nac], weights: Array, seen: Experience, progress: Array
) -> Array:
    """Only for a robot that can fall: with much noise, one that can't ends up on its back."""
    least, most = log_std_bounds(task.settings, progress, seen.has_lasted)
    first = weight_count(task.actor.network)
    bounded = weights.at[first:].set(jnp.clip(weights[first:], least, most))
    return jnp.where(seen.has_terminated, bounded, weights)


NAC = Algorithm(Nac, init_nac, update_nac)
TRPO = Algorithm(Trpo, init, update_trpo)
