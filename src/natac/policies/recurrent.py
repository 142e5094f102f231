"""A network with a linear recurrent state, after Orvieto et al., *Resurrecting Recurrent Neural
Networks for Long Sequences*. Each pair of units turns and fades at its own learned pace.

Its row is what is observed, then whether the episode has begun, then the state. The state of a
linear recurrence holds its past inputs before any learning, so the critic can read it as it is.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from natac.policies.networks import Mlp, split, weight_count

PAIRS = 32
LIMIT = 5.0
"""On a unit of the state."""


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
    head: Mlp
    """From a whole row."""

    @property
    def observed(self) -> int:
        return self.head.widths[0] - 1 - 2 * PAIRS

    @property
    def shapes(self) -> list[tuple[int, ...]]:
        return [*self.head.shapes, (self.observed, 2 * PAIRS), (PAIRS,), (PAIRS,)]

    def initial(self, rng: np.random.Generator) -> np.ndarray:
        """Half of the pairs turn quickly, to tell the last few steps apart. The rest last long."""
        lasting, turning = np.geomspace(2, 200, PAIRS // 2), np.full(PAIRS // 2, 4)
        angles = 0.1 / lasting, np.linspace(0.1, np.pi - 0.1, PAIRS // 2)
        matrix = rng.standard_normal((self.observed, 2 * PAIRS)) / self.observed**0.5
        rates = -np.log([*lasting, *turning])
        return np.concatenate([self.head.initial(rng), matrix.ravel(), rates, *angles], dtype="f")

    def recurrence(self, weights: Any) -> Recurrence:
        """B is scaled so that steady noise gives every unit the same spread."""
        xp, (*_, matrix, log_rates, angles) = (
            weights.__array_namespace__(),
            split(weights, self.shapes),
        )
        kept = xp.exp(-xp.exp(log_rates))
        gains = xp.tile(xp.sqrt(-xp.expm1(-2 * xp.exp(log_rates))), 2)
        return Recurrence(matrix * gains, kept * xp.cos(angles), kept * xp.sin(angles))

    def apply(self, weights: Any, inputs: Any) -> Any:
        """With each row's state as it is given."""
        return self.head.apply(weights[: weight_count(self.head)], inputs)

    def row_by_row(self, weights: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
        return self.head.row_by_row(weights[: weight_count(self.head)])
