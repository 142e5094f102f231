"""A picture network applied to a large batch a slice at a time, so that memory stays flat."""

from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from natac.policies.convolutional import Convolutional

SLICE_ROWS = 64
ROWS_HELD = 512
"""Up to this many keep their activations for the way back. More compute them again."""


@dataclass(frozen=True)
class Sliced(Convolutional):
    """Its inputs are numbers of frames, so that shuffling and thinning copy no picture."""

    frames: Any = None

    def apply(self, weights: Array, inputs: Array) -> Array:
        on_frames = super().apply

        def whole(weights: Array, numbers: Array) -> Array:
            return on_frames(weights, self.frames.at[numbers[:, 0]].get(mode="promise_in_bounds"))

        if len(inputs) <= ROWS_HELD:
            return whole(weights, inputs)

        @jax.checkpoint
        def one_slice(start: Array) -> Array:
            return whole(weights, jax.lax.dynamic_slice_in_dim(inputs, start, SLICE_ROWS))

        # A last slice that would overhang is moved back, so its first rows are repeats.
        outputs = jax.lax.map(one_slice, jnp.arange(0, len(inputs), SLICE_ROWS))
        last = outputs[-1, -len(inputs) % SLICE_ROWS :]
        return jnp.concatenate([outputs[:-1].reshape(-1, outputs.shape[2]), last])
