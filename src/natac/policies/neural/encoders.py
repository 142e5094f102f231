"""Encoders: from normalised observations to the features that a core or a head reads."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from natac.policies.mlp import Forward, Mlp, Shapes, Weighted, by_part, layer_normalised
from natac.policies.neural.convolutional import Convolutional
from natac.policies.neural.observations import Observations
from natac.policies.onnx_graph import Graph

BOTTLENECK = 64
Builder = Callable[[tuple[int, ...], int, Any], Any]
"""The user's own: from (shape, outputs, key) to an Equinox module for one observation."""


class Encoder(Weighted, Protocol):
    @property
    def size(self) -> int:
        """How many features it gives."""

    def forward(self, weights: Any) -> Forward: ...

    def graph(self, graph: Graph, weights: np.ndarray, rows: str) -> str: ...


@dataclass(frozen=True)
class Flat(Mlp):
    """The observation's own numbers."""

    @property
    def size(self) -> int:
        return self.widths[0]


@dataclass(frozen=True)
class Bottleneck:
    """A few features of a steady size, by a dense layer, layer normalisation and tanh. It is the
    trunk of Yarats et al., *Mastering Visual Continuous Control*."""

    inner: Encoder
    size: int = BOTTLENECK

    @property
    def layer(self) -> Mlp:
        return Mlp((self.inner.size, self.size))

    @property
    def shapes(self) -> Shapes:
        return self.layer.shapes + self.inner.shapes

    def initial(self, rng: np.random.Generator) -> np.ndarray:
        return np.concatenate([self.layer.initial(rng), self.inner.initial(rng)])

    def forward(self, weights: Any) -> Forward:
        own, theirs = by_part(weights, self.layer, self.inner)
        layer, inner = self.layer.forward(own), self.inner.forward(theirs)
        return lambda rows: weights.__array_namespace__().tanh(layer_normalised(layer(inner(rows))))

    def graph(self, graph: Graph, weights: np.ndarray, rows: str) -> str:
        own, theirs = by_part(weights, self.layer, self.inner)
        sums = self.layer.graph(graph, own, self.inner.graph(graph, theirs, rows))
        gains = np.ones(self.size, np.float32)
        return graph.op("Tanh", graph.op("LayerNormalization", sums, gains, epsilon=1e-3))


def encoder_for(observations: Observations, own: Builder | None, narrow: bool) -> Encoder:
    """With `narrow`, or the user's module, learned features go through a bottleneck."""
    if own:
        return Bottleneck(users_encoder(own, observations, BOTTLENECK))
    if not observations.pictures:
        return Flat((observations.numbers,))
    return Bottleneck(Convolutional(observations)) if narrow else Convolutional(observations)


def users_encoder(own: Builder, observations: Observations, size: int) -> Encoder:
    from natac.policies.neural.user_network import UserNetwork  # It loads JAX.

    return UserNetwork(own, observations, size)
