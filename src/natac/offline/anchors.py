"""The states at which a policy is looked at, to turn Q into V."""

from abc import ABC, abstractmethod
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy import sparse

from natac.episodes import Log, States
from natac.policies.features.base import Features


class Anchors(ABC):
    def __init__(
        self, features: Features, states: States, allowed: np.ndarray, visits: np.ndarray
    ) -> None:
        self.states, self.allowed, self.visits = states, allowed, visits
        self.encoded = features(states)

    @property
    @abstractmethod
    def projection(self) -> Any:
        """(d, anchors): takes values at the anchors to the weights that fit them best."""

    @abstractmethod
    def averaging(self, policy: np.ndarray) -> Any:
        """(d, actions·d): takes Q's weights to those of V = Σπ·Q."""


class EveryState(Anchors):
    """For one-hot features, and exact: each state, once per action mask that it had."""

    @classmethod
    def of(cls, log: Log, features: Any) -> Self:
        found = []
        for shard in log.shards:
            state = features.index(shard.states).astype(">u4").view(np.uint8).reshape(-1, 4)
            found.append(_distinct(np.hstack([state, np.packbits(shard.allowed, axis=1)]), None))
        keys, visits = _distinct(*map(np.concatenate, zip(*found, strict=True)))
        index = keys[:, :4].copy().view(">u4").ravel().astype(int)
        allowed = np.unpackbits(keys[:, 4:], axis=1, count=shard.allowed.shape[1]).astype(bool)
        return cls(features, features.states.take(index), allowed, visits)

    @cached_property
    def projection(self) -> sparse.csr_array:
        weighted = self.encoded.T * self.visits
        return sparse.csr_array(weighted / weighted.sum(axis=1)[:, None])

    def averaging(self, policy: np.ndarray) -> sparse.csc_array:
        """One diagonal block per action."""
        shares = (self.projection @ policy).T
        actions, size = shares.shape
        entries = shares.ravel(), np.tile(np.arange(size), actions), np.arange(shares.size + 1)
        return sparse.csc_array(entries, shape=(size, shares.size))


class SampledStates(Anchors):
    @cached_property
    def projection(self) -> np.ndarray:
        weighted = self.encoded.T * self.visits
        gram = weighted @ self.encoded
        return np.linalg.solve(gram + 1e-3 * np.eye(len(gram)), weighted)

    def averaging(self, policy: np.ndarray) -> np.ndarray:
        size, actions = self.encoded.shape[1], policy.shape[1]
        # Only the departure from the mean over actions is fitted, so rare features lose nothing.
        departures = (policy - 1 / actions).T
        return np.hstack(
            [(self.projection * x) @ self.encoded + np.eye(size) / actions for x in departures]
        )


def _distinct(keys: np.ndarray, weights: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
    width = keys.shape[1]
    packed = keys.view(">u4" if width == 4 else f"S{width}").ravel()
    _, first, inverse = np.unique(packed, return_index=True, return_inverse=True)
    return keys[first], np.bincount(inverse, weights).astype(float)
