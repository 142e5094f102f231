"""Observations as the float32 vectors that networks take."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from gymnasium import spaces

from natac.errors import NatacError
from natac.spaces import Leaf, leaves, unusable

MAX_FEATURES = 30_000


class Observations:
    """A Box or MultiBinary is flattened; each Discrete entry becomes a one-hot block."""

    dtype: type = np.float32

    def __init__(self, space: spaces.Space, apart: Sequence[Leaf] = ()) -> None:
        """The leaves `apart` are a subclass's to encode."""
        self.space = space
        self.leaves = [leaf for leaf in leaves(space, "observation") if leaf not in apart]
        widths = [
            leaf.choices()[0].sum() if is_one_hot(leaf) else leaf.size for leaf in self.leaves
        ]
        self.size = int(sum(widths))
        if not self.leaves and not apart:
            raise NatacError(
                f"The policy would see nothing, as natac can't use {', '.join(unusable(space))}: "
                "wrap the environment so that it observes numbers."
            )
        if not self.size + len(apart) > 0 or self.size > MAX_FEATURES:
            raise NatacError(
                f"An observation takes {self.size:,} numbers, and natac needs 1 to "
                f"{MAX_FEATURES:,}: split a large Discrete, or shrink a picture. One in uint8 has "
                "no such limit, except with --memory, nac-replay, JAX or your own networks."
            )
        self.is_box = isinstance(space, spaces.Box)
        is_box = np.array([isinstance(leaf.space, spaces.Box) for leaf in self.leaves], bool)
        self.is_quantity = np.repeat(is_box, np.array(widths, int))
        self.shape: tuple[int, ...] = (space.shape if self.is_box else None) or (self.size,)
        self._first = int(space.start) if isinstance(space, spaces.Discrete) else None

    def write(self, row: np.ndarray, observation: Any) -> None:
        """Copy one observation into a row of zeros. This runs at every step, so it is quick."""
        if self.is_box and getattr(observation, "shape", None) == row.shape:
            row[:] = observation
        elif self._first is not None and 0 <= observation - self._first < self.size:
            row[observation - self._first] = 1
        else:
            row[:] = self.encode(observation).reshape(self.size)

    def encode(self, observation: Any) -> np.ndarray:
        """One observation to (size,), or a batch, stacked leaf by leaf, to (batch, size)."""
        try:
            return np.concatenate(self._parts(observation), axis=-1)
        except (KeyError, IndexError, TypeError, ValueError) as error:
            raise NatacError(
                f"The observation does not fit the space {self.space} ({error}): "
                "pass one as the environment returns it, or a batch of them."
            ) from error

    def _parts(self, observation: Any) -> list[np.ndarray]:
        return [_encode(leaf, observation) for leaf in self.leaves]


def is_one_hot(leaf: Leaf) -> bool:
    return isinstance(leaf.space, spaces.Discrete | spaces.MultiDiscrete)


def shaped(leaf: Leaf, observation: Any) -> np.ndarray:
    """The leaf's values, as (size,) or (batch, size)."""
    values = np.asarray(leaf.pick(observation))
    batch = values.shape[: values.ndim - len(leaf.space.shape)]
    if len(batch) > 1 or values.shape != batch + leaf.space.shape:
        raise ValueError(f"{leaf.name('observation')} has shape {values.shape}")
    return values.reshape(*batch, leaf.size)


def _encode(leaf: Leaf, observation: Any) -> np.ndarray:
    values = shaped(leaf, observation)
    if not is_one_hot(leaf):
        return values.astype(np.float32)
    counts, first = leaf.choices()
    index = values.astype(int) - first
    if ((index < 0) | (index >= counts) | (index + first != values)).any():
        raise ValueError(f"{leaf.name('observation')} is out of range")
    encoded = np.zeros((*values.shape[:-1], counts.sum()), np.float32)
    np.put_along_axis(encoded, index + counts.cumsum() - counts, 1, axis=-1)
    return encoded
