"""Features that were learned from the log: boosted trees, beside the features that they split."""

from dataclasses import dataclass, fields
from typing import Any, Self

import numpy as np

from natac.policies.arrays import prefixed, under
from natac.policies.features.forest import Forest
from natac.policies.features.radial import Radial
from natac.policies.onnx_graph import Graph


@dataclass(frozen=True)
class Boosted(Radial):
    """`Radial`'s features, and then the forest's outputs."""

    kind = "boosted"

    forest: Forest
    outputs: int

    @property
    def size(self) -> int:
        return len(self.pairs) + self.outputs

    def encode(self, atoms: np.ndarray) -> np.ndarray:
        plain = super().encode(atoms)
        return np.hstack([plain, self.forest(plain, self.outputs)])

    def onnx_encode(self, graph: Graph, atoms: str) -> str:
        plain = super().onnx_encode(graph, atoms)
        if not len(self.forest):
            return graph.op("Pad", plain, [0, 0, 0, self.outputs])
        return graph.join([plain, self.forest.onnx(graph, plain, self.outputs)])

    def arrays(self) -> dict[str, Any]:
        plain = {field.name: getattr(self, field.name) for field in fields(Radial)}
        return plain | prefixed("forest", self.forest.arrays()) | {"outputs": self.outputs}

    @classmethod
    def from_arrays(cls, arrays: dict[str, Any], own: Any) -> Self:
        plain = {field.name: arrays[field.name] for field in fields(Radial)}
        return cls(
            **plain, forest=Forest(**under("forest", arrays)), outputs=int(arrays["outputs"])
        )
