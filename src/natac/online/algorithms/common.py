"""What the algorithms share."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np
from jax import Array

from natac.online.critic import Critic, CriticState, zeroed_adam
from natac.online.distribution import Actor
from natac.online.networks import Mlp, Network
from natac.online.observations import Observations
from natac.online.rollout import Batch
from natac.online.samples import Samples, drop_and_flatten
from natac.online.settings import ActorCritic, Online

S = TypeVar("S", bound=Online, covariant=True)
Metrics = dict[str, Array]


@dataclass(frozen=True)
class Task(Generic[S]):
    """All that stays the same from one update to the next."""

    settings: S
    observations: Observations
    actor: Actor
    critic_network: Network | None = None
    """The user's own, if any."""


class State(NamedTuple):
    actor: Any
    critic: CriticState
    optimiser: Any = None
    """The policy's, where it has one."""


def critic_of(task: Task[ActorCritic]) -> Critic:
    settings = task.settings
    widths = (task.observations.size, *settings.critic_hidden, 1)
    default = Mlp(widths, orthogonal=settings.critic_init == "orthogonal")
    return Critic(task.critic_network or default, settings)


def init(task: Task[ActorCritic], weights: np.ndarray, rng: np.random.Generator) -> State:
    return State(weights, critic_of(task).init(rng))


def init_with_adam(task: Task[ActorCritic], weights: np.ndarray, rng: np.random.Generator) -> State:
    return init(task, weights, rng)._replace(optimiser=zeroed_adam(weights))


def with_critic(
    task: Task[ActorCritic],
    state: State,
    batch: Batch,
    key: Array,
    progress: Array,
    improve: Callable[[Samples], tuple[State, Metrics]],
) -> tuple[State, Metrics]:
    """The critic assesses a batch, the policy improves on it, and the critic learns from it."""
    critic = critic_of(task)
    critic_state, batch = critic.rescale(state.critic, batch)
    assessed = critic.assess(critic_state, batch, progress)
    samples = drop_and_flatten(assessed, task.settings.keep_every)
    state, actor_metrics = improve(samples.standardised())
    critic_state, critic_metrics = critic.fit(critic_state, samples, key)
    return state._replace(critic=critic_state), actor_metrics | critic_metrics


def annealing(settings: ActorCritic, progress: Array) -> Array:
    return 1 - (1 - settings.final_share) * progress
