"""The policy that a run starts from: its kind and its network, by the spaces and the settings."""

from collections.abc import Callable
from typing import Any

import numpy as np
from gymnasium.spaces import Discrete

from natac import seeds
from natac.online.settings import ActorCritic, NacReplay, Online
from natac.policies.actions import Actions
from natac.policies.networks import Mlp, Network
from natac.policies.normaliser import Normaliser
from natac.policies.observations import Observations
from natac.policies.recurrent import Recurrent
from natac.policies.remembering import RememberingPolicy, row_size
from natac.policies.trained import TrainedPolicy
from natac.runs.policy import own_network
from natac.simulators.simulator import Simulator

OUTPUT_GAIN = 0.01
"""So that the first policy does about the same everywhere."""


def first_policy(
    simulator: Simulator, settings: Online, own: Callable[..., Any] | None, seed: int
) -> TrainedPolicy:
    replays = isinstance(settings, NacReplay)
    remembers = isinstance(settings, ActorCritic) and settings.memory
    observations = Observations(simulator.observation_space)
    actions = Actions(simulator.action_space, squash=replays)
    inputs = row_size(observations.size) if remembers else observations.size
    widths = (inputs, *settings.hidden, actions.network_outputs)
    network: Network
    if remembers:
        network = Recurrent(Mlp(widths, OUTPUT_GAIN))
    elif own:
        network = own_network(own, observations.shape, actions.network_outputs)
    else:
        # One-hot states with no hidden layer make a table, whose rows a bias would tie together.
        biased = bool(settings.hidden) or not isinstance(observations.space, Discrete)
        network = Mlp(widths, OUTPUT_GAIN, biased=biased)
    weights = network.initial(seeds.generator(seed, seeds.Stream.WEIGHTS, 0))
    log_std = np.full(actions.continuous, np.log(settings.starting_std(actions.continuous)), "f")
    return (RememberingPolicy if remembers else TrainedPolicy)(
        observations,
        actions,
        network,
        np.concatenate([weights, log_std]),
        Normaliser.neutral(inputs, counts_zeros=replays),
        settings.observation_clip,
        masked=simulator.has_mask and actions.logits > 0,
        observes_mask=simulator.observes_mask,
    )
