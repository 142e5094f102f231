"""Ridge regression in which each column earns its own penalty."""

from typing import NamedTuple

import numpy as np

MIN_ROWS = 80
"""With fewer rows than this, a model is a constant."""
RELEVANCE_ROUNDS = 6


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
    """The weights (columns, targets), and each row's prediction from the other folds."""
    features, (rows, size) = examples.features, examples.features.shape
    mean = features.sum(axis=0) / max(rows, 1)
    centred = np.hstack([features - mean, targets - targets.sum(axis=0) / max(rows, 1)])
    members = [examples.folds == fold for fold in range(examples.folds.max(initial=0) + 1)]
    products = np.array([own.T @ own for own in map(centred.__getitem__, members)])
    total = products.sum(axis=0)
    penalties = np.diag(_penalties(total - products[0], size, np.sum(~examples.held_out)))

    def solve(product: np.ndarray) -> np.ndarray:
        return np.linalg.solve(product[:size, :size] + penalties, product[:size, size:])

    weights, fitted = solve(total), np.zeros(targets.shape)
    for own, product in zip(members, products, strict=True):
        fitted[own] = centred[own, :size] @ solve(total - product)
    return weights, fitted + mean @ weights


def _penalties(product: np.ndarray, size: int, rows: int) -> np.ndarray:
    """MacKay's automatic relevance determination, which suits a few strong columns as well as
    many weak ones. `product` is ZᵀZ for Z = [features, targets]."""
    gram, moments, squares = product[:size, :size], product[:size, size:], product.diagonal()[size:]
    penalties = np.full(size, float(size))
    for _ in range(RELEVANCE_ROUNDS):
        inverse = np.linalg.inv(gram + np.diag(penalties))
        weights, used = inverse @ moments, 1 - penalties * inverse.diagonal()
        noise = (squares - (weights * moments).sum(axis=0)) / max(rows - used.sum(), 1)
        strength = (weights**2 / np.maximum(noise, 1e-12)).mean(axis=1)
        penalties = (used / np.maximum(strength, 1e-12)).clip(1, 1e9)
    return penalties
