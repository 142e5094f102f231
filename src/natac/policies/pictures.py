"""Observations with pictures, as rows of bytes: each picture patch by patch, then the rest."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from gymnasium import spaces

from natac.policies.observations import Observations, shaped
from natac.spaces import Leaf, leaves

SHORTEST_SIDE, MOST_CHANNELS = 16, 16
"""A smaller board is learned sooner as plain numbers."""
MOST_PATCHES = 14
"""Along a side."""
WHITE = 255


@dataclass(frozen=True)
class Picture:
    leaf: Leaf
    axes: tuple[int, int, int]
    """Where a batch of them has its height, width and channels."""
    is_exact: bool = False
    """It is kept as float32, since floats may use a sliver of their bounds. Others are bytes."""

    @classmethod
    def of(cls, leaf: Leaf, rounded: bool = False) -> "Picture | None":
        """A Box of two long sides and maybe some channels, from 0 to 1 or in bytes."""
        space, shape = leaf.space, (*leaf.space.shape, 1)[:3]
        if not isinstance(space, spaces.Box) or len(space.shape) not in (2, 3):
            return None
        is_bytes = space.dtype == np.uint8 or space.high.max() in (1, WHITE)
        axes = (2, 3, 1) if shape[0] < shape[2] else (1, 2, 3)
        *sides, channels = (shape[axis - 1] for axis in axes)
        fits = min(sides) >= SHORTEST_SIDE and channels <= MOST_CHANNELS
        is_exact = space.dtype.kind == "f" and not rounded
        return cls(leaf, axes, is_exact) if fits and is_bytes and space.low.min() >= 0 else None

    @property
    def shape(self) -> tuple[int, ...]:
        """As it is observed, with an axis for channels."""
        return (*self.leaf.space.shape, 1)[:3]

    @cached_property
    def side(self) -> int:
        """Of a patch."""
        return math.ceil(max(self._upright[:2]) / MOST_PATCHES)

    @cached_property
    def grid(self) -> tuple[int, int, int]:
        """Patches down, patches across, and bytes in each. Odd, for windows of 3 at every other."""
        down, across = (max(math.ceil(x / self.side) | 1, 3) for x in self._upright[:2])
        return down, across, self.side**2 * self._upright[2]

    @cached_property
    def size(self) -> int:
        return math.prod(self.grid)

    @property
    def nbytes(self) -> int:
        return self.size * (np.float32().nbytes if self.is_exact else 1)

    @property
    def padding(self) -> list[int]:
        """Pixels added below, and to the right."""
        return [self.grid[axis] * self.side - self._upright[axis] for axis in range(2)]

    @property
    def _upright(self) -> list[int]:
        return [self.shape[axis - 1] for axis in self.axes]

    @cached_property
    def brightening(self) -> float:
        return WHITE / max(float(self.leaf.space.high.max()), 1)

    def encode(self, observation: Any) -> np.ndarray:
        values = shaped(self.leaf, observation)
        if self.is_exact or values.dtype != np.uint8 or self.brightening != 1:
            if not np.isfinite(values).all():
                raise ValueError(f"{self.leaf.name('observation')} holds NaN or infinity")
            values = values.astype(np.float32) * np.float32(self.brightening)
            values = values if self.is_exact else np.rint(values).clip(0, WHITE).astype(np.uint8)
        frames = values.reshape(-1, *self.shape).transpose(0, *self.axes)
        (down, across, _), side = self.grid, self.side
        padded = np.zeros((len(frames), down * side, across * side, frames.shape[3]), values.dtype)
        padded[:, : frames.shape[1], : frames.shape[2]] = frames
        patches = padded.reshape(len(frames), down, side, across, -1).swapaxes(2, 3)
        return patches.reshape(*values.shape[:-1], self.size).view(np.uint8)


def pictures_in(space: spaces.Space, rounded: bool = False) -> list[Picture]:
    return [x for leaf in leaves(space, "observation") if (x := Picture.of(leaf, rounded))]


class WithPictures(Observations):
    dtype = np.uint8

    def __init__(self, space: spaces.Space, rounded: bool = False) -> None:
        """`rounded` keeps floats as bytes too, as the policies of format 2 learned to see them."""
        self.pictures, self.rounded = pictures_in(space, rounded), rounded
        super().__init__(space, apart=[picture.leaf for picture in self.pictures])
        self.pixels = sum(picture.size for picture in self.pictures)
        self.is_quantity = np.concatenate([np.ones(self.pixels, bool), self.is_quantity])
        self.size = sum(x.nbytes for x in self.pictures) + self.size * np.float32().nbytes

    def write(self, row: np.ndarray, observation: Any) -> None:
        row[:] = self.encode(observation).reshape(self.size)

    def _parts(self, observation: Any) -> list[np.ndarray]:
        rest = super()._parts(observation)
        if not all(np.isfinite(part).all() for part in rest):
            raise ValueError("it holds NaN or infinity")
        rest = [np.ascontiguousarray(part).view(np.uint8) for part in rest]
        return [picture.encode(observation) for picture in self.pictures] + rest

    def as_numbers(self, rows: Any) -> Any:
        """Pixels from 0 to 1, then the other entries. In NumPy or JAX."""
        parts, start = [], 0
        for picture in self.pictures:
            own = rows[:, start : (start := start + picture.nbytes)]
            parts.append(
                (own.copy().view(np.float32) if picture.is_exact else own) * np.float32(1 / WHITE)
            )
        if start < self.size:
            parts.append(rows[:, start:].copy().view(np.float32))
        return rows.__array_namespace__().concatenate(parts, axis=1) if parts[1:] else parts[0]
