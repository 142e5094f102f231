"""What an algorithm is, and the update that most on-policy ones share."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Generic, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from natac.neural.actor import Actor
from natac.online.critics.value import CriticState, ValueCritic, zeroed_adam
from natac.online.settings import ActorCritic, Online
from natac.simulators.batch import Batch

S = TypeVar("S", bound=Online, covariant=True)
Metrics = dict[str, Array]


@dataclass(frozen=True)
class Task(Generic[S]):
    """All that an update does not change."""

    settings: S
    actor: Actor
    critic: Any
    costs: tuple[str, ...] = ()
    """The signal that each bound is on."""
    prices: Any = None
    """What a unit of each one's advantage takes off the reward's."""

    def priced(self, of_reward: Array, of_costs: Sequence[Array]) -> Array:
        """The Lagrangian, scaled so that a high price leaves it about as large as the reward's."""
        if not self.costs:
            return of_reward
        paid = sum(price * cost for price, cost in zip(self.prices, of_costs, strict=True))
        return (of_reward - paid) / (1 + abs(self.prices).sum())

    def paying(self, batch: Batch) -> list[Batch]:
        """The batch with each cost as its reward. A step that gives none has 0."""
        return [batch._replace(rewards=jnp.nan_to_num(batch.signals[x])) for x in self.costs]


class Algorithm(NamedTuple):
    settings: type[Online]
    critic: Callable[..., Any]
    """(settings, actor, the user's module or None) to the task's critic."""
    init: Callable[..., Any]
    """(task, weights, rng) to a state, whose `actor` is the policy's flat weights."""
    update: Callable[..., tuple[Any, Metrics]]
    """(task, state, batch, key, progress) to the next state. Progress runs from 0 to 1.
    An algorithm that replays gets the buffer in place of the batch."""
    critic_first: bool = False
    """The policy's step waits for the fitted critic, so the two can't run side by side."""


class State(NamedTuple):
    actor: Any
    critic: CriticState
    optimiser: Any = None
    """The policy's, where it has one."""


def init(task: Task[ActorCritic], weights: np.ndarray, rng: np.random.Generator) -> State:
    return State(weights, task.critic.init(rng))


def init_adam(task: Task[ActorCritic], weights: np.ndarray, rng: np.random.Generator) -> State:
    return State(weights, task.critic.init(rng), zeroed_adam(weights))


def on_policy(
    settings: type[Online], actor_step: Callable[..., tuple[State, Metrics]], init: Any = init
) -> Algorithm:
    """An actor-critic with GAE, from a step of (task, state, samples, key, progress)."""

    def update(
        task: Task[ActorCritic], state: State, batch: Batch, key: Array, progress: Array
    ) -> Any:
        critic, batch = task.critic.rescale(state.critic, batch)
        samples = task.critic.assess(task.actor, state, batch, progress)
        actor_key, critic_key = jax.random.split(key)
        state, actor_metrics = actor_step(task, state, samples.standardised(), actor_key, progress)
        critic, critic_metrics = task.critic.fit(task.actor, critic, samples, critic_key)
        return state._replace(critic=critic), actor_metrics | critic_metrics

    return Algorithm(settings, ValueCritic.of, init, update)
