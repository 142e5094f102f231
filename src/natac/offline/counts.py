"""A log under one-hot features: its sums are counts, and its solves are sparse."""

from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import LinearOperator, gmres

from natac.episodes import Chunk, Rows
from natac.errors import warn
from natac.offline.heterogeneity import credence
from natac.offline.lstd import Anchors, Lstd, Moments, Values
from natac.offline.statistics import PRIOR_COUNT, Folds, Statistics, logged_choices
from natac.policies.tables.features.base import Linear
from natac.policies.tables.features.one_hot import OneHot, one_hot

NEVER = 1e-12
BACKFITS = 20


class CountLstd(Lstd):
    """An untried action gets its state's mean, an unseen state the overall."""

    @cached_property
    def _inverse(self) -> np.ndarray:
        return 1 / (self.moments.gram + self.ridge)

    @cached_property
    def _state_weight(self) -> np.ndarray:
        return self.ridge * (self.moments.gram * self._inverse).sum(axis=0)

    def regress(self, sums: np.ndarray) -> np.ndarray:
        own = sums.reshape(self._inverse.shape) * self._inverse
        state_sum, faint = self.ridge * own.sum(axis=0), 1e-6 * self.ridge
        shrink = 1 / (self._state_weight + faint)
        overall = state_sum @ shrink / max(self._state_weight @ shrink, faint)
        state_mean = (state_sum + faint * overall) * shrink
        return (own + self.ridge * state_mean * self._inverse).ravel()

    def uncertainty(self, encoded: Any) -> np.ndarray:
        return encoded @ self._inverse.T

    def _solve(self, averaging: Any, target: np.ndarray, guess: Any) -> np.ndarray:
        def product(vector: np.ndarray) -> np.ndarray:
            return vector - self.gamma * (averaging @ self.regress(self.moments.flow @ vector))

        system = LinearOperator((len(target),) * 2, product, dtype=float)
        solution, unconverged = gmres(system, target, guess, rtol=1e-7, restart=50, maxiter=100)
        if unconverged:
            warn("The critic's solve did not converge, so the policy may be poor: lower --gamma.")
        return solution


class PooledMeans(CountLstd):
    """With no future, Q is each pair's mean reward. It is shrunk by empirical Bayes towards the sum
    of a state's part and an action's, under which one action is best in every state."""

    def __init__(self, moments: Moments, gamma: float, ridge: float) -> None:
        super().__init__(moments, gamma, ridge)
        counts, sums = moments.gram, moments.rewards
        by_action, tried = np.zeros((len(counts), 1)), counts > 0
        for _ in range(BACKFITS):
            by_state = (sums - counts * by_action).sum(axis=0) / (counts.sum(axis=0) + 1e-9)
            by_action = (sums - counts * by_state).sum(axis=1, keepdims=True)
            by_action /= counts.sum(axis=1, keepdims=True) + ridge
        additive, means = by_state + by_action, sums / np.where(tried, counts, 1)

        degrees = max(tried.sum() - tried.any(axis=0).sum() - tried.any(axis=1).sum() + 1, 1)
        noise = max(moments.squares - np.vdot(sums, means), 1e-100) / max(
            counts.sum() - tried.sum(), 1
        )
        chi_square = np.vdot(counts, (means - additive) ** 2) / noise
        z = (2 * chi_square) ** 0.5 - (2 * degrees - 1) ** 0.5  # Fisher's approximation
        interaction = (
            credence(z) * max(chi_square - degrees, 0) / degrees * tried.sum() / counts.sum()
        )
        prior_rows = max(ridge, 1 / max(interaction, 1e-9))
        kept = counts / (counts + prior_rows)
        unpooled = self.regress(sums.ravel()).reshape(sums.shape)
        self._q = np.where(tried, additive + kept * (means - additive), unpooled)
        shared = (1 - kept) ** 2 / (counts.sum(axis=1, keepdims=True) + ridge)
        self._variance = np.where(tried, 1 / (counts + prior_rows) + shared, 1 / ridge)

    def values(self, averaging: Any, guess: np.ndarray | None = None) -> Values:
        return Values(self._by_action(self._q), averaging @ self._q.ravel())

    def uncertainty(self, encoded: Any) -> np.ndarray:
        return encoded @ self._variance.T


class EveryState(Anchors):
    """Each state, once per action mask that it had, so that averaging is exact."""

    @cached_property
    def projection(self) -> sparse.csr_array:
        weighted = self.encoded.T * self.visits
        return sparse.csr_array(weighted / weighted.sum(axis=1)[:, None])

    def averaging(self, policy: np.ndarray) -> sparse.csc_array:
        """One diagonal block per action."""
        probabilities = (self.projection @ policy).T
        actions, size = probabilities.shape
        entries = (
            probabilities.ravel(),
            np.tile(np.arange(size), actions),
            np.arange(probabilities.size + 1),
        )
        return sparse.csc_array(entries, shape=(size, probabilities.size))


class Counts(Statistics):
    features: OneHot

    def lstd(self, moments: Moments, gamma: float, ridge: float) -> Lstd:
        return (PooledMeans if self.log.one_step else CountLstd)(moments, gamma, ridge)

    def _sum(self, rows: Rows, following: Rows) -> Moments:
        log, features, size = self.log, self.features, self.features.size
        state, cells = features.index(rows.states), log.actions * size
        pair = rows.action.astype(int) * size + state
        weights = self.weights(rows) * rows.mass * rows.complete

        def tally(values: Any) -> np.ndarray:
            return np.bincount(pair, values * weights, cells).reshape(log.actions, size)

        links = pair[rows.linked], features.index(following.states)[rows.linked]
        by_state = one_hot(np.where(rows.complete, state, -1), size).T
        propensity = rows.propensity.sum(axis=1)
        offered = rows.allowed if rows.allowed.shape[1] else np.ones((len(rows), 1))
        return Moments(
            gram=tally(1.0),
            rewards=tally(rows.reward),
            flow=sparse.csr_array((weights[rows.linked], links), shape=(cells, size)),
            offered=by_state @ (offered * rows.mass[:, None]),
            distribution=by_state @ (rows.distribution * rows.mass[:, None]),
            propensity_powers=np.array([tally(propensity), tally(propensity**2)]),
            squares=weights @ rows.reward**2,
        )

    def sample(self, folds: Folds, most: int | None = None) -> Chunk:
        """All of it, since a row costs so little."""
        return super().sample(folds, most)

    def anchors(self, folds: Folds) -> Anchors:
        return self._every_state

    @cached_property
    def _every_state(self) -> EveryState:
        found = []
        for shard in self.log.shards:
            state = self.features.index(shard.states).astype(">u4").view(np.uint8).reshape(-1, 4)
            found.append(_distinct(np.hstack([state, np.packbits(shard.allowed, axis=1)]), None))
        keys, visits = _distinct(*map(np.concatenate, zip(*found, strict=True)))
        index = keys[:, :4].copy().view(">u4").ravel().astype(int)
        allowed = np.unpackbits(keys[:, 4:], axis=1, count=shard.allowed.shape[1]).astype(bool)
        states = self.features.states.take(index)
        return EveryState(states, self.features(states), allowed, visits)

    def behaviour(self, folds: Folds) -> Linear:
        moments, sample, actions = self.moments(folds), self.sample(folds).rows, self.log.actions
        _, bias = logged_choices(sample, actions)
        counts, offered = moments.gram.T, moments.offered
        probabilities = (counts + PRIOR_COUNT) / (offered + PRIOR_COUNT * actions)
        if sample.distribution.shape[1]:
            probabilities = np.where(
                offered > 0, moments.distribution / np.maximum(offered, 1), probabilities
            )
        elif sample.propensity.shape[1]:
            probabilities = _from_propensities(moments, probabilities)
        seen = counts.any(axis=1, keepdims=True)
        return Linear(bias, np.where(seen, np.log(np.maximum(probabilities, NEVER)) - bias, 0))

    def td_kernel(self) -> Any:
        from natac.offline.n_step_td import ONE_HOT

        return ONE_HOT


def _from_propensities(moments: Moments, estimated: np.ndarray) -> np.ndarray:
    """Where each action always had the same propensity, take it. Untried ones share the rest."""
    counts = moments.gram.T
    mean, square = (moments.propensity_powers / np.maximum(moments.gram, 1)).transpose(0, 2, 1)
    untried = counts == 0
    rest = (1 - mean.sum(axis=1, keepdims=True)) / np.maximum(untried.sum(axis=1), 1)[:, None]
    steady = (square - mean**2 < 1e-9).all(axis=1, keepdims=True) & (rest > -1e-3)
    return np.where(steady, np.where(untried, rest, mean), estimated)


def _distinct(keys: np.ndarray, weights: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
    width = keys.shape[1]
    packed = keys.view(">u4" if width == 4 else f"S{width}").ravel()
    _, first, inverse = np.unique(packed, return_index=True, return_inverse=True)
    return keys[first], np.bincount(inverse, weights).astype(float)
