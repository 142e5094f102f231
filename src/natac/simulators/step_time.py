"""How long a simulator's step takes, for a run that ends on time."""

from itertools import count
from time import perf_counter

import gymnasium as gym
import numpy as np

from natac.policies.actions import Actions
from natac.simulators.evaluation import Episode, step_cap

TIMED_SECONDS = 0.2


def step_seconds(env: gym.Env) -> float:
    """Of random play, with its resets."""
    actions, rng = Actions(env.action_space), np.random.default_rng(0)
    episode, began = Episode(env, 0, step_cap(env, None)), perf_counter()
    for steps in count(1):
        mask = actions.read_given_mask(episode.mask if actions.logits else None, 1)
        episode.step(actions.each(actions.plain(mask).sample(rng))[0])
        if (seconds := perf_counter() - began) >= TIMED_SECONDS:
            break
        if episode.over:
            episode = Episode(env, steps, episode.cap)
    return seconds / steps
