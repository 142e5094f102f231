"""What a run's learning curve shows. The advice and the report both read it here."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

FEWEST_FOR_A_TREND = 10
SIGNIFICANT = 2.3
"""Standard errors. Few, since advice to a run that did learn is the worse mistake."""
FALLEN_FRACTION, RISING_FRACTION = 0.5, 0.05


def progress_measure(metrics: Mapping[str, np.ndarray]) -> tuple[str, str]:
    """The column that shows learning, and its label. Episodes that ended early on say nothing of a
    policy that has since stopped ending them."""
    if metrics["episodes"][len(metrics["episodes"]) // 2 :].any():
        return "episode_return", "return while exploring"
    return "step_reward", "reward per step"


class Curve(NamedTuple):
    column: str
    measure: str
    first: float
    middle: float
    peak: float
    last: float
    reached: float
    """The last, or what the saved policy surely scores if that is more."""
    noise: float
    """Of a difference between two of those."""
    trends_up: bool

    @classmethod
    def read(cls, metrics: Mapping[str, np.ndarray], greedy: np.ndarray | None = None) -> "Curve":
        """`greedy` has the saved policy's returns."""
        column, measure = progress_measure(metrics)
        series = metrics[column][np.isfinite(metrics[column])]
        early, late = series[: max(len(series) // 20, 1)], series[-max(len(series) // 5, 1) :]
        first, last = early.mean(), late.mean()
        scatter = np.median(abs(np.diff(series))) if len(series) > 3 else abs(first) / 4
        noise = SIGNIFICANT * scatter * (1 / len(early) + 1 / len(late)) ** 0.5
        reached = last
        if greedy is not None and column == "episode_return":
            reached = max(last, greedy.mean() - 2 * greedy.std() / len(greedy) ** 0.5)
        tenths = [part.mean() for part in np.array_split(series, min(len(series), 10))]
        middle = float(np.mean(tenths[4:7] or last))
        return cls(
            column, measure, first, middle, max(tenths), last, reached, noise, _trends_up(series)
        )

    @property
    def fell_back(self) -> bool:
        rise = self.peak - self.first
        return rise > self.noise and self.peak - self.reached > max(
            FALLEN_FRACTION * rise, self.noise
        )

    @property
    def stalled(self) -> bool:
        return self.reached - self.first <= self.noise and not self.trends_up

    @property
    def is_rising(self) -> bool:
        return self.last - self.middle > max(RISING_FRACTION * (self.peak - self.first), self.noise)


def _trends_up(series: np.ndarray) -> bool:
    if len(series) < FEWEST_FOR_A_TREND or is_constant(series):
        return False
    correlation = np.corrcoef(np.arange(len(series)), series)[0, 1]
    return correlation * (len(series) - 2) ** 0.5 > SIGNIFICANT * max(1 - correlation**2, 0) ** 0.5


def is_constant(values: np.ndarray) -> bool:
    return len(np.unique(values[np.isfinite(values)])) <= 1
