"""State features ψ(s). The papers' φ(s, a) is ψ(s) in the block of action a."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from scipy import sparse

from natac.episodes import States
from natac.errors import NatacError

MAX_DENSE_FEATURES = 512


class Features(Protocol):
    @property
    def size(self) -> int: ...

    def __call__(self, states: States) -> Any:
        """(rows, size), dense or sparse, with a mean squared norm near 1."""

    def familiar(self, states: States) -> np.ndarray:
        """False where a state is unlike all that the log had."""

    def unknown(self, states: States) -> np.ndarray:
        """(rows, quantities + categories): True where a cell is unlike all in its column."""

    def frequencies(self, sample: States) -> np.ndarray:
        """How common each state or category level is, for `average`."""

    def average(
        self, states: States, gaps: np.ndarray, frequencies: np.ndarray, weights: np.ndarray
    ) -> np.ndarray:
        """ψᵀweights, averaged over what the log had in the `gaps`. NaN where it had nothing."""


@dataclass(frozen=True)
class OneHot:
    """One feature per distinct state."""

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


@dataclass(frozen=True)
class Radial:
    """Products of two atoms each. The atoms are, in order: 1, a flag per category level, a flag
    per missing quantity, the scaled quantities, and radial bumps that sum to 1."""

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

    @property
    def size(self) -> int:
        return len(self.pairs)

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
        return self._products(self.atoms(states))

    def _products(self, atoms: np.ndarray) -> np.ndarray:
        features = atoms.take(self.pairs[:, 1], axis=1)
        crossed = np.flatnonzero(self.pairs[:, 0])
        features[:, crossed] *= atoms.take(self.pairs[crossed, 0], axis=1)
        features *= self.gains
        return features

    def familiar_range(self) -> tuple[np.ndarray, np.ndarray]:
        reach = np.maximum(self.high - self.low, self.spread)
        return self.low - reach, self.high + reach

    def familiar(self, states: States) -> np.ndarray:
        return np.all(~self.unknown(states), axis=1)

    def unknown(self, states: States) -> np.ndarray:
        low, high = self.familiar_range()
        values = states.quantities
        usual = np.where(np.isnan(values), self.may_be_missing, (low <= values) & (values <= high))
        return np.hstack([~usual, states.categories >= self.level_counts])

    def frequencies(self, sample: States) -> np.ndarray:
        return np.array([np.mean(sample.categories[:, n] == code) for n, code in self.levels])

    def average(
        self, states: States, gaps: np.ndarray, frequencies: np.ndarray, weights: np.ndarray
    ) -> np.ndarray:
        """A missing quantity is already at its mean. A missing category's flags become shares."""
        atoms, flags = self.atoms(states), slice(1, 1 + len(self.levels))
        unseen = (states.categories >= self.level_counts)[:, self.levels[:, 0]]
        atoms[:, flags] += unseen * frequencies
        return self._products(atoms) @ weights


@dataclass(frozen=True)
class Custom:
    """The user's own function, times one constant."""

    function: Callable[[States], Any]
    size: int
    gain: float

    @classmethod
    def scaled_to(cls, function: Callable[[States], Any], sample: States) -> "Custom":
        features = _checked(function, sample)
        norm = float(np.sqrt((features**2).sum(axis=1).mean()))
        return cls(function, features.shape[1], 1 / (norm or 1))

    def __call__(self, states: States) -> np.ndarray:
        features = _checked(self.function, states)
        if features.shape[1] != self.size:
            raise NatacError(
                f"The feature function returned {features.shape[1]} features, not {self.size}: "
                "it must always return the same columns as when the policy was fitted."
            )
        return self.gain * features

    def familiar(self, states: States) -> np.ndarray:
        return np.ones(len(states.quantities), bool)

    def unknown(self, states: States) -> np.ndarray:
        return np.zeros(np.hstack(states).shape, bool)

    def frequencies(self, sample: States) -> np.ndarray:
        return np.zeros(0)

    def average(
        self, states: States, gaps: np.ndarray, frequencies: np.ndarray, weights: np.ndarray
    ) -> np.ndarray:
        return self(states) @ weights


def _checked(function: Callable[[States], Any], states: States) -> np.ndarray:
    features = np.asarray(function(states), float)
    rows = len(states.quantities)
    if features.ndim != 2 or len(features) != rows or not np.isfinite(features).all():
        raise NatacError(
            f"The feature function returned shape {features.shape} for {rows} rows, or NaN: "
            "return finite numbers of shape (rows, features)."
        )
    if not 0 < features.shape[1] <= MAX_DENSE_FEATURES:
        raise NatacError(
            f"The feature function returned {features.shape[1]} features: "
            f"return 1 to {MAX_DENSE_FEATURES}."
        )
    return features
