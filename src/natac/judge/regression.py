"""Boosted trees for a number, for a number under each action, and for the logged action.

Trees find thresholds, but are slow to add up many small effects. So each model also gets the
ridge regression of its target as a column.
"""

from itertools import islice
from typing import Any

import numpy as np
from scipy.optimize import minimize, nnls
from scipy.special import log_softmax
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor

from natac.judge.linear import MIN_ROWS, Examples, ridge

# These were set on the families that benchmarks/confounded_logs.py does not mark as held out.
TREES = {
    "learning_rate": 0.25,
    "max_leaf_nodes": 8,
    "l2_regularization": 3.0,
    "early_stopping": True,
    "n_iter_no_change": 5,
    "tol": 1e-4,
    "random_state": 0,
}
MAX_STRETCH = 1.25
MAX_ROUNDS = 150
MAX_CLASSIFIER_TREES = 900
MODELLED_ACTIONS = 12
MODELLED_CLASSES = 30


class _Boosted:
    """A scikit-learn model, cut back to the round that did best on the held-out rows."""

    def __init__(self, model: Any, examples: Examples, target: np.ndarray, linear: np.ndarray):
        self._weights, fitted = ridge(examples, linear)
        matrix, held_out = np.hstack([fitted, examples.features]), examples.held_out
        self.held_out, self.centre = matrix[held_out], fitted.mean(axis=0)
        self._model = model.fit(
            matrix[~held_out], target[~held_out], X_val=self.held_out, y_val=target[held_out]
        )
        self.rounds = int(np.argmax(model.validation_score_))

    def with_linear(self, features: np.ndarray) -> np.ndarray:
        return np.hstack([features @ self._weights, features])

    def __call__(self, matrix: np.ndarray, method: str) -> np.ndarray:
        return next(islice(getattr(self._model, method)(matrix), self.rounds - 1, None))


class Regression:
    def __init__(self, examples: Examples, target: np.ndarray) -> None:
        self._mean, self._trees = target.sum() / max(len(target), 1), None
        if not examples.enough or target.std() <= 1e-9 * abs(self._mean):
            return
        scaled = (target - self._mean) / target.std()
        model = HistGradientBoostingRegressor(max_iter=MAX_ROUNDS, **TREES)
        trees = _Boosted(model, examples, scaled, scaled[:, None])
        if trees.rounds:
            # Stopping early leaves trees timid, and so leaves confounding in: stretch them.
            blend = nnls(_trees_and_linear(trees, trees.held_out), scaled[examples.held_out])[0]
            self._trees, self._blend = (
                trees,
                target.std() * blend / max(1, blend.sum() / MAX_STRETCH),
            )

    def __call__(self, features: np.ndarray) -> np.ndarray:
        if self._trees is None:
            return np.full(len(features), self._mean)
        parts = _trees_and_linear(self._trees, self._trees.with_linear(features))
        return self._mean + parts @ self._blend


def _trees_and_linear(trees: _Boosted, matrix: np.ndarray) -> np.ndarray:
    return np.column_stack([trees(matrix, "staged_predict"), matrix[:, 0] - trees.centre])


class ByAction:
    """One model that all actions share, and one for each action on what the first leaves over.

    Only the actions of the highest `priority` get trees of their own. The rest get a mean.
    """

    def __init__(
        self, examples: Examples, target: np.ndarray, action: np.ndarray, priority: np.ndarray
    ) -> None:
        self._shared = Regression(examples, target)
        rest, size = target - self._shared(examples.features), len(priority)
        self._means = np.bincount(action, rest, size) / (np.bincount(action, minlength=size) + 3)
        self._own = {
            own: Regression(examples.take(action == own), rest[action == own] - self._means[own])
            for own in np.argsort(-priority, stable=True)[:MODELLED_ACTIONS]
            if priority[own] > 0 and np.sum(action == own) >= MIN_ROWS
        }

    def __call__(self, features: np.ndarray) -> np.ndarray:
        """(rows, actions)"""
        table = self._shared(features)[:, None] + self._means
        for action, model in self._own.items():
            table[:, action] += model(features)
        return table


class Logger:
    """The logging policy. Actions that are rare or of low `priority` share one class."""

    def __init__(self, examples: Examples, action: np.ndarray, priority: np.ndarray) -> None:
        size = len(priority)
        self._shares = (np.bincount(action, minlength=size) + 0.1) / (len(action) + 0.1 * size)
        common = np.bincount(action[~examples.held_out], minlength=size) >= 5
        own = [x for x in np.argsort(-priority, stable=True) if common[x]][:MODELLED_CLASSES]
        self._class = np.full(size, len(own))
        self._class[own] = np.arange(len(own))
        if own and np.sum(self._class[action[~examples.held_out]] == len(own)) < 5:
            self._class = np.minimum(self._class, len(own) - 1)
        self._usual, self._trees = np.bincount(self._class, self._shares), None
        classes = len(self._usual)
        if classes > 1 and examples.enough:
            rounds = min(MAX_ROUNDS, MAX_CLASSIFIER_TREES // classes)
            model = HistGradientBoostingClassifier(max_iter=rounds, **TREES)
            target = self._class[action]
            trees = _Boosted(model, examples, target, np.eye(classes)[target])
            if trees.rounds:
                self._trees, held_out = trees, examples.held_out
                self._blend = _likeliest_blend(
                    _logits(trees, trees.held_out, self._usual), self._usual, target[held_out]
                )

    def __call__(self, features: np.ndarray, allowed: np.ndarray) -> np.ndarray:
        """(rows, actions)"""
        shares = np.tile(self._shares, (len(features), 1))
        if self._trees is not None:
            logits = (
                _logits(self._trees, self._trees.with_linear(features), self._usual) @ self._blend
            )
            shares *= np.exp(logits - logits.max(axis=1, keepdims=True))[:, self._class]
        if allowed.shape[1]:
            shares = (shares + 1e-12) * allowed
        return shares / shares.sum(axis=1, keepdims=True)


def _logits(trees: _Boosted, matrix: np.ndarray, usual: np.ndarray) -> np.ndarray:
    """(rows, classes, 2): how the trees, and the line, move the log of each class's share."""
    by_trees = np.log(trees(matrix, "staged_predict_proba").clip(1e-9) / usual)
    return np.dstack([by_trees, (matrix[:, : len(usual)] - trees.centre) / usual])


def _likeliest_blend(logits: np.ndarray, usual: np.ndarray, target: np.ndarray) -> np.ndarray:
    def loss(blend: np.ndarray) -> float:
        mixed = log_softmax(np.log(usual) + logits @ blend, axis=1)
        return -mixed[np.arange(len(target)), target].mean()

    return minimize(loss, [1, 0], bounds=[(0, MAX_STRETCH)] * 2, tol=1e-5).x
