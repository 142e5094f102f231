"""Cores: what a network carries from step to step, and the context that it gives the head.

The recurrent one is the linear recurrent unit of Orvieto et al., *Resurrecting Recurrent Neural
Networks for Long Sequences*. Its state holds past inputs before any learning, so a critic can read
it as it is.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from natac.policies.mlp import Shapes, beside, split, times
from natac.policies.neural.normaliser import Scaling
from natac.policies.onnx_graph import Graph

PAIRS = 32
LIMIT = 5.0
"""On a unit of the state."""
Recall = Callable[[Any, Any, Any], tuple[Any, Any]]
"""From the features, their trace and the memory to the context and the next memory. The trace is
what stands for the features in the memory."""


@dataclass(frozen=True)
class NoCore:
    size = 0
    shapes = property(lambda _: Shapes())

    def initial(self, rng: np.random.Generator) -> np.ndarray:
        return np.zeros(0, np.float32)

    def forward(self, weights: Any, scaling: Scaling) -> Recall:
        return lambda features, trace, memory: (memory, memory)

    def unscaled_context(self, trace: Any, memory: Any) -> Any:
        return memory

    def graph(self, graph: Graph, *_: Any) -> tuple[list[str], str | None]:
        return [], None


class Recurrence(NamedTuple):
    """h′ = λ·h + x·B, with each complex h as two real halves."""

    matrix: Any
    real: Any
    imaginary: Any

    def advanced(self, state: Any, driven: Any) -> Any:
        """`driven` is x·B, which does not wait for the state."""
        xp, first, second = state.__array_namespace__(), state[:, :PAIRS], state[:, PAIRS:]
        turned = (
            self.real * first - self.imaginary * second,
            self.imaginary * first + self.real * second,
        )
        return xp.minimum(xp.maximum(xp.concatenate(turned, axis=1) + driven, -LIMIT), LIMIT)


@dataclass(frozen=True)
class Recurrent:
    """Its memory is the last trace, whether there was one, and the state: zeros at an episode's
    start. Its context has the trace's change in place of the last, for hidden velocities."""

    features: int

    @property
    def size(self) -> int:
        """Of the memory, and of the context."""
        return self.features + 1 + 2 * PAIRS

    @property
    def shapes(self) -> Shapes:
        return [(2 * self.features, 2 * PAIRS), (PAIRS,), (PAIRS,)]

    def initial(self, rng: np.random.Generator) -> np.ndarray:
        """Half of the pairs turn quickly, to tell the last few steps apart. The rest last long."""
        lasting, turning = np.geomspace(2, 200, PAIRS // 2), np.full(PAIRS // 2, 4)
        angles = 0.1 / lasting, np.linspace(0.1, np.pi - 0.1, PAIRS // 2)
        matrix = rng.standard_normal(self.shapes[0]) / (2 * self.features) ** 0.5
        return np.concatenate([matrix.ravel(), -np.log([*lasting, *turning]), *angles], dtype="f")

    def recurrence(self, weights: Any) -> Recurrence:
        """B is scaled so that steady noise gives every unit the same spread."""
        xp, (matrix, log_rates, angles) = weights.__array_namespace__(), split(weights, self.shapes)
        kept = xp.exp(-xp.exp(log_rates))
        gains = xp.tile(xp.sqrt(-xp.expm1(-2 * xp.exp(log_rates))), 2)
        return Recurrence(matrix * gains, kept * xp.cos(angles), kept * xp.sin(angles))

    def unscaled_context(self, trace: Any, memory: Any) -> Any:
        last, rest = memory[..., : self.features], memory[..., self.features :]
        return beside(rest[..., :1] * (trace[..., : self.features] - last), rest)

    def forward(self, weights: Any, scaling: Scaling) -> Recall:
        xp, recurrence = weights.__array_namespace__(), self.recurrence(weights)

        def recall(features: Any, trace: Any, memory: Any) -> tuple[Any, Any]:
            context = scaling.applied(self.unscaled_context(trace, memory))
            driven = times(beside(features, context[:, : self.features]), recurrence.matrix)
            state = recurrence.advanced(context[:, -2 * PAIRS :], driven)
            return context, xp.concatenate([trace, xp.ones_like(state[:, :1]), state], axis=1)

        return recall

    def graph(
        self, graph: Graph, weights: np.ndarray, scaling: Scaling, features: str, trace: str
    ) -> tuple[list[str], str | None]:
        memory, count = graph.input("memory", np.float32, (self.size,)), self.features
        begun, rest = graph.columns(memory, [count]), graph.columns(memory, slice(count, self.size))
        change = graph.op("Sub", trace, graph.columns(memory, slice(0, count)))
        context = scaling.graph(graph, graph.join([graph.op("Mul", begun, change), rest]))

        recurrence = self.recurrence(weights)
        real, imaginary = np.diag(recurrence.real), np.diag(recurrence.imaginary)
        turn = np.block([[real, imaginary], [-imaginary, real]])
        matrix = np.vstack([recurrence.matrix, np.zeros_like(turn[:1]), turn])
        state = graph.op("MatMul", graph.join([features, context]), matrix)
        state = graph.clip(state, np.float32(-LIMIT), np.float32(LIMIT))
        return [context], graph.join([trace, graph.op("Max", begun, np.float32(1)), state])
