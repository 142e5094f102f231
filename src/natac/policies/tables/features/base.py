"""What every kind of features answers, and the weights that stand on them."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from natac.episodes import States
from natac.policies.onnx_graph import Graph
from natac.policies.sampling import softmax

MAX_DENSE_FEATURES = 512
OUT_OF_REACH = 1e9


class Linear(NamedTuple):
    """Logits bias + ψᵀweights, with weights of shape (features, actions)."""

    bias: np.ndarray
    weights: np.ndarray

    def logits(self, encoded: Any) -> np.ndarray:
        return self.bias + encoded @ self.weights

    def plus(self, other: "Linear") -> "Linear":
        return Linear(self.bias + other.bias, self.weights + other.weights)

    def times(self, factor: float) -> "Linear":
        return Linear(factor * self.bias, factor * self.weights)


class Gaps(NamedTuple):
    """What a policy needs in order to act around a cell that its log never had."""

    missing_codes: np.ndarray
    """For each category column, the code of an empty cell."""
    frequencies: np.ndarray


class Reach(NamedTuple):
    """Where actions are rising amounts: closes those in either tail of π_b for a state."""

    tail: float

    def __call__(self, logits: np.ndarray, logged_logits: np.ndarray) -> np.ndarray:
        probabilities = softmax(logged_logits)
        rank = probabilities.cumsum(axis=1) - probabilities / 2
        return logits - OUT_OF_REACH * (abs(rank - 0.5) > 0.5 - self.tail)

    def onnx(self, graph: Graph, logits: str, logged_logits: str) -> str:
        probabilities = graph.op("Softmax", logged_logits, axis=1)
        rank = graph.op(
            "Sub", graph.op("CumSum", probabilities, 1), graph.op("Div", probabilities, 2.0)
        )
        outside = graph.op("Greater", graph.op("Abs", graph.op("Sub", rank, 0.5)), 0.5 - self.tail)
        return graph.op("Where", outside, graph.op("Sub", logits, OUT_OF_REACH), logits)


class Support(NamedTuple):
    """Closes the actions that π_b hardly takes in a state, which the log does not cover."""

    floors: np.ndarray
    """The least probability for each action."""

    def __call__(
        self, logits: np.ndarray, logged_logits: np.ndarray, allowed: np.ndarray
    ) -> np.ndarray:
        return logits - OUT_OF_REACH * (softmax(logged_logits, allowed) < self.floors)

    def onnx(self, graph: Graph, logits: str, logged_logits: str, mask: str | None) -> str:
        if mask:
            logged_logits = graph.op("Where", mask, logged_logits, -np.inf)
        rare = graph.op("Less", graph.op("Softmax", logged_logits, axis=1), self.floors)
        return graph.op("Where", rare, graph.op("Sub", logits, OUT_OF_REACH), logits)


class Noise(NamedTuple):
    """Where the heads give several amounts: how far the log's better ones lie from them."""

    spread: np.ndarray


class Heads(NamedTuple):
    """A policy acts as `learned`, taking unknown cells as missing, and as `behaviour` where that
    leaves nothing to go on. Without `gaps`, one unknown cell is enough for that."""

    behaviour: Linear
    learned: Linear
    gaps: Gaps | None = None
    critic: Linear | None = None
    """Q in the reward's units, up to a term that all actions share. Format 1 has none."""
    reach: Reach | None = None
    start: Linear | None = None
    """The logits that learning began from, if they were not the behaviour policy's."""
    support: Support | None = None
    noise: Noise | None = None

    @property
    def origin(self) -> Linear:
        return self.start or self.behaviour

    def within_the_log(self, logits: np.ndarray, encoded: Any, allowed: np.ndarray) -> np.ndarray:
        if self.reach:
            logits = self.reach(logits, self.behaviour.logits(encoded))
        if self.support:
            logits = self.support(logits, self.origin.logits(encoded), allowed)
        return logits


HEAD_TYPES: dict[str, Any] = {
    "behaviour": Linear,
    "learned": Linear,
    "gaps": Gaps,
    "start": Linear,
    "critic": Linear,
    "reach": Reach,
    "support": Support,
    "noise": Noise,
}


class Features(ABC):
    """The defaults suit features to which no state is strange."""

    kind: ClassVar[str]

    @property
    @abstractmethod
    def size(self) -> int: ...

    @abstractmethod
    def __call__(self, states: States) -> Any:
        """(rows, size), dense or sparse, with a mean squared norm near 1."""

    @abstractmethod
    def onnx_logits(
        self, graph: Graph, heads: Heads, values: str | None, codes: list[str], mask: str | None
    ) -> str:
        """`LinearSoftmax`'s logits, in float64, from the quantities and each category's codes."""

    def nearest(self, states: States) -> States:
        """With each quantity moved to one that the features know."""
        return states

    def beyond(self, states: States) -> np.ndarray:
        """(rows, quantities): True where a number is unlike all in its column."""
        return np.zeros(states.quantities.shape, bool)

    def unknown(self, states: States) -> np.ndarray:
        """(rows, quantities + categories): True for a label or a gap that its column never had."""
        return np.zeros(np.hstack(states).shape, bool)

    def familiar(self, states: States) -> np.ndarray:
        """False where a state is unlike all that the log had."""
        return np.all(~self.unknown(states), axis=1)

    def frequencies(self, sample: States) -> np.ndarray:
        """How common each state or category level is, for `average`."""
        return np.zeros(0)

    def average(
        self, states: States, gaps: np.ndarray, frequencies: np.ndarray, weights: np.ndarray
    ) -> np.ndarray:
        """ψᵀweights, averaged over what the log had in the `gaps`. NaN where it had nothing."""
        return self(states) @ weights

    def arrays(self) -> dict[str, Any]:
        return dict(vars(self))

    @classmethod
    def from_arrays(cls, arrays: dict[str, Any], own: Any) -> Self:
        return cls(**arrays)
