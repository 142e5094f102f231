"""Boosted trees for a number, for a number under each action, and for the logged action.

Trees find thresholds, but are slow to add up many small effects. So each model also gets the
ridge regression of its target as a column.
"""

from itertools import islice
from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import nnls
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor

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
MIN_ROWS = 80
"""With fewer rows than this, a model is a constant."""
MAX_ROUNDS = 150
MAX_CLASSIFIER_TREES = 900
MODELLED_ACTIONS = 12
MODELLED_CLASSES = 30


class Examples(NamedTuple):
    features: np.ndarray
    folds: np.ndarray
    """Of whole episodes. Fold 0 is held out, to say when boosting stops."""

    def take(self, rows: np.ndarray) -> "Examples":
        return Examples(self.features[rows], self.folds[rows])

    @property
    def held_out(self) -> np.ndarray:
        return self.folds == 0

    @property
    def enough(self) -> bool:
        rows, columns = self.features.shape
        return columns > 0 and rows >= MIN_ROWS and 5 <= self.held_out.sum() <= rows - 20


def ridge(examples: Examples, targets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The weights, and each row's prediction from the other folds."""
    features, size = examples.features, examples.features.shape[1]
    mean = features.sum(axis=0) / max(len(features), 1)
    centred = np.hstack([features - mean, targets - targets.sum(axis=0) / max(len(targets), 1)])
    members = [examples.folds == fold for fold in np.unique(examples.folds)]
    products = [own.T @ own for own in map(centred.__getitem__, members)]
    total = sum(products, size * np.eye(centred.shape[1]))

    def solve(product: np.ndarray) -> np.ndarray:
        return np.linalg.solve(product[:size, :size], product[:size, size:])

    weights, fitted = solve(total), np.zeros(targets.shape)
    for own, product in zip(members, products, strict=True):
        fitted[own] = centred[own, :size] @ solve(total - product)
    return weights, fitted + mean @ weights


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
        classes, self._trees = self._class.max() + 1, None
        if classes > 1 and examples.enough:
            rounds = min(MAX_ROUNDS, MAX_CLASSIFIER_TREES // classes)
            model = HistGradientBoostingClassifier(max_iter=rounds, **TREES)
            target = self._class[action]
            trees = _Boosted(model, examples, target, np.eye(classes)[target, int(classes == 2) :])
            self._trees = trees if trees.rounds else None

    def __call__(self, features: np.ndarray, allowed: np.ndarray) -> np.ndarray:
        """(rows, actions)"""
        shares = np.tile(self._shares, (len(features), 1))
        if self._trees is not None:
            by_class = self._trees(self._trees.with_linear(features), "staged_predict_proba")
            within_class = self._shares / np.bincount(self._class, self._shares)[self._class]
            shares = by_class[:, self._class] * within_class
        if allowed.shape[1]:
            shares = (shares + 1e-12) * allowed
        return shares / shares.sum(axis=1, keepdims=True)
