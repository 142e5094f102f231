"""A discount that suits the time limit, from how often episodes have been truncated."""

from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from natac.online.settings import Nac, NacReplay
from natac.simulators.batch import Batch

SHORTEST_HORIZON = 20


class Truncations(NamedTuple):
    batches: Any = np.float32(0)
    rate: Any = np.float32(0)
    """For each step."""

    def updated(self, batch: Batch) -> "Truncations":
        batches = self.batches + 1
        return Truncations(batches, self.rate + (batch.truncated.mean() - self.rate) / batches)

    def highest_gamma(self, settings: Nac | NacReplay) -> Array | float:
        """Far past the time limit, a value is the critic's guess at its own guess."""
        return 1 - jnp.minimum(self.rate, 1 / SHORTEST_HORIZON) if settings.limit_horizon else 1.0
