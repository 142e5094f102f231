"""What was known at a decision besides its state: the step, and the log's context columns.

The policy never sees them. The critic's baseline does, which takes out their noise, and their
confounding.
"""

import numpy as np

from natac.episodes import Chunk, Log, Rows
from natac.models.design import content_keys
from natac.offline.baseline import Sides

STEP_KNOTS = 12
COMMON_LEVELS = 60


def lateness(log: Log, sample: Chunk) -> Sides:
    """The step, from 0 to 1 at the longest episode's last. It is 0 in a continuing log."""
    last = np.inf if log.continuing else max(sample.rows.step.max(), 1)
    return Sides(*(np.minimum(side.step / last, 1) for side in sample))


def covariates(log: Log, sample: Chunk) -> Sides:
    """As columns with a spread of 1 at most."""
    mean, spread = _mean_and_spread(sample.rows.context_quantities)
    levels, late = _common_levels(sample.rows.context_categories), lateness(log, sample)
    knots = np.unique(np.quantile(late.here, np.linspace(0, 1, STEP_KNOTS), method="nearest"))

    def columns(rows: Rows, late: np.ndarray) -> np.ndarray:
        parts = [
            np.nan_to_num((rows.context_quantities - mean) / spread).clip(-6, 6),
            rows.context_categories[:, levels[:, 0]] == levels[:, 1],
        ]
        if len(knots) > 1:
            parts += [late, *(np.interp(late, knots, peak) for peak in np.eye(len(knots)))]
        return np.column_stack(parts).astype(np.float32)

    here, following = map(columns, sample, late)
    order = np.argsort(content_keys(here))
    return Sides(here[:, order], following[:, order])


def _mean_and_spread(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    values = np.where(np.isnan(values).all(axis=0), 0, values)
    spread = np.nanstd(values, axis=0)
    return np.nanmean(values, axis=0), np.where(spread > 0, spread, 1)


def _common_levels(categories: np.ndarray) -> np.ndarray:
    """(flags, 2): a column, and a code in it."""
    found = [
        (-count, column, code)
        for column, codes in enumerate(categories.T)
        for code, count in zip(*np.unique(codes, return_counts=True), strict=True)
    ]
    return np.array(sorted(found)[:COMMON_LEVELS], int).reshape(-1, 3)[:, 1:]
