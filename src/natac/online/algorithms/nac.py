"""Natural actor-critic, the default: a natural-gradient step of a given KL divergence, shortened
until it gains. docs/training.md gives the method."""

from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from natac.online.algorithms.common import Algorithm, Metrics, Task
from natac.online.algorithms.trpo import entropy_bonus
from natac.online.critics.value import CriticState, ValueCritic
from natac.online.episode_statistics import EpisodeStatistics
from natac.online.schedules import log_std_bounds, step_factor
from natac.online.settings import Nac
from natac.online.surrogate import Surrogate, checked_step, damping_factor
from natac.policies.neural.mlp import weight_count
from natac.simulators.batch import Batch

OVERSHOOT = 1.5
"""A step is sized by a quadratic estimate, and its true KL may be this times that."""


class State(NamedTuple):
    actor: Any
    critic: CriticState
    statistics: EpisodeStatistics


def init(task: Task[Nac], weights: np.ndarray, rng: np.random.Generator) -> State:
    return State(weights, task.critic.init(rng), EpisodeStatistics())


def update(
    task: Task[Nac], state: State, batch: Batch, key: Array, progress: Array
) -> tuple[State, Metrics]:
    settings, actor, statistics = task.settings, task.actor, state.statistics.with_endings(batch)
    critic, batch = task.critic.rescale(state.critic, batch)
    highest_gamma = statistics.highest_gamma if settings.limit_horizon else 1.0
    samples = task.critic.assess(actor, state, batch, progress, highest_gamma)
    statistics = statistics.with_variance(variance := samples.advantages.var())

    kl = settings.kl * step_factor(settings, progress)
    kl *= statistics.weight(batch, variance) if settings.weigh_batches else 1
    # With no advantages the decay would be the whole gradient, and take a whole step.
    decay = settings.policy_decay * (statistics.has_terminated & (variance > 0))
    bonus = entropy_bonus(settings, samples, progress)
    surrogate = Surrogate(actor, state.actor, samples.standardised(), bonus, decay)
    factor = damping_factor(actor.recalled(state.actor, samples.inputs)[0], settings.enough_states)
    weights, actor_metrics = checked_step(surrogate, settings, kl, OVERSHOOT * kl, factor)
    if settings.falling_std:
        # Only for a robot that can fall: with much noise, one that can't ends up on its back.
        first = weight_count(actor.network)
        bounds = log_std_bounds(settings, progress, statistics.has_lasted)
        bounded = weights.at[first:].set(jnp.clip(weights[first:], *bounds))
        weights = jnp.where(statistics.has_terminated, bounded, weights)

    critic, critic_metrics = task.critic.fit(actor, critic, samples, key)
    return State(weights, critic, statistics), actor_metrics | critic_metrics


NAC = Algorithm(Nac, ValueCritic.of, init, update)
