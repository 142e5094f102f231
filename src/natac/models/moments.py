"""Means and spreads of rows that each have a mass."""

from typing import Any

import numpy as np


def mean_of(values: np.ndarray, mass: np.ndarray) -> Any:
    """Over the rows. It is 0 if there are none."""
    return mass @ values / (mass.sum() or 1)


def spread_of(values: np.ndarray, mass: np.ndarray) -> float:
    return float(np.sqrt(mean_of((values - mean_of(values, mass)) ** 2, mass)))
