"""Columns whose values repeat: each level's mean, and whether a number is only a level's name."""

from typing import NamedTuple

import numpy as np

FEW_LEVELS = 12


def level_means(codes: np.ndarray, targets: np.ndarray, size: int) -> np.ndarray:
    """(size, targets): each level's departure from the mean, shrunk by empirical Bayes."""
    counts = np.bincount(codes, minlength=size)[:, None]
    levels = np.count_nonzero(counts)
    if len(codes) <= levels:
        return np.zeros((size, targets.shape[1]))
    centred = targets - targets.mean(axis=0)
    sums = level_sums(codes, centred, size)
    explained = (sums**2 / np.maximum(counts, 1)).sum(axis=0)
    within = np.maximum((centred**2).sum(axis=0) - explained, 0) / (len(codes) - levels)
    between = np.maximum((explained - levels * within) / len(codes), 1e-3 * within)
    return sums / (counts + (within + 1e-300) / (between + 1e-300) + 1e-9)


def level_sums(codes: np.ndarray, values: np.ndarray, size: int = 0) -> np.ndarray:
    size = max(size, codes.max(initial=-1) + 1)
    return (
        np.array([np.bincount(codes, x, size) for x in values.T]).reshape(values.shape[1], size).T
    )


class Agreement(NamedTuple):
    """How alike the rows of one level are, in standard errors from chance, for each target."""

    z: np.ndarray
    is_smooth: np.ndarray
    """Whether neighbouring levels are nearly as alike, as ages are and shops' numbers are not."""

    @classmethod
    def of(cls, values: np.ndarray, targets: np.ndarray) -> "Agreement":
        """It compares the products of two rows' targets, within a level and across neighbours."""
        codes = np.unique(values, return_inverse=True)[1]
        centred, counts = targets - targets.mean(axis=0), np.bincount(codes)[:, None]
        sums, squares, fourths = (
            level_sums(codes, centred**n) / counts ** (n / 2) for n in (1, 2, 4)
        )
        within, across = (sums**2 - squares).sum(axis=0), (sums[1:] * sums[:-1]).sum(axis=0)
        noise = np.sqrt(2 * np.maximum(squares**2 - fourths, 0).sum(axis=0)) + 1e-100
        return cls(within / noise, across > within / 2)

    def marks_an_id(self, z: float) -> np.ndarray:
        return (self.z > z) & ~self.is_smooth
