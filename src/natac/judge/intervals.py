"""From sums over independent groups to a number and its 95% interval."""

from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

FEWEST_DEGREES = 4
"""One wild group already widens the interval by as much as it moves the value."""


class Estimate(NamedTuple):
    """The ratio Σtotal/Σstarts. Each array has an entry for each group."""

    total: np.ndarray
    left_out: np.ndarray
    """`total`, as if no model had seen the group's rows. Its spread is the honest one."""
    starts: np.ndarray

    @classmethod
    def mean(cls, total: np.ndarray, starts: np.ndarray) -> "Estimate":
        return cls(total, total, starts)

    @property
    def _size(self) -> float:
        return max(self.starts.sum(), 1e-9)

    @property
    def value(self) -> float:
        return float(self.total.sum() / self._size)

    @property
    def influence(self) -> np.ndarray:
        """How far each group moves the value."""
        return (self.left_out - self.left_out.sum() / self._size * self.starts) / self._size

    @property
    def standard_error(self) -> float:
        groups = len(self.total)
        return float(np.sqrt(np.sum(self.influence**2) * groups / max(groups - 1, 1)))

    @property
    def quantile(self) -> float:
        """Student's, with fewer degrees of freedom where a few groups hold most of the spread."""
        squares = (self.influence / max(abs(self.influence).max(), 1e-300)) ** 2
        satterthwaite = 2 * squares.sum() ** 2 / max(len(squares) * squares.var(), 1e-300)
        return float(
            stdtrit(np.clip(satterthwaite, FEWEST_DEGREES, max(len(squares) - 1, 1)), 0.975)
        )

    @property
    def margin(self) -> float:
        return self.quantile * self.standard_error

    def minus(self, other: "Estimate") -> "Estimate":
        """Paired: the two share their groups."""
        theirs = other.value * self.starts + other.influence * self._size
        return Estimate(self.total - other.value * self.starts, self.left_out - theirs, self.starts)

    def objection_of(self, other: "Estimate") -> "Estimate":
        """How far another estimate of the same thing departs, were this one right."""
        total, left_out = (x - self.value * other.starts for x in (other.total, other.left_out))
        return Estimate(total, left_out - self.influence * self._size, self.starts)

    def reach(self, factor: float = 1.0) -> tuple[float, float]:
        """How far below and above the value lie those that the groups do not reject, at `factor`
        times the usual quantile. It is Fieller's interval, since the divisor is noisy too."""
        bound = (factor * self.quantile) ** 2 * len(self.total) / max(len(self.total) - 1, 1)
        own, sizes = self.influence, (self.starts - self.starts.mean()) / self._size
        # A distance d is not rejected while d² ≤ bound·Σ(own − d·sizes)².
        a, b, c = 1 - bound * sizes @ sizes, bound * own @ sizes, bound * own @ own
        if b * b + a * c < 0 or self.starts.sum() <= 0:
            return np.inf, np.inf
        root = np.sqrt(b * b + a * c)
        below, above = (c / x if x > 0 else np.inf if c else 0.0 for x in (root - b, root + b))
        return below, above
