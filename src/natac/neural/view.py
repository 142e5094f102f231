"""How networks see a batch's observations: looked up, normalised and encoded."""

from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from natac.policies.neural.encoders import Encoder
from natac.policies.neural.normaliser import Scaling
from natac.policies.neural.observations import Observations

SLICE_ROWS = 64
ROWS_HELD = 512
"""Up to this many pictures keep their activations for the way back. More compute them again."""


@dataclass(frozen=True)
class View:
    observations: Observations
    scalings: tuple[Scaling, Scaling]
    frames: Any = None
    """If given, observations are numbers of these, so that shuffling copies no picture."""

    def normalised(self, rows: Array) -> Array:
        if self.frames is not None:
            rows = self.frames.at[rows[:, 0]].get(mode="promise_in_bounds")
        return self.scalings[0].applied(self.observations.as_numbers(jnp.asarray(rows)))

    def features(self, encoder: Encoder, weights: Array, rows: Array) -> Array:
        """Pictures go a slice at a time, so that no large batch of them is ever floats."""
        if not self.observations.pictures or len(rows) <= ROWS_HELD:
            return encoder.forward(weights)(self.normalised(rows))

        @jax.checkpoint
        def one_slice(start: Array) -> Array:
            some = jax.lax.dynamic_slice_in_dim(rows, start, SLICE_ROWS)
            return encoder.forward(weights)(self.normalised(some))

        # A last slice that would overhang is moved back, so its first rows are repeats.
        outputs = jax.lax.map(one_slice, jnp.arange(0, len(rows), SLICE_ROWS))
        last = outputs[-1, -len(rows) % SLICE_ROWS :]
        return jnp.concatenate([outputs[:-1].reshape(-1, outputs.shape[2]), last])
