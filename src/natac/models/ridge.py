"""Ridge regression that sets each column's penalty from the data."""

from collections.abc import Sequence

import numpy as np

ROUNDS = 6
POOLING = 5.0
"""How firmly a column's penalty is held to the common one. Set on the tuning tables."""
SLICE_ROWS = 4096


def ridge(
    matrix: np.ndarray,
    targets: np.ndarray,
    root_weights: np.ndarray,
    folds: np.ndarray,
    held_out: Sequence[int],
    blocks: Sequence[int] = (),
    mass: np.ndarray | None = None,
) -> np.ndarray:
    """(held-out folds, columns, targets): the weights fitted without each of those folds.

    It minimises Σ mass·(target − root_weight · matrix @ weights)², where a row's mass is how many
    rows it stands for. Columns of a kind share their evidence: `blocks` are where each further
    kind begins.
    """
    size, mass = matrix.shape[1], np.ones(len(matrix)) if mass is None else mass
    root_weights, targets = root_weights * mass**0.5, targets * mass[:, None] ** 0.5
    by_fold = np.zeros((len(held_out) + 1, size + targets.shape[1], size + targets.shape[1]))
    places = np.select([folds == fold for fold in held_out], range(len(held_out)), len(held_out))
    for place, products in enumerate(by_fold):
        members = np.flatnonzero(places == place)
        for start in range(0, len(members), SLICE_ROWS):
            rows = members[start : start + SLICE_ROWS]
            joined = np.hstack([matrix[rows] * root_weights[rows, None], targets[rows]])
            products += joined.T @ joined
    training = by_fold.sum(axis=0) - by_fold[:-1]
    grams, weights = training[:, :size, :size], []
    kinds = np.searchsorted(blocks, np.arange(size), side="right")
    for target in range(size, training.shape[1]):
        moments, square = training[:, :size, target], training[0, target, target]
        penalties = _penalties(grams[0], moments[0], square, mass[places > 0].sum(), kinds)
        weights.append(np.linalg.solve(grams + np.diag(penalties), moments[..., None]))
    return np.concatenate(weights, axis=2)


def ridge_on_all(
    matrix: np.ndarray,
    target: np.ndarray,
    root_weights: np.ndarray,
    blocks: Sequence[int] = (),
    mass: np.ndarray | None = None,
) -> np.ndarray:
    """(columns,), with no row held out."""
    if not matrix.size:
        return np.zeros(matrix.shape[1])
    folds = np.zeros(len(matrix))
    return ridge(matrix, target[:, None], root_weights, folds, [-1], blocks, mass)[0, :, 0]


def _penalties(
    gram: np.ndarray, moments: np.ndarray, square: float, rows: float, kinds: np.ndarray
) -> np.ndarray:
    """By MacKay's evidence updates, with each column's pooled towards that of its kind."""
    scale = gram.trace() / max(rows, 1) + 1e-12
    penalties = np.full(len(gram), scale)
    for _ in range(ROUNDS):
        inverse = np.linalg.inv(gram + np.diag(penalties))
        weights, used = inverse @ moments, (1 - penalties * inverse.diagonal()).clip(1e-12)
        noise = max(square - weights @ moments, 1e-9 * square, 1e-100) / max(rows - used.sum(), 1)
        strengths = weights**2 / noise + 1e-100
        pooled = np.bincount(kinds, strengths)[kinds] / np.bincount(kinds, used)[kinds]
        penalties = (used + POOLING) / (strengths + POOLING * pooled)
        penalties = penalties.clip(1e-4 * scale, 1e12 * scale)
    return penalties
