"""A picture as a row of bytes, patch by patch."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from gymnasium import spaces

from natac.policies.onnx_graph import Graph
from natac.spaces import Leaf, leaves

SHORTEST_SIDE, MOST_CHANNELS = 16, 16
"""A smaller board is learned sooner as plain numbers."""
MOST_PATCHES = 14
"""Along a side."""
WHITE = 255


@dataclass(frozen=True, eq=False)
class Picture:
    leaf: Leaf
    pixels: np.ndarray
    """(height, width, channel): each one's place in the flattened observation."""
    is_exact: bool
    """It is kept as float32, since floats may use a sliver of their bounds. Others are bytes."""

    @classmethod
    def of(cls, leaf: Leaf, rounded: bool) -> "Picture | None":
        """A Box of two long sides and maybe some channels, from 0 to 1 or in bytes."""
        space = leaf.space
        if not isinstance(space, spaces.Box) or len(space.shape) not in (2, 3):
            return None
        pixels = np.atleast_3d(np.arange(leaf.size).reshape(space.shape))
        pixels = np.moveaxis(pixels, 0, 2) if len(pixels) < pixels.shape[2] else pixels
        fits = min(pixels.shape[:2]) >= SHORTEST_SIDE and pixels.shape[2] <= MOST_CHANNELS
        is_bytes = space.dtype == np.uint8 or space.high.max() in (1, WHITE)
        is_exact = space.dtype.kind == "f" and not rounded
        return cls(leaf, pixels, is_exact) if fits and is_bytes and space.low.min() >= 0 else None

    @cached_property
    def side(self) -> int:
        """Of a patch."""
        return math.ceil(max(self.pixels.shape[:2]) / MOST_PATCHES)

    @cached_property
    def grid(self) -> tuple[int, int, int]:
        """Patches down and across, and pixels in each. Odd, for windows of 3 at every other."""
        down, across = (max(math.ceil(x / self.side) | 1, 3) for x in self.pixels.shape[:2])
        return down, across, self.side**2 * self.pixels.shape[2]

    @cached_property
    def order(self) -> np.ndarray:
        """The pixels' places, patch by patch. Padding is the place past the last."""
        (down, across, _), side, (height, width, _) = self.grid, self.side, self.pixels.shape
        padding = (0, down * side - height), (0, across * side - width), (0, 0)
        padded = np.pad(self.pixels, padding, constant_values=self.leaf.size)
        return padded.reshape(down, side, across, -1).swapaxes(1, 2).ravel()

    def shifted(self, down: int, across: int) -> np.ndarray:
        """For each of its numbers, the one that moves there. The edges are repeated."""
        rows, columns = (
            (np.arange(n) + x).clip(0, n - 1)
            for n, x in zip(self.pixels.shape, (down, across), strict=False)
        )
        places, moved = self.order.argsort(), np.arange(self.size)
        moved[places[self.pixels]] = places[self.pixels[rows][:, columns]]
        return moved

    @property
    def size(self) -> int:
        return len(self.order)

    @property
    def nbytes(self) -> int:
        return self.size * (np.float32().nbytes if self.is_exact else 1)

    @cached_property
    def brightening(self) -> np.float32:
        return np.float32(WHITE / max(float(self.leaf.space.high.max()), 1))

    def as_bytes(self, values: Any) -> Any:
        """From flattened pictures, in NumPy or JAX."""
        xp = values.__array_namespace__()
        if self.is_exact or values.dtype != np.uint8 or self.brightening != 1:
            values = values.astype(np.float32) * self.brightening
            values = values if self.is_exact else xp.rint(values).clip(0, WHITE).astype(np.uint8)
        padded = xp.concatenate([values, xp.zeros_like(values[..., :1])], axis=-1)
        return padded.take(self.order, axis=-1).view(np.uint8)

    def graph(self, graph: Graph) -> str:
        """An input for it, as patches of pixels from 0 to 1."""
        dtype = np.uint8 if self.leaf.space.dtype == np.uint8 else np.float32
        values = graph.input(self.leaf.name("observation"), dtype, self.leaf.space.shape)
        values = graph.op("Mul", graph.cast(values, np.float32), self.brightening)
        if not self.is_exact:
            values = graph.clip(graph.op("Round", values), np.float32(0), np.float32(WHITE))
        padded = graph.op("Pad", graph.reshape(values, self.leaf.size), [0, 0, 0, 1])
        return graph.op("Mul", graph.columns(padded, self.order), np.float32(1 / WHITE))


def pictures_in(space: spaces.Space, rounded: bool = False) -> list[Picture]:
    """`rounded` keeps floats as bytes too."""
    return [x for leaf in leaves(space, "observation") if (x := Picture.of(leaf, rounded))]
