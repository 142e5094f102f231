"""Features that were learned from the log: boosted trees, beside the features that they split."""

from dataclasses import dataclass, fields
from typing import Any, Self

import numpy as np

from natac.models.forest import LEAVES, Forest
from natac.policies.arrays import prefixed, under
from natac.policies.onnx_graph import Graph
from natac.policies.tables.features.radial import Radial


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
        return graph.join([plain, _onnx_forest(self.forest, graph, plain, self.outputs)])

    def arrays(self) -> dict[str, Any]:
        plain = {field.name: getattr(self, field.name) for field in fields(Radial)}
        return plain | prefixed("forest", self.forest.arrays()) | {"outputs": self.outputs}

    @classmethod
    def from_arrays(cls, arrays: dict[str, Any], own: Any) -> Self:
        plain = {field.name: arrays[field.name] for field in fields(Radial)}
        return cls(
            **plain, forest=Forest(**under("forest", arrays)), outputs=int(arrays["outputs"])
        )


def _onnx_forest(forest: Forest, graph: Graph, matrix: str, outputs: int) -> str:
    """(batch, outputs), in float64."""
    tensor, used = graph.onnx.numpy_helper.from_array, forest.column >= 0
    splits = used.sum(axis=1)[:, None]
    # ONNX numbers a tree's splits and leaves together.
    node = np.arange(2 * LEAVES - 1)
    tree, node = np.nonzero(node <= 2 * splits)
    is_split, split = node < splits[tree, 0], node.clip(max=LEAVES - 2)
    children = forest.children.astype(int)
    children = np.where(children < 0, splits[:, None] + ~children, children)
    left, right = (children[tree, split] * is_split[:, None]).T
    leaf_tree, leaf_node = tree[~is_split], node[~is_split]
    values = forest.value[leaf_tree, leaf_node - splits[leaf_tree, 0]]
    sums = graph.op(
        "TreeEnsembleRegressor",
        matrix,
        domain="ai.onnx.ml",
        n_targets=outputs,
        nodes_treeids=tree.tolist(),
        nodes_nodeids=node.tolist(),
        nodes_modes=np.where(is_split, "BRANCH_LEQ", "LEAF").tolist(),
        nodes_featureids=(forest.column[tree, split] * is_split).tolist(),
        nodes_values_as_tensor=tensor(forest.threshold[tree, split]),
        nodes_truenodeids=left.tolist(),
        nodes_falsenodeids=right.tolist(),
        target_treeids=leaf_tree.tolist(),
        target_nodeids=leaf_node.tolist(),
        target_ids=forest.output[leaf_tree].tolist(),
        target_weights_as_tensor=tensor(values),
    )
    return graph.cast(sums, float)
