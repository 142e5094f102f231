"""Running moments of the observations, and the shift and scale that come from them."""

from typing import Any, NamedTuple

import numpy as np

from natac.policies.onnx_graph import Graph

OFTEN = (0.05, 0.15)
"""As its fraction of exact zeros goes from the one to the other, an entry comes to count as one
that switches on and off. Tuned on Ant."""


class Scaling(NamedTuple):
    shift: Any
    scale: Any
    clip: Any

    def applied(self, rows: Any) -> Any:
        """In NumPy or JAX. NumPy's own `clip` is slow on small arrays."""
        xp = rows.__array_namespace__()
        return xp.minimum(xp.maximum((rows - self.shift) * self.scale, -self.clip), self.clip)

    def graph(self, graph: Graph, rows: str) -> str:
        scaled = graph.op("Mul", graph.op("Sub", rows, self.shift), self.scale)
        return graph.clip(scaled, -self.clip, self.clip)


class Normaliser(NamedTuple):
    """Only quantities are normalised."""

    seen: np.ndarray
    mean: np.ndarray
    variance: np.ndarray
    zeros: np.ndarray | None = None
    """How often each entry is exactly zero, for a learner that quietens such entries."""

    @classmethod
    def neutral(cls, size: int, counts_zeros: bool = False) -> "Normaliser":
        zeros = np.zeros(size) if counts_zeros else None
        return cls(np.zeros(()), np.zeros(size), np.ones(size), zeros)

    def updated(self, rows: np.ndarray, is_quantity: np.ndarray) -> "Normaliser":
        moments = rows.mean(0, dtype=float), rows.var(0, dtype=float)
        later = self.merged(len(rows), *moments, is_quantity)
        if self.zeros is None:
            return later
        change = len(rows) / later.seen * ((rows == 0).mean(0) - self.zeros)
        return later._replace(zeros=is_quantity * (self.zeros + change))

    def merged(
        self, count: int, mean: np.ndarray, variance: np.ndarray, is_quantity: np.ndarray
    ) -> "Normaliser":
        """With the moments of `count` more rows."""
        seen = np.asarray(self.seen + count)
        weight, shift = count / seen, mean - self.mean
        variance = (1 - weight) * (self.variance + weight * shift**2) + weight * variance
        mean = np.where(is_quantity, self.mean + weight * shift, 0)
        return Normaliser(seen, mean, np.where(is_quantity, variance, 1), self.zeros)

    def shift_and_scale(self) -> tuple[np.ndarray, np.ndarray]:
        scale = (self.variance + 1e-8) ** -0.5
        if self.zeros is not None:
            scale = scale * _quietening(self.zeros)
        return self.mean.astype(np.float32), scale.astype(np.float32)

    def arrays(self) -> dict[str, np.ndarray]:
        return {name: array for name, array in self._asdict().items() if array is not None}


def _quietening(zeros: np.ndarray) -> np.ndarray:
    """Entries that are often exactly zero share a variance of 1, by how often each is on, as a
    one-hot block's do.

    With a variance of 1 each, dozens of contact forces would drown what else is observed, and a
    learner that sees every step a hundred times would learn their spikes by heart.
    """
    switching, on = np.interp(zeros, OFTEN, (0, 1)), np.maximum(1 - zeros, 1e-6)
    return (on / max(switching @ on, 1)) ** (switching / 2)
