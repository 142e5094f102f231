"""Bounds on an episode's totals, and the price that keeps each: a Lagrange multiplier.

The policy follows A − Σ λ·A_cost, with each advantage in units of its own spread. λ follows the
episodes that finish, by a proportional-integral controller on its logarithm (after Stooke, Achiam
and Abbeel, *Responsive Safety in Reinforcement Learning by PID Lagrangian Methods*). Its error is
the totals' excess, divided by how far they have lately been from the bound, so no unit matters.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from natac.errors import NatacError
from natac.simulators.batch import Finished
from natac.simulators.exploration import is_probe

FIRST, LOWEST, HIGHEST = 0.3, 1e-3, 100.0
INTEGRAL, PROPORTIONAL = 40.0, 1.0
"""What an error of 1 adds to log λ: over a whole run, and at once."""
FINAL_SHARE = 0.3
"""The first of those falls linearly to this share, so that the price settles."""
LARGEST_CHANGE = 0.5
"""From one batch, where episodes are so long that news of them is rare."""
QUICK, SLOW = 0.01, 0.04
"""How much of a run the mean total, and its spread, remember."""
BRIEF, SETTLING = 0.001, 0.2
"""Shares of a run. An excess is measured against the noise in the mean of the first's episodes, and
the aim is inside the bound by the standard error of the second's."""


class Bound(NamedTuple):
    """On the mean over episodes of the total of an entry of `info`."""

    name: str
    side: str
    """at_most or at_least"""
    level: float

    @property
    def sign(self) -> float:
        return 1.0 if self.side == "at_most" else -1.0

    @property
    def columns(self) -> tuple[str, str]:
        """Of the metrics: its total's, and its price's."""
        return f"{self.name}_total", f"{self.name}_{self.side}_price"

    def excess(self, totals: Any) -> Any:
        return self.sign * (np.nan_to_num(totals) - self.level)


class Prices(NamedTuple):
    """Arrays have an entry for each bound."""

    integral: np.ndarray
    quick_mean: np.ndarray
    slow_mean: np.ndarray
    slow_square: np.ndarray
    episodes: np.ndarray
    """Those that have been counted."""
    counted_at: np.ndarray
    """The run's progress then."""
    pace: np.ndarray
    """The progress that goes with one episode."""

    @classmethod
    def initial(cls, count: int) -> "Prices":
        return cls(
            np.full(count, np.log(FIRST)), *np.zeros((3, count)), *map(np.array, np.zeros(3))
        )

    def _error(self, excess: np.ndarray) -> np.ndarray:
        variance = np.maximum(self.slow_square - self.slow_mean**2, 0)
        margin = np.sqrt(variance * min(self.pace / SETTLING, 0.25))
        size = np.sqrt(self.slow_mean**2 + variance * min(self.pace / BRIEF, 1))
        # A total that is always on its bound, such as no accident at all, leaves the price alone.
        return (excess + margin) / np.where(size > 0, size, np.inf)

    def updated(self, excess: np.ndarray, progress: float) -> "Prices":
        """By the finished episodes' (episodes, bounds) totals, less the bounds."""
        if not (count := len(excess)):
            return self
        if (waited := progress - float(self.counted_at)) <= 0:  # At first, or as a run is extended.
            return self._replace(counted_at=np.asarray(progress))
        share = count / (self.episodes + count)
        slow = max(-np.expm1(-waited / SLOW), share)
        # Each episode counts alike, however long it was waited for.
        pace = 1 / ((1 - slow) / (self.pace or np.inf) + slow * count / waited)
        quick, slow = (max(-np.expm1(-count * pace / x), share) for x in (QUICK, SLOW))
        mean, square = excess.mean(axis=0), (excess**2).mean(axis=0)
        later = Prices(
            self.integral,
            self.quick_mean + quick * (mean - self.quick_mean),
            self.slow_mean + slow * (mean - self.slow_mean),
            self.slow_square + slow * (square - self.slow_square),
            *map(np.asarray, (self.episodes + count, progress, pace)),
        )
        gain = INTEGRAL * (1 - (1 - FINAL_SHARE) * progress) * count * pace
        change = (min(gain, LARGEST_CHANGE) * later._error(mean)).clip(-1, 1)
        return later._replace(integral=(self.integral + change).clip(*np.log([LOWEST, HIGHEST])))

    @property
    def values(self) -> np.ndarray:
        return np.exp(self.integral + PROPORTIONAL * self._error(self.quick_mean).clip(-1, 1))


def excesses(bounds: Sequence[Bound], totals: Sequence[Sequence[float]]) -> np.ndarray:
    """(episodes, bounds), from each episode's total for each bound."""
    table = np.reshape(totals, (len(totals), len(bounds)))
    return np.column_stack([x.excess(y) for x, y in zip(bounds, table.T, strict=True)])


class Pricing:
    """A run's prices, from the episodes that show what its saved policy would do."""

    def __init__(self, bounds: Sequence[Bound], signals: Sequence[str], by_probes: bool) -> None:
        self._bounds, self.by_probes = bounds, by_probes and bool(bounds)
        self._places = [signals.index(bound.name) for bound in bounds]
        self._prices = Prices.initial(len(bounds))

    def signed(self) -> np.ndarray:
        return (self._prices.values * [x.sign for x in self._bounds]).astype(np.float32)

    def check_given(self, absent: Sequence[str]) -> None:
        for name in (x.name for x in self._bounds if x.name in absent):
            raise NatacError(
                f"No step of the first batch gave info[{name!r}], which has a bound: check the "
                "name, and give it at every step, as 0 where nothing happens."
            )

    def after(
        self, episodes: Sequence[Finished], progress: float, is_held: bool
    ) -> dict[str, float]:
        """The batch's metrics. While the policy `is_held`, a price could only run away."""
        if not self._bounds:
            return {}
        counted = (x for x in episodes if is_probe(x.copy) or not self.by_probes)
        totals = [[x.tracked_totals[place] for place in self._places] for x in counted]
        later = self._prices.updated(excesses(self._bounds, totals), progress)
        self._prices = later._replace(integral=self._prices.integral) if is_held else later
        means = np.mean(totals, axis=0) if totals else np.full(len(self._bounds), np.nan)
        metrics: dict[str, float] = {}
        for bound, *figures in zip(self._bounds, means, self._prices.values, strict=True):
            metrics |= zip(bound.columns, figures, strict=True)
        return metrics

    def arrays(self) -> dict[str, np.ndarray]:
        return self._prices._asdict() if self._bounds else {}

    def restore(self, arrays: dict[str, np.ndarray]) -> None:
        self._prices = self._prices._replace(**arrays)
