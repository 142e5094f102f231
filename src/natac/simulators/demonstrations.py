"""What one policy does in a simulator, in the terms of another that will imitate it."""

from itertools import count
from typing import NamedTuple

import gymnasium as gym
import numpy as np

from natac import seeds
from natac.policies.contract import Policy
from natac.policies.neural.network import Inputs
from natac.policies.neural.policy import NeuralPolicy
from natac.seeds import Stream
from natac.simulators.batch import mapped
from natac.simulators.evaluation import Episode, step_cap

STRAY_FRACTION = 0.1
"""Of the steps are the untrained pupil's, so that it also sees how mistakes are mended."""


class Demonstrations(NamedTuple):
    """Steps in the order that they were taken."""

    inputs: Inputs
    next_memory: np.ndarray
    actions: np.ndarray


def demonstrate(
    env: gym.Env, teacher: Policy, pupil: NeuralPolicy, steps: int, seed: int
) -> Demonstrations:
    rng = seeds.generator(seed, Stream.IMITATION)
    rows: list[Demonstrations] = []
    resets = (seeds.integer(seed, Stream.IMITATION, number) for number in count())
    episode = None
    while len(rows) < steps:
        if not episode or episode.over:
            episode = Episode(env, next(resets), step_cap(env, None))
            pupils_memory = pupil.blank_memory(1)
        taught = episode.decide(teacher)
        action = teacher.decode(taught.sample(rng, teacher.is_greedy(None)), single=True)
        observed, mask, _ = pupil.read(episode.observation, episode.mask if pupil.masked else None)
        own, pupils_memory = pupil.forward(inputs := Inputs(observed, pupils_memory, mask))
        rows.append(Demonstrations(inputs, pupils_memory, pupil.actions.sample_of(action)[None]))
        strays = rng.random() < STRAY_FRACTION
        episode.step(pupil.decode(own.sample(rng), single=True) if strays else action)
    return mapped(lambda *parts: np.concatenate(parts), *rows)
