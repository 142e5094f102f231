"""The logged amounts in fine cells, and a kernel that says which cells stand for an amount."""

import numpy as np

from natac.logs.amounts import Counts, nearest, without_holes

CELLS = 96
KNOTS = 201
LESS_SKEWED = 0.1
JUMP_BANDWIDTHS = 1.5


class Cells:
    """First come narrow stretches of a scale, and then a cell for each point mass.

    The scale is the amount, or its logarithm if that is less skewed, with holes cut short.
    """

    def __init__(self, amounts: np.ndarray) -> None:
        counts = Counts().including(amounts)
        is_mass = counts.is_mass & (np.sum(~counts.is_mass) > 1)
        self.masses, rest = counts.values[is_mass], counts.take(~is_mass)
        self._logged, self._knots = rest.values, rest.quantiles(np.linspace(0, 1, KNOTS))
        self._in_logs = self._knots[0] > 0 and (
            _skew(np.log(self._knots)) < _skew(self._knots) - LESS_SKEWED
        )
        gaps = without_holes(np.diff(self._uncut(self._knots)))
        self._step = gaps.sum() / CELLS or 1.0
        self._places = np.append(0, gaps.cumsum()) / self._step

        places = self.place(rest.values)
        cell = np.unique(np.minimum(places, CELLS - 1).astype(int), return_inverse=True)[1]
        self.centres = np.bincount(cell, rest.rows * places) / np.bincount(cell, rest.rows)
        self.widths = np.gradient(self.centres) if len(self.centres) > 1 else np.ones(1)

    def __len__(self) -> int:
        return len(self.centres) + len(self.masses)

    def _uncut(self, amounts: np.ndarray) -> np.ndarray:
        return np.log(np.maximum(amounts, 1e-300)) if self._in_logs else amounts

    def place(self, amounts: np.ndarray) -> np.ndarray:
        """On the scale, from 0 to `CELLS`."""
        return np.interp(self._uncut(amounts), self._uncut(self._knots), self._places)

    def at_mass(self, amounts: np.ndarray) -> np.ndarray:
        """(amounts, masses)"""
        return amounts[:, None] == self.masses

    def of(self, amounts: np.ndarray) -> np.ndarray:
        at_mass, stretch = self.at_mass(amounts), nearest(self.centres, self.place(amounts))
        own = at_mass @ np.arange(len(self.centres), len(self))
        return np.where(at_mass.any(axis=1), own, stretch)

    def kernel(self, amounts: np.ndarray, bandwidth: float, sharpness: float = 1.0) -> np.ndarray:
        """(amounts, cells). A row sums to 1, or to 0 if no logged amount is near that one."""
        weights = self._gaussian(amounts, bandwidth / sharpness)[1]
        closest = self._logged[nearest(self._logged, amounts)]
        reached = abs(self._uncut(closest) - self._uncut(amounts)) <= bandwidth * self._step
        at_mass = self.at_mass(amounts)
        kept = (reached & ~at_mass.any(axis=1)) / weights.sum(axis=1)
        return np.hstack([weights * kept[:, None], at_mass])

    def sharper_kernel(self, amounts: np.ndarray, bandwidth: float) -> np.ndarray:
        return self.kernel(amounts, bandwidth, sharpness=2)

    def blunter_kernel(self, amounts: np.ndarray, bandwidth: float) -> np.ndarray:
        return self.kernel(amounts, bandwidth, sharpness=0.5)

    def jump(self, amounts: np.ndarray, bandwidth: float) -> np.ndarray:
        """(amounts, cells): the weights that give a function's jump at each amount, as the gap
        between a linear fit just above it and one just below. 0 where a side is too short."""
        distance, kernel = self._gaussian(amounts, JUMP_BANDWIDTHS * max(bandwidth, 1))
        beside = np.arange(len(self.centres)) != self.of(amounts)[:, None]
        sides, usable = [], ~self.at_mass(amounts).any(axis=1, keepdims=True)
        for side in (distance > 0, distance < 0):
            weights = kernel * side * beside
            weights /= weights.sum(axis=1, keepdims=True) + 1e-300
            mean = np.vecdot(weights, distance)[:, None]
            variance = np.vecdot(weights, (distance - mean) ** 2)[:, None]
            usable &= variance > 0.1
            sides.append(weights * (1 - mean * (distance - mean) / np.maximum(variance, 0.1)))
        return np.pad((sides[0] - sides[1]) * usable, [(0, 0), (0, len(self.masses))])

    def _gaussian(self, amounts: np.ndarray, bandwidth: float) -> tuple[np.ndarray, np.ndarray]:
        """(amounts, stretches): the distances in bandwidths, and their weights."""
        distance = (self.centres - self.place(amounts)[:, None]) / bandwidth
        squares = distance**2
        heights = np.exp((squares.min(axis=1, keepdims=True) - squares) / 2)
        return distance, heights * np.minimum(self.widths, max(2 * bandwidth, 1))


def _skew(quantiles: np.ndarray) -> float:
    low, middle, high = np.quantile(quantiles, [0.05, 0.5, 0.95])
    return abs(high + low - 2 * middle) / max(high - low, 1e-300)
