"""Every random stream, derived from the run's seed and a position.

In training no generator outlives a batch, so none is checkpointed or moved between workers.
None is `default_rng(seed)` itself, whose draws may be the very ones that made a simulated log.
"""

from enum import IntEnum

import numpy as np


class Stream(IntEnum):
    WEIGHTS = 0
    UPDATE = 1
    ACTIONS = 2
    RESET = 3
    EVALUATION_RESET = 4
    EVALUATION_ACTIONS = 5
    LOG_RESET = 6
    LOG_ACTIONS = 7
    FOLDS = 8
    FIT = 9
    ACT = 10
    JUDGE = 11
    IMITATION = 12


def generator(seed: int, stream: Stream, *position: int) -> np.random.Generator:
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=(stream, *position)))


def integer(seed: int, stream: Stream, *position: int) -> int:
    """A Python integer, since Gymnasium refuses NumPy's as seeds."""
    return int(np.random.SeedSequence(seed, spawn_key=(stream, *position)).generate_state(1)[0])
