"""Features that were learned from the log: networks' last hidden layers, beside what they read."""

from dataclasses import dataclass, fields
from typing import Any, Self

import numpy as np

from natac.policies.mlp import Forward, Mlp
from natac.policies.onnx_graph import Graph
from natac.policies.tables.features.radial import Radial


@dataclass(frozen=True)
class Trunk(Mlp):
    """Every layer ends in ReLU, the last one too."""

    output_gain: float = 2**0.5

    def activation(self, xp: Any) -> Forward:
        return lambda sums: xp.maximum(sums, 0)

    def forward(self, weights: Any) -> Forward:
        sums, activate = super().forward(weights), self.activation(weights.__array_namespace__())
        return lambda rows: activate(sums(rows))

    def graph(self, graph: Graph, weights: np.ndarray, rows: str) -> str:
        for matrix, bias in self.layers(weights):
            rows = graph.op("Max", graph.op("Add", graph.op("MatMul", rows, matrix), bias), 0.0)
        return rows


@dataclass(frozen=True)
class Layered(Radial):
    """`Radial`'s features, and then the units of each trunk."""

    kind = "neural"

    trunks: np.ndarray
    """(networks, weights)"""
    hidden: np.ndarray

    @property
    def trunk(self) -> Trunk:
        return Trunk((len(self.pairs), *self.hidden.tolist()))

    @property
    def size(self) -> int:
        return len(self.pairs) + len(self.trunks) * int(self.hidden[-1])

    def encode(self, atoms: np.ndarray) -> np.ndarray:
        return self.beside_units(super().encode(atoms))

    def beside_units(self, plain: np.ndarray) -> np.ndarray:
        return np.hstack([plain, *(self.trunk.forward(x)(plain) for x in self.trunks)])

    def onnx_encode(self, graph: Graph, atoms: str) -> str:
        plain = super().onnx_encode(graph, atoms)
        return graph.join([plain, *(self.trunk.graph(graph, x, plain) for x in self.trunks)])

    @classmethod
    def on(cls, plain: Radial, trunks: Any, hidden: Any) -> Self:
        given = {field.name: getattr(plain, field.name) for field in fields(Radial)}
        return cls(**given, trunks=np.array(trunks, float), hidden=np.array(hidden))
