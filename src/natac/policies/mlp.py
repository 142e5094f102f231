"""Layers as functions of one flat weight vector, which is what a natural gradient acts on."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, Protocol

import numpy as np

from natac.policies.onnx_graph import Graph

Shapes = list[tuple[int, ...]]
Forward = Callable[[Any], Any]
"""From a batch of rows to another, in NumPy or JAX as its weights are. In NumPy a row's result
has the same bits whatever rows come with it."""


class Weighted(Protocol):
    @property
    def shapes(self) -> Shapes:
        """The arrays that its flat vector holds, in order."""

    def initial(self, rng: np.random.Generator) -> np.ndarray: ...


def weight_count(part: Weighted) -> int:
    return sum(int(np.prod(shape)) for shape in part.shapes)


def split(weights: Any, shapes: Shapes) -> list[Any]:
    """Weights past the last shape are left out."""
    ends = np.cumsum([int(np.prod(shape)) for shape in shapes], dtype=int).tolist()
    parts = weights.__array_namespace__().split(weights, ends)
    return [part.reshape(shape) for part, shape in zip(parts, shapes, strict=False)]


def by_part(weights: Any, *parts: Weighted) -> list[Any]:
    return split(weights, [(weight_count(part),) for part in parts])


def times(rows: Any, matrix: Any) -> Any:
    """In NumPy a stack of one-row products: one large product would round by the batch's size."""
    return (rows[:, None] @ matrix)[:, 0] if isinstance(matrix, np.ndarray) else rows @ matrix


def beside(first: Any, second: Any) -> Any:
    if not second.shape[-1]:
        return first
    return first.__array_namespace__().concatenate([first, second], axis=-1)


def layer_normalised(sums: Any) -> Any:
    centred = sums - sums.mean(-1, keepdims=True)
    return centred * (
        1 / sums.__array_namespace__().sqrt((centred**2).mean(-1, keepdims=True) + 1e-3)
    )


@dataclass(frozen=True)
class Mlp:
    """Dense layers with tanh between them. With a single width it has none, and changes nothing."""

    widths: tuple[int, ...]
    output_gain: float = 1.0
    orthogonal: bool = True
    biased: bool = True

    @property
    def shapes(self) -> Shapes:
        layers = ([(n, m), (m,)] if self.biased else [(n, m)] for n, m in pairwise(self.widths))
        return [shape for layer in layers for shape in layer]

    def layers(self, weights: Any) -> list[tuple[Any, Any]]:
        """Each layer's matrix and bias."""
        arrays = split(weights, self.shapes)
        if self.biased:
            return list(zip(arrays[::2], arrays[1::2], strict=True))
        return [(matrix, np.zeros(matrix.shape[1], np.float32)) for matrix in arrays]

    def initial(self, rng: np.random.Generator) -> np.ndarray:
        gains = [2**0.5] * (len(self.widths) - 2) + [self.output_gain]
        parts = [np.zeros(0)]
        for gain, shape in zip(gains, pairwise(self.widths), strict=False):
            matrix = rng.standard_normal(shape)
            if self.orthogonal:
                left, _, right = np.linalg.svd(matrix, full_matrices=False)
                matrix = gain * left @ right
            parts += [matrix.ravel(), np.zeros(shape[1] * self.biased)]
        return np.concatenate(parts, dtype=np.float32)

    def activation(self, xp: Any) -> Forward:
        return xp.tanh

    def forward(self, weights: Any) -> Forward:
        layers, activate = self.layers(weights), self.activation(weights.__array_namespace__())

        def forward(rows: Any) -> Any:
            for depth, (matrix, bias) in enumerate(layers):
                rows = times(activate(rows) if depth else rows, matrix) + bias
            return rows

        return forward

    def graph(self, graph: Graph, weights: np.ndarray, rows: str) -> str:
        for depth, (matrix, bias) in enumerate(self.layers(weights)):
            rows = graph.op("Gemm", graph.op("Tanh", rows) if depth else rows, matrix, bias)
        return rows
