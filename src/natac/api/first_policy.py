"""The policy that a run starts from: its kind and its network, by the spaces and the settings."""

from collections.abc import Callable
from typing import Any

import numpy as np
from gymnasium.spaces import Discrete

from natac import seeds
from natac.errors import NatacError
from natac.online.settings import ActorCritic, NacReplay, Online
from natac.policies.actions import Actions
from natac.policies.convolutional import Convolutional
from natac.policies.networks import Mlp, Network
from natac.policies.normaliser import Normaliser
from natac.policies.observations import Observations
from natac.policies.pictures import WithPictures, pictures_in
from natac.policies.recurrent import Recurrent
from natac.policies.remembering import RememberingPolicy, row_size
from natac.policies.seeing import SeeingPolicy
from natac.policies.trained import TrainedPolicy
from natac.runs.policy import own_network
from natac.simulators.simulator import Simulator

OUTPUT_GAIN = 0.01
"""So that the first policy does about the same everywhere."""


def sees_pictures(simulator: Simulator, settings: Online, own_networks: Any) -> bool:
    wanted = isinstance(settings, ActorCritic) and settings.pictures and not settings.memory
    can = not (simulator.is_compiled or own_networks)
    return wanted and can and bool(pictures_in(simulator.observation_space))


def first_policy(
    simulator: Simulator,
    settings: Online,
    own: Callable[..., Any] | None,
    own_critic: bool,
    seed: int,
    rounded: bool = False,
) -> TrainedPolicy:
    replays = isinstance(settings, NacReplay)
    remembers = isinstance(settings, ActorCritic) and settings.memory
    if remembers and (own or own_critic):
        raise NatacError("--memory has networks of its own: leave out network= and critic=.")
    space, sees = simulator.observation_space, sees_pictures(simulator, settings, own or own_critic)
    observations = WithPictures(space, rounded) if sees else Observations(space)
    actions = Actions(simulator.action_space, squash=replays)
    inputs = len(observations.is_quantity)
    inputs = row_size(inputs) if remembers else inputs
    widths = (inputs, *settings.hidden, actions.network_outputs)
    kind: type[TrainedPolicy] = TrainedPolicy
    network: Network
    if remembers:
        kind, network = RememberingPolicy, Recurrent(Mlp(widths, OUTPUT_GAIN))
    elif isinstance(observations, WithPictures):
        kind, network = SeeingPolicy, Convolutional.of(observations, Mlp(widths, OUTPUT_GAIN))
    elif own:
        network = own_network(own, observations.shape, actions.network_outputs)
    else:
        # One-hot states with no hidden layer make a table, whose rows a bias would tie together.
        biased = bool(settings.hidden) or not isinstance(observations.space, Discrete)
        network = Mlp(widths, OUTPUT_GAIN, biased=biased)
    weights = network.initial(seeds.generator(seed, seeds.Stream.WEIGHTS, 0))
    log_std = np.full(actions.continuous, np.log(settings.starting_std(actions.continuous)), "f")
    return kind(
        observations,
        actions,
        network,
        np.concatenate([weights, log_std]),
        Normaliser.neutral(inputs, counts_zeros=replays),
        settings.observation_clip,
        masked=simulator.has_mask and actions.logits > 0,
        observes_mask=simulator.observes_mask,
    )
