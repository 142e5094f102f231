"""One feature per distinct state."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from natac.episodes import States
from natac.policies.onnx_graph import Graph
from natac.policies.tables.features.base import Features, Heads


@dataclass(frozen=True)
class OneHot(Features):
    kind = "one-hot"

    quantities: np.ndarray
    categories: np.ndarray
    """With `quantities`: the distinct states, sorted by `state_keys`."""

    @property
    def size(self) -> int:
        return len(self.quantities)

    @property
    def states(self) -> States:
        return States(self.quantities, self.categories)

    def index(self, states: States) -> np.ndarray:
        """Each state's feature, or −1."""
        known, keys = state_keys(self.states), state_keys(states)
        places = np.minimum(np.searchsorted(known, keys), self.size - 1)
        return np.where(known[places] == keys, places, -1)

    def __call__(self, states: States) -> sparse.csr_array:
        return one_hot(self.index(states), self.size)

    @cached_property
    def _numbers(self) -> list[np.ndarray]:
        """Each quantity's distinct values."""
        return [np.unique(x[np.isfinite(x)]) for x in self.quantities.T.astype(np.float32)]

    def nearest(self, states: States) -> States:
        moved = states.quantities.astype(float)
        for cells, known in zip(moved.T, self._numbers, strict=True):
            given = ~np.isnan(cells) & bool(len(known))
            cells[given] = known[_midpoints(known).searchsorted(np.float32(cells[given]))]
        return states._replace(quantities=moved)

    def beyond(self, states: States) -> np.ndarray:
        return abs(np.float32(states.quantities) - self.nearest(states).quantities) > 0

    def arrays(self) -> dict[str, Any]:
        return self.states._asdict()

    def familiar(self, states: States) -> np.ndarray:
        return self.index(states) >= 0

    def unknown(self, states: States) -> np.ndarray:
        columns = zip(state_cells(states).T, state_cells(self.states).T, strict=True)
        return np.column_stack([~np.isin(cells, known) for cells, known in columns])

    def frequencies(self, sample: States) -> np.ndarray:
        return np.maximum(np.bincount(self.index(sample), minlength=self.size), 1.0)

    def average(
        self, states: States, gaps: np.ndarray, frequencies: np.ndarray, weights: np.ndarray
    ) -> np.ndarray:
        # A state that the log had, gaps and all, needs no average.
        gaps = gaps & ~self.familiar(states)[:, None]
        known, cells = state_cells(self.states), state_cells(states)
        weighted = np.column_stack([frequencies, frequencies[:, None] * weights])
        sums = np.zeros((len(cells), weighted.shape[1]))
        for pattern in np.unique(gaps, axis=0):
            rows = (gaps == pattern).all(axis=1)
            rest = np.where(pattern, 0, np.vstack([known, cells[rows]]))
            groups = np.unique(rest, axis=0, return_inverse=True)[1]
            totals = one_hot(groups[: self.size], groups.max() + 1).T @ weighted
            sums[rows] = totals[groups[self.size :]]
        return sums[:, 1:] / np.where(sums[:, :1] > 0, sums[:, :1], np.nan)

    def onnx_logits(
        self, graph: Graph, heads: Heads, values: str | None, codes: list[str], mask: str | None
    ) -> str:
        # The last row is for a state that the log never had.
        logits = np.vstack([heads.learned.bias + heads.learned.weights, heads.behaviour.bias])
        if values is None and len(codes) == 1:
            rows = np.full(self.categories.max() + 2, self.size)
            rows[self.categories[:, 0]] = np.arange(self.size)
            code = graph.op("Min", graph.reshape(codes[0]), len(rows) - 1)
            return graph.op("Gather", logits, graph.op("Gather", rows, code))

        columns = [graph.cast(code, np.float32) for code in codes]
        if values:
            missing = graph.op("IsNaN", values)
            moved = [
                _onnx_nearest(graph, graph.columns(values, [n]), x)
                for n, x in enumerate(self._numbers)
            ]
            columns.insert(
                0, graph.op("Where", missing, np.float32(np.inf), graph.join(moved or [values]))
            )
        # A column of zeros in front, so that a policy with no state still has something to match.
        state = graph.op("Unsqueeze", graph.op("Pad", graph.join(columns), [0, 1, 0, 0]), [1])
        stored = np.pad(state_cells(self.states), [(0, 0), (1, 0)])
        equal = graph.op("Equal", state, stored)
        weights = _every_cell(graph, equal)
        if heads.gaps:
            no_amounts = np.full(self.quantities.shape[1], np.inf)
            blank = np.array([0, *no_amounts, *heads.gaps.missing_codes], np.float32)
            seen = graph.cast(graph.op("ReduceMax", graph.cast(equal, np.int32), [1]), bool)
            state = graph.op("Where", seen, state, blank)
            equal, gaps = graph.op("Equal", state, stored), graph.op("Equal", state, blank)
            alike = _every_cell(graph, graph.op("Or", equal, gaps))
            alike = graph.op("Mul", alike, heads.gaps.frequencies)
            partial = _unless_empty(graph, _every_cell(graph, equal), alike)
            partial = graph.op("Mul", partial, graph.op("Sub", 1.0, _every_cell(graph, gaps)))
            weights = _unless_empty(graph, weights, partial)
        weights = graph.op("Pad", weights, [0, 0, 0, 1])
        weights = _unless_empty(graph, weights, np.eye(1, len(logits), self.size))
        total = graph.op("ReduceSum", weights, [1])
        return graph.op("Div", graph.op("MatMul", weights, logits), total)


def state_cells(states: States) -> np.ndarray:
    """Quantities and then codes, as float32 that can be compared: missing is infinite."""
    quantities = np.nan_to_num(states.quantities + 0.0, nan=np.inf)
    return np.hstack([quantities, states.categories], dtype=np.float32)


def one_hot(index: np.ndarray, size: int) -> sparse.csr_array:
    """A row of zeros where the index is −1."""
    entries = (index >= 0).astype(float), np.maximum(index, 0), np.arange(len(index) + 1)
    return sparse.csr_array(entries, shape=(len(index), size))


def state_keys(states: States) -> np.ndarray:
    """One sortable value per state. Quantities count in float32, as observations do."""
    if not states.quantities.shape[1] and states.categories.shape[1] <= 1:
        return states.categories.sum(axis=1)
    quantities = np.nan_to_num(states.quantities + 0.0, nan=np.inf).astype(np.float32)
    columns = np.hstack([states.categories, quantities], dtype=">f4")
    return np.ascontiguousarray(columns).view(f"S{4 * columns.shape[1]}").ravel()


def distinct_states(states: States) -> States:
    return states.take(np.unique(state_keys(states), return_index=True)[1])


def _midpoints(values: np.ndarray) -> np.ndarray:
    """Below the upper one, even where the two are neighbours in float32."""
    return np.minimum((values[1:] + values[:-1]) / 2, np.nextafter(values[1:], -np.inf))


def _onnx_nearest(graph: Graph, cells: str, known: np.ndarray) -> str:
    if not len(known):
        return cells
    above = graph.op("Greater", cells, np.append(_midpoints(known), np.float32(np.inf)))
    return graph.op("Gather", known, graph.op("ReduceSum", graph.cast(above, np.int64), [1]))


def _every_cell(graph: Graph, flags: str) -> str:
    """(batch, states, columns) of flags to (batch, states) of 0 and 1."""
    return graph.cast(graph.op("ReduceMin", graph.cast(flags, np.int32), [2], keepdims=0), float)


def _unless_empty(graph: Graph, weights: str, otherwise: Any) -> str:
    some = graph.op("Greater", graph.op("ReduceSum", weights, [1]), 0.0)
    return graph.op("Where", some, weights, otherwise)
