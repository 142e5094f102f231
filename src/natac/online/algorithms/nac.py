"""On-policy natural actor-critic: a natural-gradient step of a given KL divergence, shortened
until it gains. docs/training.md gives the method."""

from typing import Any, NamedTuple

import numpy as np
from jax import Array

from natac.online.algorithms.common import Algorithm, Metrics, Task
from natac.online.algorithms.trpo import entropy_bonus
from natac.online.critics.value import CriticState, ValueCritic
from natac.online.horizon import Truncations
from natac.online.samples import Samples
from natac.online.schedules import step_factor
from natac.online.settings import Nac
from natac.online.surrogate import Surrogate, checked_step, damping_factor
from natac.simulators.batch import Batch

OVERSHOOT = 1.5
"""A step is sized by a quadratic estimate, and its true KL may be this times that."""


class State(NamedTuple):
    actor: Any
    critic: CriticState
    truncations: Truncations
    cost_critics: tuple[CriticState, ...]


def init(task: Task[Nac], weights: np.ndarray, rng: np.random.Generator) -> State:
    critic, *of_costs = (task.critic.init(rng) for _ in range(1 + len(task.costs)))
    return State(weights, critic, Truncations(), tuple(of_costs))


def update(
    task: Task[Nac], state: State, batch: Batch, key: Array, progress: Array
) -> tuple[State, Metrics]:
    settings, actor, truncations = task.settings, task.actor, state.truncations.updated(batch)

    def assessed(critic: CriticState, own: Batch) -> tuple[CriticState, Samples]:
        critic, own = task.critic.rescale(critic, own)
        return critic, task.critic.assess(
            actor, state._replace(critic=critic), own, progress, truncations.highest_gamma(settings)
        )

    critic, samples = assessed(state.critic, batch)
    costs = [assessed(*pair) for pair in zip(state.cost_critics, task.paying(batch), strict=True)]
    advantages = task.priced(samples.advantages, [own.advantages for _, own in costs])

    kl = settings.kl * step_factor(settings, progress)
    bonus = entropy_bonus(task, samples, progress)
    surrogate = Surrogate(
        actor, state.actor, samples._replace(advantages=advantages).standardised(), bonus
    )
    factor = damping_factor(actor.recalled(state.actor, samples.inputs)[0], settings.enough_states)
    weights, actor_metrics = checked_step(surrogate, settings, kl, OVERSHOOT * kl, factor)

    critic, critic_metrics = task.critic.fit(actor, critic, samples, key)
    of_costs = tuple(task.critic.fit(actor, *pair, key)[0] for pair in costs)
    return State(weights, critic, truncations, of_costs), actor_metrics | critic_metrics


NAC = Algorithm(Nac, ValueCritic.of, init, update)
