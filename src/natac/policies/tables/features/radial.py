"""Each column alone, radial bumps over the quantities, and crosses of the two."""

from dataclasses import dataclass, field

import numpy as np

from natac.episodes import States
from natac.policies.onnx_graph import Graph
from natac.policies.tables.features.base import Features, Heads, Linear


@dataclass(frozen=True)
class Radial(Features):
    """Products of two atoms each. The atoms are, in order: 1, a flag per category level, a flag
    per missing quantity, the scaled quantities, and radial bumps that sum to 1."""

    kind = "radial"

    low: np.ndarray
    high: np.ndarray
    mean: np.ndarray
    spread: np.ndarray
    may_be_missing: np.ndarray
    level_counts: np.ndarray
    levels: np.ndarray
    """(flags, 2): a category column, and a code in it"""
    centres: np.ndarray
    widths: np.ndarray
    pairs: np.ndarray
    """(features, 2): the two atoms of each feature"""
    gains: np.ndarray
    extremes: np.ndarray | None = field(default=None, kw_only=True)
    """(2, quantities): the log's own, which `low` and `high` may cut off. Not in format 1."""

    @property
    def size(self) -> int:
        return len(self.pairs)

    @property
    def plain_columns(self) -> np.ndarray:
        """The features that are one flag or one quantity."""
        atom, first_bump = self.pairs[:, 1], 1 + len(self.levels) + 2 * len(self.mean)
        return np.flatnonzero((self.pairs[:, 0] == 0) & (atom > 0) & (atom < first_bump))

    def scaled(self, states: States) -> np.ndarray:
        clipped = np.clip(states.quantities, self.low, self.high)
        return np.nan_to_num((clipped - self.mean) / self.spread)

    def atoms(self, states: States) -> np.ndarray:
        scaled = self.scaled(states)
        flags = states.categories[:, self.levels[:, 0]] == self.levels[:, 1]
        ones = np.ones((len(scaled), 1))
        return np.hstack([ones, flags, np.isnan(states.quantities), scaled, self._bumps(scaled)])

    def _bumps(self, scaled: np.ndarray) -> np.ndarray:
        bumps = scaled @ (2 * self.centres.T) - (self.centres**2).sum(axis=1)
        bumps -= (scaled**2).sum(axis=1, keepdims=True)
        bumps /= 2 * self.widths**2
        bumps -= bumps.max(axis=1, keepdims=True, initial=-np.inf)
        # The floor keeps denormal numbers, which are slow, out of later products.
        np.exp(np.maximum(bumps, -40, out=bumps), out=bumps)
        return bumps / bumps.sum(axis=1, keepdims=True)

    def __call__(self, states: States) -> np.ndarray:
        return self.encode(self.atoms(states))

    def encode(self, atoms: np.ndarray) -> np.ndarray:
        features = atoms.take(self.pairs[:, 1], axis=1)
        crossed = np.flatnonzero(self.pairs[:, 0])
        features[:, crossed] *= atoms.take(self.pairs[crossed, 0], axis=1)
        features *= self.gains
        return features

    def beyond(self, states: States) -> np.ndarray:
        reach = np.maximum(self.high - self.low, self.spread)
        least, most = (self.low, self.high) if self.extremes is None else self.extremes
        low, high = np.fmin(self.low, least) - reach, np.fmax(self.high, most) + reach
        return (states.quantities < low) | (states.quantities > high)

    def unknown(self, states: States) -> np.ndarray:
        new_gaps = np.isnan(states.quantities) & ~self.may_be_missing
        return np.hstack([new_gaps, states.categories >= self.level_counts])

    def frequencies(self, sample: States) -> np.ndarray:
        return np.array([np.mean(sample.categories[:, n] == code) for n, code in self.levels])

    def average(
        self, states: States, gaps: np.ndarray, frequencies: np.ndarray, weights: np.ndarray
    ) -> np.ndarray:
        """A missing quantity is at its mean. A missing category's flags become frequencies."""
        atoms, flags = self.atoms(states), slice(1, 1 + len(self.levels))
        unseen = (states.categories >= self.level_counts)[:, self.levels[:, 0]]
        atoms[:, flags] += unseen * frequencies
        return self.encode(atoms) @ weights

    def onnx_logits(
        self, graph: Graph, heads: Heads, values: str | None, codes: list[str], mask: str | None
    ) -> str:
        known, present = [], []
        categories = graph.join(codes) if codes else None
        values = graph.cast(values, float) if values else None
        blanked = categories
        if categories:
            known.append(graph.op("Less", categories, self.level_counts.astype(np.int64)))
            if heads.gaps:
                missing_codes = heads.gaps.missing_codes.astype(np.int64)
                blanked = graph.op("Where", known[-1], categories, missing_codes)
                present.append(graph.op("Not", graph.op("Equal", blanked, missing_codes)))
        if values:
            present.append(graph.op("Not", graph.op("IsNaN", values)))
            known.append(graph.op("Or", present[-1], self.may_be_missing))

        usable = graph.all_columns(graph.join(known))
        features = partial = self._onnx_features(graph, categories, values, None)
        if heads.gaps:
            partial = self._onnx_features(graph, blanked, values, heads.gaps.frequencies)
            empty = graph.all_columns(graph.op("Not", graph.join(present)))
            usable = graph.op("Or", usable, graph.op("Not", empty))

        def apply(head: Linear, encoded: str) -> str:
            return graph.op("Add", graph.op("MatMul", encoded, head.weights), head.bias)

        behaviour = apply(heads.behaviour, features)
        logits = graph.op("Where", usable, apply(heads.learned, partial), behaviour)
        if heads.support:
            logits = heads.support.onnx(graph, logits, apply(heads.origin, features), mask)
        return heads.reach.onnx(graph, logits, behaviour) if heads.reach else logits

    def _onnx_features(
        self, graph: Graph, codes: str | None, values: str | None, frequencies: np.ndarray | None
    ) -> str:
        """With `frequencies`, they stand in for the flags of a category that the log never had."""
        atoms = []
        if codes:
            columns, levels = self.levels.T
            own = graph.columns(codes, columns)
            atoms.append(graph.cast(graph.op("Equal", own, levels), float))
            if frequencies is not None:
                seen = graph.op("Less", own, self.level_counts[columns].astype(np.int64))
                atoms[0] = graph.op("Where", seen, atoms[0], frequencies)
        if values:
            missing = graph.op("IsNaN", values)
            centred = graph.op("Sub", graph.clip(values, self.low, self.high), self.mean)
            scaled = graph.op("Where", missing, 0.0, graph.op("Div", centred, self.spread))
            atoms += [graph.cast(missing, float), scaled]
            if len(self.centres):
                offsets = graph.op("Sub", graph.op("Unsqueeze", scaled, [1]), self.centres)
                distances = graph.op("ReduceSumSquare", offsets, [2], keepdims=0)
                atoms.append(
                    graph.op("Softmax", graph.op("Div", distances, -2 * self.widths**2), axis=1)
                )
        return self.onnx_encode(graph, graph.op("Pad", graph.join(atoms), [0, 1, 0, 0], 1.0))

    def onnx_encode(self, graph: Graph, atoms: str) -> str:
        products = graph.op("Mul", *(graph.columns(atoms, side) for side in self.pairs.T))
        return graph.op("Mul", products, self.gains)
