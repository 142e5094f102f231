"""The encoder for pictures: two convolutions for each, with any other numbers beside them.

The first has no overlap, so it is one product with the rows as they are kept, which a CPU is far
quicker at than a general convolution.
"""

from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np

from natac.policies.mlp import Forward, Mlp, Shapes, split
from natac.policies.neural.observations import Observations
from natac.policies.neural.pictures import Picture
from natac.policies.onnx_graph import Graph

FILTERS = (16, 32)
WINDOW, STRIDE = 3, 2
"""Of the second convolution, in patches."""


@dataclass(frozen=True)
class Convolutional:
    observations: Observations

    @property
    def size(self) -> int:
        maps = sum(len(_windows(x)) * FILTERS[1] for x in self.observations.pictures)
        return maps + self.observations.numbers - self.observations.pixels

    def _layers(self) -> list[Mlp]:
        second = Mlp((WINDOW**2 * FILTERS[0], FILTERS[1]), 2**0.5)
        firsts = (Mlp((x.grid[2], FILTERS[0]), 2**0.5) for x in self.observations.pictures)
        return [layer for first in firsts for layer in (first, second)]

    @property
    def shapes(self) -> Shapes:
        return [shape for layer in self._layers() for shape in layer.shapes]

    def initial(self, rng: np.random.Generator) -> np.ndarray:
        return np.concatenate([layer.initial(rng) for layer in self._layers()])

    def kernels(self, weights: Any) -> list[tuple[Picture, list[Any]]]:
        """For each picture, the first convolution's matrix and bias, then the second's."""
        arrays = split(weights, self.shapes)
        return [(x, arrays[4 * n : 4 * n + 4]) for n, x in enumerate(self.observations.pictures)]

    def forward(self, weights: Any) -> Forward:
        xp, parts = weights.__array_namespace__(), self.kernels(weights)

        def forward(rest: Any) -> Any:
            features = []
            for picture, kernels in parts:
                patches, rest = rest[:, : picture.size], rest[:, picture.size :]
                features.append(_convolved(picture, patches, *kernels))
            return xp.concatenate([*features, rest], axis=1)

        return forward

    def graph(self, graph: Graph, weights: np.ndarray, rows: str) -> str:
        def layer(values: str, matrix: np.ndarray, bias: np.ndarray) -> str:
            sums = graph.op("MatMul", graph.reshape(values, -1, len(matrix)), matrix)
            return graph.op("Relu", graph.op("Add", sums, bias))

        features, start = [], 0
        for picture, kernels in self.kernels(weights):
            maps = layer(
                graph.columns(rows, slice(start, start := start + picture.size)), *kernels[:2]
            )
            maps = layer(graph.columns(maps, _windows(picture)), *kernels[2:])
            features.append(graph.reshape(maps, -1))
        if start < self.observations.numbers:
            features.append(graph.columns(rows, slice(start, self.observations.numbers)))
        return graph.join(features)


def _convolved(picture: Picture, patches: Any, *kernels: Any) -> Any:
    xp, (first, first_bias, second, second_bias) = patches.__array_namespace__(), kernels
    # NumPy gets a product for each row, as in `times`.
    (down, across, depth), stack = picture.grid, (len(patches), -1) if xp is np else (-1,)
    maps = xp.maximum(patches.reshape(*stack, depth) @ first + first_bias, 0)
    stacked = xp.concatenate(_shifted(maps.reshape(len(patches), down, across, -1)), axis=-1)
    maps = xp.maximum(stacked.reshape(*stack, len(second)) @ second + second_bias, 0)
    return maps.reshape(len(patches), -1)


def _shifted(maps: Any) -> list[Any]:
    """What each place in a window sees, as the window moves over (row, down, across, …)."""
    down, across = (size - WINDOW + 1 for size in maps.shape[1:3])
    corners = product(range(WINDOW), repeat=2)
    return [maps[:, y : y + down : STRIDE, x : x + across : STRIDE] for y, x in corners]


def _windows(picture: Picture) -> np.ndarray:
    """(window, place): the numbers of the patches in each."""
    down, across, _ = picture.grid
    numbers = np.arange(down * across).reshape(1, down, across)
    return np.stack(_shifted(numbers), axis=-1).reshape(-1, WINDOW**2)
