"""A log under dense features: its sums are matrix products, and its solves are direct."""

from functools import cached_property
from typing import Any

import numpy as np
from scipy.optimize import minimize

from natac.episodes import Rows
from natac.offline.lstd import Anchors, Lstd, Moments
from natac.offline.statistics import Folds, Statistics, logged_choices
from natac.policies.sampling import softmax
from natac.policies.tables.features.base import Linear

PLAIN_RIDGE = 1e-3
CLONING_RIDGE = 0.05
CLONING_ROWS = 20_000


class DenseLstd(Lstd):
    @cached_property
    def _inverse(self) -> np.ndarray:
        identity = np.eye(self.moments.gram.shape[1])
        return np.linalg.inv(self.moments.gram + (self.ridge + PLAIN_RIDGE) * identity)

    @cached_property
    def _to_mean(self) -> np.ndarray:
        mean = self._inverse.mean(axis=0)
        return np.linalg.inv(np.eye(len(mean)) - self.ridge * mean)

    @cached_property
    def _backup(self) -> np.ndarray:
        return self.regress(self.moments.flow)

    def regress(self, sums: np.ndarray) -> np.ndarray:
        own = self._inverse @ sums.reshape(*self.moments.rewards.shape, -1)
        mean = self._to_mean @ own.mean(axis=0)
        return (own + self.ridge * self._inverse @ mean).reshape(sums.shape)

    def uncertainty(self, encoded: Any) -> np.ndarray:
        return np.column_stack([np.vecdot(encoded @ inverse, encoded) for inverse in self._inverse])

    def _solve(self, averaging: Any, target: np.ndarray, guess: Any) -> np.ndarray:
        system = np.eye(len(target)) - self.gamma * averaging @ self._backup
        return np.linalg.solve(system, target)


class SampledStates(Anchors):
    @cached_property
    def projection(self) -> np.ndarray:
        weighted = self.encoded.T * self.visits
        gram = weighted @ self.encoded
        return np.linalg.solve(gram + PLAIN_RIDGE * np.eye(len(gram)), weighted)

    def averaging(self, policy: np.ndarray) -> np.ndarray:
        size, actions = self.encoded.shape[1], policy.shape[1]
        # Only the departure from the mean over actions is fitted, so rare features lose nothing.
        departures = (policy - 1 / actions).T
        return np.hstack(
            [(self.projection * x) @ self.encoded + np.eye(size) / actions for x in departures]
        )


class Products(Statistics):
    def lstd(self, moments: Moments, gamma: float, ridge: float) -> Lstd:
        return DenseLstd(moments, gamma, ridge)

    def _sum(self, rows: Rows, following: Rows) -> Moments:
        log, features, size = self.log, self.features, self.features.size
        encoded, weights = features(rows.states), self.weights(rows) * rows.mass
        ahead = None if log.one_step else features(following.states) * rows.linked[:, None]
        gram, flow = np.zeros((2, log.actions, size, size))
        rewards = np.zeros((log.actions, size))
        for action in np.unique(rows.action):
            taken = (rows.action == action) & rows.complete
            own = encoded[taken] * weights[taken, None]
            gram[action], rewards[action] = own.T @ encoded[taken], own.T @ rows.reward[taken]
            if ahead is not None:
                flow[action] = own.T @ ahead[taken]
        return Moments(gram, rewards, flow.reshape(-1, size))

    def anchors(self, folds: Folds) -> Anchors:
        rows = self.sample(folds).rows
        return SampledStates(
            rows.states, self.features(rows.states), rows.allowed, np.ones(len(rows))
        )

    def behaviour(self, folds: Folds) -> Linear:
        """By multinomial logistic regression, whitened so that it converges quickly."""
        sample, actions = self.sample(folds, CLONING_ROWS).rows, self.log.actions
        encoded, (chosen, bias) = self.features(sample.states), logged_choices(sample, actions)
        mass = sample.mass[:, None]
        gram = encoded.T @ (mass * encoded) / actions + CLONING_RIDGE * np.eye(self.features.size)
        spreads, axes = np.linalg.eigh(gram)
        whiten = axes / np.sqrt(spreads)
        white = encoded @ whiten

        def loss(flat: np.ndarray) -> tuple[float, np.ndarray]:
            weights = flat.reshape(-1, actions)
            probabilities = softmax(bias + white @ weights, sample.allowed)
            pull = CLONING_RIDGE * weights / spreads[:, None]
            value = (pull * weights).sum() / 2 - np.vdot(
                mass * chosen, np.log(probabilities + 1e-300)
            )
            return value, (white.T @ (mass * (probabilities - chosen)) + pull).ravel()

        start = np.zeros(len(whiten) * actions)
        options = {"maxiter": 40, "ftol": 1e-6}
        fitted = minimize(loss, start, jac=True, method="L-BFGS-B", options=options)
        return Linear(bias, whiten @ fitted.x.reshape(-1, actions))

    def td_kernel(self) -> Any:
        from natac.offline.n_step_td import DENSE

        return DENSE
