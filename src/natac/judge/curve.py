"""The gain as a curve over the share of the rows that are treated, where each row stands alone."""

import numpy as np

from natac.episodes import Rows
from natac.judge.assessment import POOR_OVERLAP
from natac.judge.intervals import Estimate
from natac.judge.sample import Weighted
from natac.models.moments import mean_of

FRACTIONS = np.arange(1, 21) / 20


def gain_curve(
    sample: Weighted, priority: np.ndarray, treated: np.ndarray, untreated: np.ndarray | None
) -> list[dict[str, float]]:
    """The doubly robust gain per decision of treating the rows of highest priority, over treating
    none. It stops where the log no longer covers those rows' choices.

    Args:
        priority: −∞ for a row that can't be treated. Neither it nor the choices may have been
            learned from the row's own fold.
        treated, untreated: (rows, actions) of probabilities. None stands for the logged policy.
    """
    rows = sample.rows
    used = rows.groups_in_use()

    def mean(values: np.ndarray, weights: np.ndarray) -> Estimate:
        return Estimate.mean(*rows.sums_by_group(np.array([values, weights]))[:, used])

    def scored(probabilities: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
        if probabilities is None:
            return rows.reward, np.ones(len(rows))
        ratio = sample.ratios(probabilities)
        return np.vecdot(probabilities, sample.q_table) + ratio * (rows.reward - sample.q), ratio

    (with_it, first_ratio), (without, second_ratio) = scored(treated), scored(untreated)
    (start, end), points = _places(priority, rows), []
    for share in FRACTIONS[mean_of(priority > -np.inf, rows.mass) + 0.01 >= FRACTIONS]:
        chosen = ((share - start) / (end - start)).clip(0, 1)
        # Ratios average 1 wherever the log has tried the choices.
        cover = [mean(chosen * ratio, chosen) for ratio in (first_ratio, second_ratio)]
        if any(x.value + x.margin < 1 - POOR_OVERLAP for x in cover):
            break
        gain = mean(chosen * (with_it - without), np.ones(len(rows)))
        low, high = gain.value - gain.margin, gain.value + gain.margin
        points.append({"share": float(share), "value": gain.value, "low": low, "high": high})
    return points


def _places(priority: np.ndarray, rows: Rows) -> np.ndarray:
    """The fractions of a row's fold that come before it, and before it or tied with it."""
    places = np.zeros((2, len(priority)))
    for own in (rows.fold == fold for fold in np.unique(rows.fold)):
        rank = np.unique(-priority[own], return_inverse=True)[1]
        reached = np.append(0, np.bincount(rank, rows.mass[own]).cumsum()) / rows.mass[own].sum()
        places[:, own] = reached[rank], reached[rank + 1]
    return places
