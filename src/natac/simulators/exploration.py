"""What is drawn ahead of a batch, for any kind of simulator: the noise, and the restarts."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from natac.policies.actions import Actions
from natac.policies.sampling import noise
from natac.simulators.sampling import Sampling

PERSISTENCE = 0.9
"""The correlation of slow noise from one step to the next."""
STAGGERED_BATCHES = 16


class Draws(NamedTuple):
    """Arrays start with (time, environment)."""

    noise: np.ndarray
    restarts: np.ndarray


def draws(
    actions: Actions,
    rngs: Sequence[Generator],
    indices: Sequence[int],
    sampling: Sampling,
    number: int,
) -> Draws:
    """For the environments with these `indices`: a generator for each, or one for all."""
    shape = sampling.length, len(indices) // len(rngs)

    def white() -> np.ndarray:
        each = (noise(x, actions.continuous, shape[0] * shape[1], actions.outputs) for x in rngs)
        return np.concatenate([x.reshape(*shape, -1) for x in each], axis=1)

    own, boxes = white(), actions.continuous
    if fraction := sampling.slow_fraction:
        # Independent steps cancel out in anything with inertia, so slow noise goes further
        # (Eberhard et al., Pink Noise Is All You Need).
        slow = white()[..., :boxes]
        for time in range(1, len(slow)):
            slow[time] = PERSISTENCE * slow[time - 1] + (1 - PERSISTENCE**2) ** 0.5 * slow[time]
        own[..., :boxes] = fraction**0.5 * slow + (1 - fraction) ** 0.5 * own[..., :boxes]

    restarts = np.hstack([rng.random(shape) for rng in rngs]) < sampling.restart_probability
    restarts[: sampling.length // 2] = False
    if sampling.staggered:
        # Episodes of one length that start together stay together. A batch would then show one
        # part of an episode, and the networks forget the rest.
        restarts[-1] |= np.asarray(indices) % STAGGERED_BATCHES == number
    return Draws(own, restarts)
