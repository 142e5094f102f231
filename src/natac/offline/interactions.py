"""Pairs of columns that matter only together. Trees miss them, since neither split gains alone."""

from dataclasses import replace

import numpy as np

from natac.policies.tables.features import Radial

MOST_PAIRS = 8
MOST_CONTRASTS = 12


def with_telling_pairs(
    features: Radial, matrix: np.ndarray, effects: np.ndarray, mass: np.ndarray
) -> Radial:
    """The `matrix` begins with the features. Each pair's product becomes one more."""
    columns = features.plain_columns
    pairs = columns[telling_pairs(matrix[:, columns], effects, mass)]
    products = (matrix[:, pairs] / features.gains[pairs]).prod(axis=2)
    gains = (features.size * (products**2).mean(axis=0) + 1e-6) ** -0.5
    pairs = np.vstack([features.pairs, features.pairs[pairs, 1]])
    return replace(features, pairs=pairs, gains=np.append(features.gains, gains))


def telling_pairs(columns: np.ndarray, effects: np.ndarray, mass: np.ndarray) -> np.ndarray:
    """(pairs, 2): those whose product goes with one of the `effects` (rows, contrasts) by more
    than the best of so many pairs would by chance."""
    size = columns.shape[1]
    if size < 2:
        return np.zeros((0, 2), int)
    effects = effects[:, np.argsort(-effects.var(axis=0), stable=True)[:MOST_CONTRASTS]]
    scaled = ((columns - columns.mean(axis=0)) / (columns.std(axis=0) + 1e-9)).clip(-2, 2)
    squares, line = scaled**2, np.pad(scaled, ((0, 0), (1, 0)), constant_values=1)
    effects = (effects / (effects.std(axis=0) + 1e-100)).astype(scaled.dtype)
    weights = mass[:, None].astype(scaled.dtype)
    weighted = (weights * line).T
    left_over = effects - line @ np.linalg.solve(
        weighted @ line + np.eye(size + 1), weighted @ effects
    )
    z = np.zeros((size, size))
    for effect in left_over.T[:, :, None].astype(scaled.dtype):
        variance = (squares * (weights * effect**2)).T @ squares
        z = np.maximum(z, abs((scaled * (weights * effect)).T @ scaled) / np.sqrt(variance + 1e-9))
    pairs = np.column_stack(np.triu_indices(size, 1))
    z = z[*pairs.T]
    best = np.argsort(-z, stable=True)[:MOST_PAIRS]
    return pairs[best[z[best] > np.sqrt(2 * np.log(size**2 * effects.shape[1] / 2 + 100))]]
