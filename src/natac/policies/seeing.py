"""The policy that `train` makes where an observation holds a picture."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from gymnasium import spaces

from natac.policies import onnx_spaces
from natac.policies.convolutional import Convolutional, windows
from natac.policies.networks import Mlp, weight_count
from natac.policies.normaliser import Normaliser, Scaling
from natac.policies.observations import Observations
from natac.policies.onnx_graph import Graph
from natac.policies.pictures import WHITE, Picture, WithPictures
from natac.policies.sampling import Factored
from natac.policies.trained import TrainedPolicy

ROWS_FOR_MOMENTS = 200
FAINTEST = 1e-4
"""The variance of a picture that hardly changes is taken as this: of the square of white, or for
floats of that of their brightest pixel."""


@dataclass(frozen=True, eq=False, repr=False)
class SeeingPolicy(TrainedPolicy):
    observations: WithPictures
    network: Convolutional

    def step(self, memory: Any, observations: Any, mask: np.ndarray) -> tuple[Factored, Any]:
        """Its network does the normalising."""
        return self._distribution(observations, mask), None

    def normaliser_after(self, rows: np.ndarray, frames: Any = None) -> Normaliser:
        some = rows[:: -(-len(rows) // ROWS_FOR_MOMENTS) | 1, 0]
        return super().normaliser_after(self.observations.as_numbers(frames[some]))

    @cached_property
    def scaling(self) -> Scaling:
        """Each pixel has its own mean, which removes a still background. A picture has one scale,
        so that a thing looks the same wherever it is."""
        (shift, scale), variance, start = (
            self.normaliser.shift_and_scale(),
            self.normaliser.variance,
            0,
        )
        for picture in self.observations.pictures:
            own = slice(start, start := start + picture.size)
            white = abs(self.normaliser.mean[own]).max() if picture.is_exact else 1
            shared = max(variance[own].mean(), FAINTEST * white**2)
            scale[own] = (shared + (1e-8 * white**2 or 1e-8)) ** -0.5
        return Scaling(shift, scale, np.float32(self.clip))

    @cached_property
    def _forward(self) -> Any:
        network = replace(self.network, scaling=self.scaling)
        return network.row_by_row(self.weights[: weight_count(network)])

    def details(self) -> dict[str, Any]:
        widths, rounded = list(self.network.head.widths), self.observations.rounded
        return super().details() | {"widths": widths, "pictures": True, "rounded": rounded}

    @staticmethod
    def _stored_observations(space: spaces.Space, details: dict[str, Any]) -> Observations:
        return WithPictures(space, details["rounded"])

    @staticmethod
    def _stored_network(details: dict[str, Any], observations: Any) -> Convolutional:
        return Convolutional(observations, Mlp(tuple(details["widths"])))

    def _graph_outputs(self, graph: Graph) -> tuple[str, list[Any]]:
        pictures, weights = self.observations.pictures, self.weights[: weight_count(self.network)]
        parts = [_graph_patches(graph, picture) for picture in pictures]
        if self.observations.leaves:
            parts.append(onnx_spaces.add_observation(graph, self.observations))
        rows, features, start = self._graph_normalised(graph, graph.join(parts)), [], 0
        for picture, kernels in zip(pictures, self.network.kernels(weights), strict=True):
            patches = graph.columns(rows, slice(start, start := start + picture.size))
            maps = _graph_layer(graph, patches, *kernels[:2])
            maps = _graph_layer(graph, graph.columns(maps, windows(picture)), *kernels[2:])
            features.append(graph.reshape(maps, -1))
        if self.observations.leaves:
            features.append(graph.columns(rows, slice(start, len(self.is_quantity))))
        return graph.layers(graph.join(features), self.network.head, weights), []


def _graph_patches(graph: Graph, picture: Picture) -> str:
    """It mirrors `Picture.encode`, and then `as_numbers`."""
    space, (down, across, _), side = picture.leaf.space, picture.grid, picture.side
    dtype = np.uint8 if space.dtype == np.uint8 else np.float32
    values = graph.input(picture.leaf.name("observation"), dtype, space.shape)
    values = graph.op("Mul", graph.cast(values, np.float32), np.float32(picture.brightening))
    if not picture.is_exact:
        values = graph.clip(graph.op("Round", values), np.float32(0), np.float32(WHITE))
    values = graph.op("Transpose", graph.reshape(values, *picture.shape), perm=[0, *picture.axes])
    values = graph.op("Pad", values, [0, 0, 0, 0, 0, *picture.padding, 0])
    values = graph.reshape(values, down, side, across, -1)
    values = graph.reshape(graph.op("Transpose", values, perm=[0, 1, 3, 2, 4]), picture.size)
    return graph.op("Mul", values, np.float32(1 / WHITE))


def _graph_layer(graph: Graph, values: str, matrix: np.ndarray, bias: np.ndarray) -> str:
    sums = graph.op("MatMul", graph.reshape(values, -1, len(matrix)), matrix)
    return graph.op("Relu", graph.op("Add", sums, bias))
