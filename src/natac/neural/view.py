"""How networks see a batch's observations: looked up, normalised and encoded."""

from dataclasses import dataclass
from itertools import product
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from natac.policies.neural.encoders import Encoder
from natac.policies.neural.normaliser import Scaling
from natac.policies.neural.observations import Observations

SHIFTS = 5
"""Along each side."""
SLICE_ROWS = 64
ROWS_HELD = 512
"""Up to this many pictures keep their activations for the way back. More compute them again."""


@dataclass(frozen=True)
class View:
    observations: Observations
    scalings: tuple[Scaling, Scaling]
    frames: Any = None
    """If given, observations are numbers of these, so that shuffling copies no picture."""
    key: Any = None
    """If given, each picture is shifted at random, as in Kostrikov et al., *Image Augmentation Is
    All You Need*. A critic that sees it many times would otherwise learn its noise by heart."""
    is_normalised: bool = False
    """The rows are already."""

    def normalised(self, rows: Array) -> Array:
        if self.is_normalised:
            return rows
        if self.frames is not None:
            rows = self.frames.at[rows[:, 0]].get(mode="promise_in_bounds")
        numbers = self.scalings[0].applied(self.observations.as_numbers(jnp.asarray(rows)))
        if self.key is None or not self.observations.pictures:
            return numbers
        shifts = jnp.asarray(_shifts(self.observations))
        places = jax.random.choice(self.key, shifts, (len(rows),))
        return jnp.take_along_axis(numbers, places, axis=1, mode="promise_in_bounds")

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


def _shifts(observations: Observations) -> np.ndarray:
    """(shift, number). None is over half a patch, so on a small board none is made."""
    steps = np.linspace(-1, 1, SHIFTS)
    table, start = np.tile(np.arange(observations.numbers, dtype=np.int32), (SHIFTS**2, 1)), 0
    for picture in observations.pictures:
        pixels = np.rint(steps * ((picture.side - 1) // 2)).astype(int)
        moved = [picture.shifted(*shift) for shift in product(pixels, repeat=2)]
        table[:, start : start + picture.size] = start + np.array(moved)
        start += picture.size
    return table
