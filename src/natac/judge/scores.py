"""The doubly robust score of each row, and its sums by group.

An episode's score is V(s₀) + Σₜ Wₜ·gₜ, where

    gₜ = Σπ·Q(sₜ, ·) − V(sₜ) + ρₜ·(rₜ + γ·V(sₜ₊₁) − Q(sₜ, aₜ))

is the Bellman residual of V, and is right on average if either Q or ρ is. Wₜ says how often the
policy would be in sₜ. With a window of n steps it is the model's visits n − 1 steps earlier,
carried forward by the ratios in between. A longer window asks less of the model, and is noisier.
"""

from collections import defaultdict

import numpy as np

from natac.episodes import MAX_GROUPS, Rows
from natac.judge.intervals import Estimate
from natac.judge.models import Prediction, td_errors

WINDOWS = (1, 2, 3, 4, 6)


def window_weights(
    rows: Rows, starts: np.ndarray, found: Prediction, gamma: float, windows: tuple[int, ...]
) -> np.ndarray:
    """W, as (windows, rows)."""
    follows = np.roll(rows.linked, 1)
    past_is_known = follows | (rows.step == 0)
    entering = starts + found.restart * found.visits
    weights = [found.visits]
    for _ in range(max(windows) - 1):
        carried = entering + gamma * follows * np.roll(weights[-1] * found.ratio, 1)
        weights.append(np.where(past_is_known, carried, found.visits))
    return rows.complete * np.array([weights[window - 1] for window in windows])


def scores(
    rows: Rows, starts: np.ndarray, found: Prediction, weights: np.ndarray, gamma: float
) -> Estimate:
    """Each array is (windows, rows)."""
    weighted_residuals = found.ratio * (td_errors(rows, found.value, gamma) - found.taken)
    score = starts * found.value + weights * (found.expected + weighted_residuals)
    count = starts + np.zeros_like(score)
    if life := found.lifetime:
        # When episodes end at random, the noise grows with the value itself. So each candidate
        # value x is tested with V stretched to x, which adds (x − V(s₀))·slack to the score.
        endings = td_errors(rows, life.value, gamma, life.pay)
        slack = starts * life.value + weights * (found.ratio * endings - life.pay)
        score, count = score - life.start_value * slack, count - slack
    return Estimate(
        score, score + weights * weighted_residuals * found.own_share / (1 - found.own_share), count
    )


def _earlier_mean(values: np.ndarray, rows: Rows) -> np.ndarray:
    """Over the earlier rows of each episode, and 0 at its first."""
    place, sums = np.arange(len(rows)), np.cumsum(values) - values
    first = np.maximum.accumulate(place * ~np.roll(rows.linked, 1))
    return (sums - sums[first]) / np.maximum(place - first, 1)


class Tally:
    """One policy's sums over a log."""

    def __init__(self, windows: tuple[int, ...], gamma: float, ids: int) -> None:
        self.windows, self._gamma = windows, gamma
        self._scores = np.zeros((1 + ids, len(Estimate._fields), len(windows), MAX_GROUPS))
        self._by_group: dict[str, np.ndarray] = defaultdict(lambda: np.zeros(MAX_GROUPS))
        self._totals: dict[str, float] = defaultdict(float)
        self._used = np.zeros((1 + ids, MAX_GROUPS), bool)
        self._weights, self._squared_weights = np.zeros((2, len(windows)))
        self.largest_residual = 0.0

    def add(self, rows: Rows, starts: np.ndarray, found: Prediction) -> None:
        weights = window_weights(rows, starts, found, self._gamma, self.windows)
        by_row = np.array(scores(rows, starts, found, weights, self._gamma))
        errors, visits = td_errors(rows, found.value, self._gamma), abs(weights[0])
        residuals, weighted = rows.complete * (errors - found.taken), visits * found.ratio
        self.largest_residual = max(self.largest_residual, abs(residuals).max())
        mass, sampling = rows.mass, rows.weight.prod(axis=1)
        grouped = {
            "starts": starts,
            "rows": rows.complete,
            "ratios": found.ratio,
            "placebo": weights[0] * (found.ratio - 1) * _earlier_mean(residuals, rows),
            "smoothing": weights[0] * found.smoothing,
            "jump": weights[0] * found.jump,
        }
        others = {
            "weights": weighted,
            "squared_weights": sampling * weighted**2,
            "squared_residuals": residuals**2,
            "weighted_squares": sampling * (weighted * residuals) ** 2,
            "errors": errors,
            "squared_errors": errors**2,
            "squared_advantages": rows.complete * found.taken**2,
            "visits": visits,
            "later_visits": visits * np.roll(rows.linked, 1),
            "thin_visits": visits * found.thin,
            "unseen_visits": visits * found.unseen,
            "start_values": starts * found.value,
            "squared_start_values": starts * found.value**2,
            "own_errors": weighted * errors,
            "own_squared_errors": weighted * self._gamma**rows.step * errors**2,
        }
        for grouping, groups in enumerate([rows.group, *(rows.ids.T % MAX_GROUPS).astype(int)]):
            sums = rows.sums_by_group(by_row.reshape(-1, len(rows)), groups)
            self._scores[grouping] += sums.reshape(self._scores.shape[1:])
            self._used[grouping] |= rows.groups_in_use(rows.complete | starts, groups)
        for name, sums in zip(
            grouped, rows.sums_by_group(np.array([*grouped.values()])), strict=True
        ):
            self._by_group[name] += sums
        for name, values in (grouped | others).items():
            self._totals[name] += float(mass @ values)
        self._weights += abs(weights * found.ratio) @ mass
        self._squared_weights += (weights * found.ratio) ** 2 @ (mass * sampling)

    def by_group(self, name: str) -> np.ndarray:
        return self._by_group[name][self._used[0]]

    def mean(self, name: str, per: str) -> float:
        return self._totals[name] / max(self._totals[per], 1e-300)

    def return_variance(self) -> float:
        """Of one episode's return under the policy: that of V(s₀), plus Σ γ²ᵗ·δₜ², since TD errors
        are uncorrelated. Where V is 0, as it may be in one step, this is the rewards' own."""
        at_start = (
            self.mean("squared_start_values", "starts") - self.mean("start_values", "starts") ** 2
        )
        each_step = (
            self.mean("own_squared_errors", "weights") - self.mean("own_errors", "weights") ** 2
        )
        return max(at_start + self.mean("visits", "starts") * each_step, 0.0)

    def estimate(self, window: int = 1, grouping: int = 0) -> Estimate:
        """Grouping 0 is by the log's own groups, and the others are by its ids."""
        sums = self._scores[grouping, :, self.windows.index(window)]
        return Estimate(*sums[:, self._used[grouping]])

    def effective_rows(self, window: int) -> float:
        place = self.windows.index(window)
        return float(self._weights[place] ** 2 / max(self._squared_weights[place], 1e-300))
