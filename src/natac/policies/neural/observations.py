"""Observations as the rows that are kept, and as the numbers that networks take."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from gymnasium import spaces

from natac.errors import NatacError
from natac.policies.neural.pictures import WHITE, Picture
from natac.spaces import Leaf, leaves, unusable

MAX_FEATURES = 30_000


class Observations:
    """A Box or MultiBinary is flattened, and each Discrete entry becomes a one-hot block.

    A row is those numbers as float32. With pictures it is bytes: theirs, then the rest's.
    """

    def __init__(self, space: spaces.Space, pictures: Sequence[Picture] = ()) -> None:
        self.space, self.pictures = space, pictures
        apart = [picture.leaf.path for picture in pictures]
        self.leaves = [leaf for leaf in leaves(space, "observation") if leaf.path not in apart]
        self._widths = [x.choices()[0].sum() if is_one_hot(x) else x.size for x in self.leaves]
        others = int(sum(self._widths))
        if not self.leaves and not pictures:
            raise NatacError(
                f"The policy would see nothing, as natac can't use {', '.join(unusable(space))}: "
                "wrap the environment so that it observes numbers."
            )
        if not (others or pictures) or others > MAX_FEATURES:
            raise NatacError(
                f"An observation takes {others:,} numbers besides its pictures, and natac needs 1 "
                f"to {MAX_FEATURES:,}: split a large Discrete, or give a picture as uint8."
            )
        self.pixels = sum(picture.size for picture in pictures)
        self.numbers = self.pixels + others
        self.dtype: type = np.uint8 if pictures else np.float32
        self.size = sum(x.nbytes for x in pictures) + 4 * others if pictures else others
        """Of a row."""
        is_box = np.array([True, *(isinstance(x.space, spaces.Box) for x in self.leaves)])
        self.is_quantity = np.repeat(is_box, [self.pixels, *self._widths])
        self._is_plain_box = isinstance(space, spaces.Box) and not pictures
        self._first = int(space.start) if isinstance(space, spaces.Discrete) else None

    def as_observed(self) -> np.ndarray:
        """The numbers' places, in the order of the space and for a Box in its shape."""
        places, start = {}, 0
        for picture in self.pictures:
            places[picture.leaf.path] = start + picture.order.argsort()[: picture.leaf.size]
            start += picture.size
        for leaf, width in zip(self.leaves, self._widths, strict=True):
            places[leaf.path] = np.arange(start, start := start + width)
        order = np.concatenate([places[leaf.path] for leaf in leaves(self.space, "observation")])
        return order.reshape((self.space.shape or -1) if isinstance(self.space, spaces.Box) else -1)

    def write(self, row: np.ndarray, observation: Any) -> None:
        """Copy one observation into a row of zeros. This runs at every step, so it is quick."""
        if self._is_plain_box and getattr(observation, "shape", None) == row.shape:
            row[:] = observation
        elif self._first is not None and 0 <= observation - self._first < self.size:
            row[observation - self._first] = 1
        else:
            row[:] = self.encode(observation).reshape(self.size)

    def encode(self, observation: Any) -> np.ndarray:
        """One observation to (size,), or a batch, stacked leaf by leaf, to (batch, size)."""
        try:
            pictures = [shaped(picture.leaf, observation) for picture in self.pictures]
            others = [_encode(leaf, observation) for leaf in self.leaves]
            hidden_in_bytes = (x for x in pictures + others if pictures and x.dtype.kind == "f")
            if not all(np.isfinite(part).all() for part in hidden_in_bytes):
                raise ValueError("it holds NaN or infinity")
            return self.joined(pictures, others)
        except (KeyError, IndexError, TypeError, ValueError) as error:
            raise NatacError(
                f"The observation does not fit the space {self.space} ({error}): "
                "pass one as the environment returns it, or a batch of them."
            ) from error

    def joined(self, pictures: list[Any], others: list[Any]) -> Any:
        """Rows from their flattened parts, in NumPy or JAX."""
        if pictures:
            pictures = [x.as_bytes(y) for x, y in zip(self.pictures, pictures, strict=True)]
            others = pictures + [part.copy().view(np.uint8) for part in others]
        return others[0].__array_namespace__().concatenate(others, axis=-1)

    def as_numbers(self, rows: Any) -> Any:
        """Pixels from 0 to 1, then the other entries. In NumPy or JAX."""
        if not self.pictures:
            return rows
        parts, start = [], 0
        for picture in self.pictures:
            own = rows[:, start : (start := start + picture.nbytes)]
            own = own.copy().view(np.float32) if picture.is_exact else own
            parts.append(own * np.float32(1 / WHITE))
        if start < self.size:
            parts.append(rows[:, start:].copy().view(np.float32))
        return rows.__array_namespace__().concatenate(parts, axis=1) if parts[1:] else parts[0]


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
