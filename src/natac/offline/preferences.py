"""How much a fitted policy wants each action, which limits and trees both go by."""

from typing import Any

import numpy as np

from natac.policies.sampling import softmax
from natac.policies.tables.features.base import Heads, Linear

SHARPNESS = 10.0
"""On the tuning tasks of benchmarks/fit/decisions.py, 1 to 100 did alike, as the boosted learner's
policies are sharp already. It is for the softer ones that counts give."""


def preferences(heads: Heads) -> Linear:
    """The policy's logits, with the learner's move made several times longer. So rows are ranked
    by its pessimistic Q, and the behaviour policy's habits do little more than break ties."""
    return heads.learned.times(SHARPNESS).plus(heads.origin.times(1 - SHARPNESS))


def open_actions(heads: Heads, encoded: Any, allowed: np.ndarray) -> np.ndarray:
    """(rows, actions): those that the log allows, less those that the policy keeps out of."""
    level = np.zeros((len(allowed), len(heads.learned.bias)))
    return softmax(heads.within_the_log(level, encoded, allowed), allowed) > 0
