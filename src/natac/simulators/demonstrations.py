"""What one policy does in a simulator, in the terms of another that will imitate it."""

from itertools import count
from typing import NamedTuple

import gymnasium as gym
import numpy as np

from natac import seeds
from natac.policies.contract import Policy
from natac.policies.trained import TrainedPolicy
from natac.seeds import Stream
from natac.simulators.evaluation import Episode, step_cap

STRAY_SHARE = 0.1
"""Of the steps are the untrained pupil's, so that it also sees how mistakes are mended."""


class Demonstrations(NamedTuple):
    observations: np.ndarray
    masks: np.ndarray
    actions: np.ndarray


def demonstrate(
    env: gym.Env, teacher: Policy, pupil: TrainedPolicy, steps: int, seed: int
) -> Demonstrations:
    rng = seeds.generator(seed, Stream.IMITATION)
    rows: list[tuple[np.ndarray, ...]] = []
    resets = (seeds.integer(seed, Stream.IMITATION, number) for number in count())
    episode, memory = None, None
    while len(rows) < steps:
        if not episode or episode.over:
            episode, memory = Episode(env, next(resets), step_cap(env, None)), None
        taught, memory, _ = teacher.decide(episode.observation, episode.mask, memory)
        action = teacher.decode(taught.sample(rng, teacher.is_greedy(None)), single=True)
        observed, mask, _ = pupil.read(episode.observation, episode.mask if pupil.masked else None)
        rows.append((observed[0], mask[0], pupil.actions.sample_of(action)))
        if rng.random() < STRAY_SHARE:
            action = pupil.decode(pupil.step(None, observed, mask)[0].sample(rng), single=True)
        episode.step(action)
    return Demonstrations(*map(np.array, zip(*rows, strict=True)))
