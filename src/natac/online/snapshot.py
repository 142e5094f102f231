"""A run between two updates. Kept apart from the loop, so that storing one needs no JAX."""

from typing import NamedTuple

import numpy as np

from natac.online.policy import Policy
from natac.online.rollout import Bookmark


class Snapshot(NamedTuple):
    """All that a run needs to go on exactly as if it had never stopped."""

    iteration: int
    steps: int
    drop: int
    policy: Policy
    learner: dict[str, np.ndarray]
    bookmarks: list[Bookmark]
