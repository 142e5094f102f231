"""The default network for pictures: two convolutions for each, then plain layers.

The first has no overlap, so it is one product with the rows as they are kept, which a CPU is far
quicker at than a general convolution.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import product
from typing import Any

import numpy as np

from natac.policies.networks import Mlp, split, through, weight_count
from natac.policies.normaliser import Scaling
from natac.policies.pictures import Picture, WithPictures

FILTERS = (16, 32)
WINDOW, STRIDE = 3, 2
"""Of the second convolution, in patches."""


@dataclass(frozen=True)
class Convolutional:
    """It takes rows of bytes, and normalises them itself, so that no whole batch is ever floats."""

    observations: WithPictures
    head: Mlp
    scaling: Scaling | None = None

    @classmethod
    def of(cls, observations: WithPictures, head: Mlp) -> "Convolutional":
        """`head` gets the inputs that it needs in place of its own."""
        features = sum(windows(x).shape[0] * FILTERS[1] for x in observations.pictures)
        others = len(observations.is_quantity) - observations.pixels
        return cls(observations, replace(head, widths=(features + others, *head.widths[1:])))

    def _layers(self) -> list[Mlp]:
        second = Mlp((WINDOW**2 * FILTERS[0], FILTERS[1]), 2**0.5)
        firsts = (Mlp((x.grid[2], FILTERS[0]), 2**0.5) for x in self.observations.pictures)
        return [layer for first in firsts for layer in (first, second)]

    @property
    def shapes(self) -> list[tuple[int, ...]]:
        return [shape for part in (self.head, *self._layers()) for shape in part.shapes]

    def initial(self, rng: np.random.Generator) -> np.ndarray:
        return np.concatenate([part.initial(rng) for part in (self.head, *self._layers())])

    def kernels(self, weights: Any) -> list[tuple[Any, ...]]:
        """For each picture, the first convolution's matrix and bias, then the second's."""
        arrays = split(weights, self.shapes)[len(self.head.shapes) :]
        return [tuple(arrays[start : start + 4]) for start in range(0, len(arrays), 4)]

    def apply(self, weights: Any, inputs: Any) -> Any:
        return self._with(weights)(inputs)

    def row_by_row(self, weights: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
        forward = self._with(weights)
        return lambda rows: np.concatenate([forward(row[None]) for row in rows])

    def _with(self, weights: Any) -> Callable[[Any], Any]:
        assert self.scaling
        xp, scaling = weights.__array_namespace__(), self.scaling
        parts = list(zip(self.observations.pictures, self.kernels(weights), strict=True))
        layers = self.head.layers(weights[: weight_count(self.head)])

        def forward(rows: Any) -> Any:
            rest = scaling.applied(self.observations.as_numbers(rows))
            features = []
            for picture, kernels in parts:
                patches, rest = rest[:, : picture.size], rest[:, picture.size :]
                features.append(_convolved(picture, patches, *kernels))
            return through(layers, xp.concatenate([*features, rest], axis=1), xp.tanh)

        return forward


def _convolved(picture: Picture, patches: Any, *kernels: Any) -> Any:
    xp, (first, first_bias, second, second_bias) = patches.__array_namespace__(), kernels
    down, across, depth = picture.grid
    maps = xp.maximum(patches.reshape(-1, depth) @ first + first_bias, 0)
    stacked = xp.concatenate(_shifted(maps.reshape(len(patches), down, across, -1)), axis=-1)
    maps = xp.maximum(stacked.reshape(-1, len(second)) @ second + second_bias, 0)
    return maps.reshape(len(patches), -1)


def _shifted(maps: Any) -> list[Any]:
    """What each place in a window sees, as the window moves over (row, down, across, …)."""
    down, across = (size - WINDOW + 1 for size in maps.shape[1:3])
    corners = product(range(WINDOW), repeat=2)
    return [maps[:, y : y + down : STRIDE, x : x + across : STRIDE] for y, x in corners]


def windows(picture: Picture) -> np.ndarray:
    """(window, place): the numbers of the patches in each."""
    down, across, _ = picture.grid
    numbers = np.arange(down * across).reshape(1, down, across)
    return np.stack(_shifted(numbers), axis=-1).reshape(-1, WINDOW**2)
