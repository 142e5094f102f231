"""How long a simulator's step takes, for a run that ends on time."""

from time import perf_counter

import gymnasium as gym
import numpy as np

from natac.policies.controller import RandomPlay
from natac.simulators.evaluation import Episode, step_cap

TIMED_SECONDS = 0.2


def step_seconds(env: gym.Env) -> float:
    """Of random play, with its resets."""
    rng, steps, began = np.random.default_rng(0), 0, perf_counter()
    with RandomPlay().in_simulator(env) as player:
        while not steps or perf_counter() - began < TIMED_SECONDS:
            episode = Episode(env, steps, step_cap(env, None))
            while not episode.over and (not steps or perf_counter() - began < TIMED_SECONDS):
                episode.step(player.act(episode.observation, mask=episode.mask, rng=rng))
                steps += 1
    return (perf_counter() - began) / steps
