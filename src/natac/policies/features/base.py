"""What every kind of features answers, and the weights that stand on them."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from natac.episodes import States
from natac.policies.onnx_graph import Graph

MAX_DENSE_FEATURES = 512
Region = tuple[list[tuple[int, str, Any]], np.ndarray]
"""Conditions of (state column, relation, number or code), and the rows that meet them all."""


class Linear(NamedTuple):
    """Logits bias + ψᵀweights, with weights of shape (features, actions)."""

    bias: np.ndarray
    weights: np.ndarray

    def logits(self, encoded: Any) -> np.ndarray:
        return self.bias + encoded @ self.weights


class Gaps(NamedTuple):
    """What a policy needs in order to act around a cell that its log never had."""

    missing_codes: np.ndarray
    """For each category column, the code of an empty cell."""
    frequencies: np.ndarray


class Heads(NamedTuple):
    """A policy acts as `learned`, taking unknown cells as missing, and as `logger` where that
    leaves nothing to go on. Without `gaps`, one unknown cell is enough to fall back on `logger`."""

    logger: Linear
    learned: Linear
    gaps: Gaps | None = None
    critic: Linear | None = None
    """Q in the reward's units, up to a term that all actions share. Format 1 has none."""


HEAD_TYPES: dict[str, Any] = {"logger": Linear, "learned": Linear, "gaps": Gaps, "critic": Linear}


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
    def onnx_logits(self, graph: Graph, heads: Heads, values: str | None, codes: list[str]) -> str:
        """`LinearSoftmax`'s logits, in float64, from the quantities and each category's codes."""

    def unknown(self, states: States) -> np.ndarray:
        """(rows, quantities + categories): True where a cell is unlike all in its column."""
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

    def regions(self, states: States, chosen: Callable[[np.ndarray], Any]) -> Iterator[Region]:
        """Kinds of state to describe a policy by. `chosen` picks among a column of codes."""
        for column, codes in enumerate(states.categories.T, states.quantities.shape[1]):
            for code in chosen(codes):
                if (codes != code).any():
                    yield [(column, "=", code)], codes == code
        for column, values in enumerate(states.quantities.T):
            if not np.isnan(values).all():
                low, high = np.nanquantile(values, [1 / 3, 2 / 3], method="nearest")
                yield [(column, "<", low)], values < low
                yield [(column, ">", high)], values > high

    def arrays(self) -> dict[str, Any]:
        return dict(vars(self))

    @classmethod
    def from_arrays(cls, arrays: dict[str, Any], own: Any) -> Self:
        return cls(**arrays)
