"""What the algorithms share."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np
from jax import Array

from natac.online.critic import Critic, CriticState, LayerNormalised, zeroed_adam
from natac.online.experience import Experience
from natac.online.settings import ActorCritic, Online
from natac.policies.convolutional import Convolutional
from natac.policies.distribution import Actor
from natac.policies.networks import Mlp, Network
from natac.policies.observations import Observations
from natac.policies.remembering import row_size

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


class Algorithm(NamedTuple):
    settings: type[Online]
    init: Callable[..., Any]
    """(task, weights, rng) to a state, whose `actor` is the policy's flat weights."""
    update: Callable[..., tuple[Any, Metrics]]
    """(task, state, batch, key, progress) to the next state. Progress runs from 0 to 1.
    An algorithm with a buffer gets that in place of the batch."""
    critic_first: bool = False
    """The policy's step waits for the fitted critic, so the two can't run side by side."""


class State(NamedTuple):
    actor: Any
    critic: CriticState
    optimiser: Any = None
    """The policy's, where it has one."""
    experience: Experience | None = None


def critic_of(task: Task[ActorCritic]) -> Critic:
    settings = task.settings
    inputs = row_size(task.observations.size) if settings.memory else task.observations.size
    widths = (inputs, *settings.critic_hidden, 1)
    kind = LayerNormalised if settings.critic_norm else Mlp
    # From a random output, the policy would follow the critic's noise until the first reward.
    output_gain = 0.0 if settings.critic_init == "zero" else 1.0
    default = kind(widths, output_gain, orthogonal=settings.critic_init != "normal")
    if isinstance(seeing := task.actor.network, Convolutional):
        head = Convolutional.of(seeing.observations, default).head
        return Critic(replace(seeing, head=head), settings)
    return Critic(task.critic_network or default, settings)


def init(task: Task[ActorCritic], weights: np.ndarray, rng: np.random.Generator) -> State:
    return State(weights, critic_of(task).init(rng))


def init_adam(task: Task[ActorCritic], weights: np.ndarray, rng: np.random.Generator) -> State:
    return init(task, weights, rng)._replace(optimiser=zeroed_adam(weights))
