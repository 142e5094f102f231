"""The states at which a policy is looked at, to turn Q into V."""

from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from natac.episodes import Log, Rows, States
from natac.offline.features import Features, OneHot


class Anchors:
    """For one-hot features: every state, once per action mask that it had. Otherwise a sample."""

    def __init__(
        self, features: Features, states: States, allowed: np.ndarray, visits: np.ndarray
    ) -> None:
        self.states, self.allowed, self.visits = states, allowed, visits
        self.encoded = features(states)

    @classmethod
    def from_sample(cls, features: Features, sample: Rows) -> "Anchors":
        return cls(features, sample.states, sample.allowed, np.ones(len(sample)))

    @classmethod
    def every_state(cls, features: OneHot, log: Log) -> "Anchors":
        found = []
        for shard in log.shards:
            state = features.index(shard.states).astype(">u4").view(np.uint8).reshape(-1, 4)
            found.append(_distinct(np.hstack([state, np.packbits(shard.allowed, axis=1)]), None))
        keys, visits = _distinct(*map(np.concatenate, zip(*found, strict=True)))
        index = keys[:, :4].copy().view(">u4").ravel().astype(int)
        allowed = np.unpackbits(keys[:, 4:], axis=1, count=shard.allowed.shape[1]).astype(bool)
        return cls(features, features.states.take(index), allowed, visits)

    @cached_property
    def fitter(self) -> Any:
        """(d, anchors): takes values at the anchors to the weights that fit them best."""
        weighted = self.encoded.T * self.visits
        if sparse.issparse(weighted):
            return sparse.csr_array(weighted / weighted.sum(axis=1)[:, None])
        gram = weighted @ self.encoded
        return np.linalg.solve(gram + 1e-3 * np.eye(len(gram)), weighted)

    def averaging(self, policy: np.ndarray) -> Any:
        """(d, actions·d): takes Q's weights to those of V = Σπ·Q. Exact for one-hot features."""
        size, actions = self.encoded.shape[1], policy.shape[1]
        if sparse.issparse(self.encoded):
            return diagonal_blocks((self.fitter @ policy).T)
        # Only the departure from the mean over actions is fitted, so rare features lose nothing.
        departures = (policy - 1 / actions).T
        return np.hstack(
            [(self.fitter * x) @ self.encoded + np.eye(size) / actions for x in departures]
        )


def diagonal_blocks(shares: np.ndarray) -> sparse.csc_array:
    """(actions, d) to the (d, actions·d) matrix that has one diagonal block per action."""
    actions, size = shares.shape
    entries = shares.ravel(), np.tile(np.arange(size), actions), np.arange(shares.size + 1)
    return sparse.csc_array(entries, shape=(size, shares.size))


def _distinct(keys: np.ndarray, weights: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
    width = keys.shape[1]
    packed = keys.view(">u4" if width == 4 else f"S{width}").ravel()
    _, first, inverse = np.unique(packed, return_index=True, return_inverse=True)
    return keys[first], np.bincount(inverse, weights).astype(float)
