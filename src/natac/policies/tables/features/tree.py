"""A decision tree, as features: one flag for each of its leaves."""

from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from natac.episodes import States
from natac.policies.onnx_graph import Graph
from natac.policies.tables.features.base import Features, Heads


class Question(NamedTuple):
    """Is this quantity below a threshold? Or, is this category one of some codes?"""

    column: int
    """Among the quantities followed by the categories."""
    below: float = np.nan
    if_empty: bool = False
    """A quantity's answer where it is missing. A category's is no, as for a label that is new."""
    codes: tuple[int, ...] = ()

    def answers(self, states: States) -> np.ndarray:
        if self.codes:
            cells = states.categories[:, self.column - states.quantities.shape[1]]
            return np.isin(cells, self.codes)
        cells = states.quantities[:, self.column]
        return np.where(np.isnan(cells), self.if_empty, cells < self.below)

    def onnx_answers(self, graph: Graph, cells: str) -> str:
        """(batch, 1) of cells to (batch, 1) of 0 and 1."""
        if self.codes:
            matches = graph.op("Equal", cells, np.array(self.codes, np.int64))
            return graph.op("ReduceSum", graph.cast(matches, float), [1])
        below = graph.cast(graph.op("Less", cells, np.float32(self.below)), float)
        return graph.op("Where", graph.op("IsNaN", cells), float(self.if_empty), below)


@dataclass(frozen=True)
class Tree(Features):
    kind = "tree"

    questions: list[Question]
    """Each comes before those below it."""
    paths: np.ndarray
    """(leaves, questions): 1 where the leaf needs a yes, −1 a no, and 0 where it does not ask."""
    quantities: int
    """How many of the state's columns are."""

    @property
    def size(self) -> int:
        return len(self.paths)

    @property
    def columns(self) -> list[int]:
        return sorted({question.column for question in self.questions})

    def __call__(self, states: States) -> np.ndarray:
        answers = np.zeros((len(states.quantities), len(self.questions)))
        for place, question in enumerate(self.questions):
            answers[:, place] = question.answers(states)
        return 1.0 * (answers @ self.paths.T == self._yeses)

    @property
    def _yeses(self) -> np.ndarray:
        """A row reaches a leaf's count only with every yes that it needs, and none other."""
        return (self.paths > 0).sum(axis=1, dtype=float)

    def onnx_logits(
        self, graph: Graph, heads: Heads, values: str | None, codes: list[str], mask: str | None
    ) -> str:
        answers = [
            question.onnx_answers(
                graph,
                codes[question.column - self.quantities]
                if question.codes
                else graph.columns(str(values), [question.column]),
            )
            for question in self.questions
        ]
        # An empty slice gives the batch its size, even in a tree that asks nothing.
        nothing = graph.cast(graph.columns(values or codes[0], []), float)
        padded = graph.op("Pad", graph.join([nothing, *answers]), [0, 1, 0, 0], 1.0)
        mismatches = graph.op("MatMul", padded, np.vstack([-self._yeses, self.paths.T]))
        flags = graph.cast(graph.op("Equal", mismatches, 0.0), float)
        return graph.op("MatMul", flags, heads.learned.bias + heads.learned.weights)

    def arrays(self) -> dict[str, Any]:
        members = [(n, code) for n, x in enumerate(self.questions) for code in x.codes]
        return {
            "questions": np.array([x[:3] for x in self.questions], float).reshape(-1, 3),
            "members": np.array(members, np.int64).reshape(-1, 2),
            "paths": self.paths,
            "quantities": self.quantities,
        }

    @classmethod
    def from_arrays(cls, arrays: dict[str, Any], own: Any) -> Self:
        owners, codes = arrays["members"].T
        questions = [
            Question(int(column), below, bool(if_empty), tuple(codes[owners == n].tolist()))
            for n, (column, below, if_empty) in enumerate(arrays["questions"].tolist())
        ]
        return cls(questions, arrays["paths"], int(arrays["quantities"]))
