"""Actions that are amounts, such as doses or prices, and the levels that they are put on."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

FEWEST_LEVELS, MOST_LEVELS = 10, 24
ROWS_PER_LEVEL = 10
MASS_SHARE = 0.03
OUTER_SHARE = 0.005
"""Of the rows, beyond each outermost level."""
WIDEST_GAP = 20
"""In median gaps between quantiles. A wider one is a hole or leads to outliers, and is cut."""
KEPT_VALUES = 100_000


class Counts(NamedTuple):
    """How often each amount was logged. Past `KEPT_VALUES`, neighbours merge into the commoner."""

    values: np.ndarray = np.zeros(0)
    rows: np.ndarray = np.zeros(0)

    def including(self, amounts: np.ndarray) -> "Counts":
        values, place = np.unique(np.append(self.values, amounts), return_inverse=True)
        rows = np.bincount(place, np.append(self.rows, np.ones(len(amounts))))
        while len(values) > KEPT_VALUES:
            first = np.arange(0, len(values), 2)
            commoner = first + (rows.take(first + 1, mode="clip") > rows[first])
            values, rows = values[commoner], np.add.reduceat(rows, first)
        return Counts(values, rows)

    def take(self, chosen: np.ndarray) -> "Counts":
        return Counts(self.values[chosen], self.rows[chosen])

    def quantiles(self, fractions: np.ndarray) -> np.ndarray:
        """They pass smoothly from one logged amount to the next."""
        return np.interp(
            fractions, (self.rows.cumsum() - self.rows / 2) / self.rows.sum(), self.values
        )

    @property
    def is_mass(self) -> np.ndarray:
        """Amounts that are common, and far more so than the next ones: no dose, or a list price."""
        beside = np.convolve(self.rows, [1, 0, 1])[1:-1]
        return self.rows >= np.maximum(2 * beside, max(MASS_SHARE * self.rows.sum(), 5))


@dataclass(frozen=True)
class Grid:
    """With no levels, it is yet to be chosen."""

    levels: Sequence[float] = ()
    """Rising."""
    masses: Sequence[float] = ()
    """The levels that stand for that very amount, and for none near it."""

    @classmethod
    def for_log(cls, counts: Counts) -> "Grid":
        if len(counts.values) <= MOST_LEVELS:
            return cls(counts.values.tolist(), counts.values.tolist())
        is_mass = counts.is_mass
        masses, rest = counts.values[is_mass], counts.take(~is_mass)
        wanted = np.clip(round(counts.rows.sum() ** (1 / 3)), FEWEST_LEVELS, MOST_LEVELS)
        room = max(wanted - len(masses), FEWEST_LEVELS // 2)
        size = min(room, rest.rows.sum() // ROWS_PER_LEVEL) if len(masses) else room
        spread = _spread_levels(rest, max(int(size), 2))
        return cls(np.union1d(masses, spread).tolist(), masses.tolist())

    @property
    def labels(self) -> list[Any]:
        whole = all(float(x).is_integer() and abs(x) < 1e15 for x in self.levels)
        return [int(x) if whole else float(x) for x in self.levels]

    def holds(self, amounts: np.ndarray) -> bool:
        """Whether each of the amounts is a level."""
        return bool(np.isin(amounts, self.levels).all())

    def codes(self, amounts: np.ndarray) -> np.ndarray:
        """The level of that very amount, or else the nearest that is no point mass."""
        levels = np.array(self.levels)
        is_open = ~np.isin(levels, self.masses)
        others = np.flatnonzero(is_open | ~is_open.any())
        closest, among_others = nearest(levels, amounts), others[nearest(levels[others], amounts)]
        return np.where(levels[closest] == amounts, closest, among_others)


def nearest(rising: np.ndarray, values: Any) -> np.ndarray:
    return ((rising[1:] + rising[:-1]) / 2).searchsorted(values)


def without_float_noise(amounts: np.ndarray) -> np.ndarray:
    """To 12 digits, so that 0.1 + 0.2 is the same amount as 0.3."""
    size = np.log10(np.where(abs(amounts) > 1e-10, abs(amounts), 1))
    scale = 10.0 ** np.maximum(11 - np.floor(size), 0)
    return np.where(abs(amounts) > 1e-10, np.round(amounts * scale) / scale, amounts + 0.0)


def without_holes(gaps: np.ndarray) -> np.ndarray:
    return np.minimum(gaps, WIDEST_GAP * np.median(gaps[gaps > 0])) if gaps.any() else gaps


def _spread_levels(counts: Counts, size: int) -> np.ndarray:
    """As dense as the square root of the amounts' density: halfway between even steps, which leave
    the crowded part of a skewed log one level, and quantiles, which leave its tail one."""
    quantiles = counts.quantiles(np.linspace(OUTER_SHARE, 1 - OUTER_SHARE, 200))
    gaps = without_holes(np.diff(quantiles))
    if not gaps.any():
        return quantiles[:1]
    earned = np.append(0, np.sqrt(gaps).cumsum())
    places = np.interp(np.linspace(0, earned[-1], size), earned, quantiles)
    spacing = np.minimum(np.diff(places, prepend=-np.inf), np.diff(places, append=np.inf))
    return np.unique([_tidy(x, gap, counts) for x, gap in zip(places, spacing, strict=True) if gap])


def _tidy(place: float, spacing: float, counts: Counts) -> float:
    """A round number near `place`, within the logged range. Where only certain amounts are in use,
    such as whole tablets or prices in 9, it is one of those."""
    values = counts.values
    if abs((closest := values[nearest(values, place)]) - place) > spacing / 2:
        place = closest
    power = 10.0 ** np.floor(np.log10(spacing / 2))
    step = next(x * power for x in (5, 2, 1, 0.5) if x * power <= spacing / 2)
    steps = np.clip(round(place / step), np.ceil(values[0] / step), np.floor(values[-1] / step))
    level = float(f"{steps * step + 0.0:.12g}")
    logged = nearest(values, level)
    if len(values) < KEPT_VALUES / 2 and counts.rows[max(logged - 2, 0) : logged + 3].mean() >= 5:
        return float(values[logged])
    return float(round(level)) if (values == values.round()).all() else level
