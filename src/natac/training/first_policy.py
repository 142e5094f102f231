"""The policy that a run starts from: its network, by the spaces and the settings."""

import numpy as np
from gymnasium.spaces import Discrete

from natac import seeds
from natac.errors import NatacError
from natac.online.settings import Online
from natac.policies.actions import Actions
from natac.policies.mlp import Mlp
from natac.policies.neural.encoders import Builder
from natac.policies.neural.network import Network
from natac.policies.neural.normaliser import Normaliser
from natac.policies.neural.observations import Observations
from natac.policies.neural.pictures import pictures_in
from natac.policies.neural.policy import NeuralPolicy
from natac.simulators.simulator import Simulator
from natac.spaces import describe

OUTPUT_GAIN = 0.01
"""So that the first policy does about the same everywhere."""


def observations_of(simulator: Simulator, settings: Online) -> Observations:
    space = simulator.observation_space
    return Observations(space, pictures_in(space) if settings.pictures else ())


def first_policy(
    simulator: Simulator, settings: Online, own: Builder | None, seed: int, has_bounds: bool = False
) -> NeuralPolicy:
    observations = observations_of(simulator, settings)
    actions = Actions(simulator.action_space, squash=settings.replays)
    # One-hot states with no hidden layer make a table, whose rows a bias would tie together.
    is_table = isinstance(observations.space, Discrete) and not (settings.hidden or settings.memory)
    head = Mlp((*settings.hidden, actions.network_outputs), OUTPUT_GAIN, biased=not is_table)
    network = Network.of(observations, head, own, settings.memory)
    weights = network.initial(seeds.generator(seed, seeds.Stream.WEIGHTS, 0))
    log_std = np.full(actions.continuous, np.log(settings.starting_std(actions.continuous)), "f")
    return NeuralPolicy(
        observations,
        actions,
        network,
        np.concatenate([weights, log_std]),
        Normaliser.neutral(observations.numbers + network.core.size, counts_zeros=settings.replays),
        settings.observation_clip,
        masked=simulator.has_mask and actions.logits > 0,
        observes_mask=simulator.observes_mask,
        # Bounds are kept by the policy that is priced: nac's samples, and replay's for choices.
        greedy_by_default=not has_bounds or (settings.replays and not actions.logits),
        has_own_network=bool(own),
        agents=simulator.agents,
    )


def check_can_go_on(policy: NeuralPolicy, simulator: Simulator) -> None:
    pairs = {
        "observation space": (
            describe(policy.observations.space),
            describe(simulator.observation_space),
        ),
        "action space": (describe(policy.actions.space), describe(simulator.action_space)),
        "action mask": (policy.masked, simulator.has_mask and policy.actions.logits > 0),
        "team": (policy.agents, simulator.agents),
        "source of masks": (policy.observes_mask, simulator.observes_mask),
    }
    for name, (ours, theirs) in pairs.items():
        if ours != theirs:
            raise NatacError(
                f"The run was trained with a different {name}: resume it with the same environment."
            )
