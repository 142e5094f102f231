"""The part of Q that all actions share: the mean target in a state, under the behaviour policy."""

from typing import NamedTuple

import numpy as np

from natac.episodes import Rows
from natac.models.stack import Examples, regress

VALUE_RIDGE = 0.01
REFINEMENTS = 4
SLICE_ROWS = 8192


class Sides(NamedTuple):
    """Something of each row's state, and of the state that it led to. One step has no next."""

    here: np.ndarray
    next: np.ndarray


class Baseline(NamedTuple):
    """It serves the learner alone, so only its values in the sample are kept."""

    values: Sides
    residuals: np.ndarray
    """The targets less the values."""


def refit(baseline: Sides, targets: np.ndarray, examples: Examples, ahead: np.ndarray) -> Baseline:
    """Add to the baseline what it lacks of the targets. `ahead` is the next states' matrix."""
    change = regress(examples, (targets - baseline.here)[:, None])
    here = baseline.here + change(examples.matrix, examples.folds)[:, 0]
    following = baseline.next + change(ahead, examples.folds[: len(ahead)])[:, 0]
    return Baseline(Sides(here, following), targets - here)


def logged_values(rows: Rows, matrices: Sides, lateness: Sides, gamma: float) -> Sides:
    """V of π_b by LSTD, which reaches across a whole episode at once. The columns come a
    second time with `lateness`, since what a state is worth changes as a fixed end draws near."""

    def basis(side: int, part: slice) -> np.ndarray:
        plain = matrices[side][part].astype(float)
        return np.hstack([plain, plain * lateness[side][part, None] ** 2])

    size, discount = matrices.here.shape[1], min(gamma, 1 - 1e-6) * rows.linked[:, None]
    system, rewards, mass = VALUE_RIDGE * np.eye(2 * size), np.zeros(2 * size), rows.mass
    for start in range(0, len(rows), SLICE_ROWS):
        here = basis(0, part := slice(start, start + SLICE_ROWS))
        weighted = here.T * mass[part]
        system += weighted @ (here - discount[part] * basis(1, part))
        rewards += weighted @ rows.reward[part]
    weights = np.zeros(2 * size)
    for _ in range(REFINEMENTS):  # Or the ridge would leave an error in step with the mean reward.
        weights = np.linalg.solve(system, rewards + VALUE_RIDGE * weights)
    plain, late = np.split(weights, 2)
    return Sides(*(x @ plain + x @ late * t**2 for x, t in zip(matrices, lateness, strict=True)))
