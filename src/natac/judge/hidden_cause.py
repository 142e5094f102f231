"""How strong a cause that the log lacks would have to be, to undo a gain in a one-step log.

In Tan's marginal sensitivity model, a cause of strength Γ moves the odds of an action by at most Γ
either way. The rows that did not get an action may then differ from those that did. At worst they
are like those with weight Γ on the lowest 1/(1 + Γ) of the rewards, and 1/Γ on the rest.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.optimize import brentq

from natac.episodes import ColumnNames, Rows
from natac.judge.balance import binned_columns
from natac.models.levels import level_means

STRONGEST = 100.0
STRATA = 10
ROWS_PER_STRATUM = 100


def undoing_strength(
    action: np.ndarray, reward: np.ndarray, modelled: np.ndarray, stand_in: np.ndarray, gain: float
) -> float:
    """The Γ that takes `gain` to 0. `modelled` is Q(s, a), and `stand_in` is π·(1 − π_b)/π_b: for
    how many of the policy's changed decisions a row stands."""
    losses = []
    for own in map(np.flatnonzero, action == np.unique(action)[:, None]):
        count = int(np.clip(len(own) // ROWS_PER_STRATUM, 1, STRATA))
        for alike in np.array_split(own[np.argsort(modelled[own], stable=True)], count):
            if stand_in[alike].any():
                losses.append(_loss(reward[alike], modelled[alike], stand_in[alike]))

    def left(strength: float) -> float:
        return gain - sum(loss(strength) for loss in losses) / len(action)

    return STRONGEST if left(STRONGEST) > 0 else float(brentq(left, 1, STRONGEST, xtol=1e-3))


def _loss(
    reward: np.ndarray, modelled: np.ndarray, weights: np.ndarray
) -> Callable[[float], float]:
    """Any guess at the rewards' quantile overstates the loss, so the better of two is taken: one
    for rewards of a few values, and one for noise around Q."""

    def around(values: np.ndarray, strength: float) -> float:
        cut = np.quantile(values, 1 / (1 + strength), weights=weights, method="inverted_cdf")
        return weights @ ((values - cut) * (1 - np.where(values < cut, strength, 1 / strength)))

    return lambda strength: min(around(reward, strength), around(reward - modelled, strength))


def strongest_column(rows: Rows, names: ColumnNames, actions: int) -> dict[str, Any] | None:
    """The logged column that alone moves the odds of a common action most, on the same scale."""
    frequencies = np.bincount(rows.action, minlength=actions) / len(rows)
    common = np.flatnonzero(frequencies >= min(0.05, frequencies.max()))
    taken, usual = 1.0 * (rows.action[:, None] == common), frequencies[common].clip(1e-3, 1 - 1e-3)
    found: list[dict[str, Any]] = []
    for name, codes in binned_columns(rows, names):
        own = (usual + level_means(codes, taken, codes.max() + 1)).clip(1e-3, 1 - 1e-3)
        moved = abs(np.log(own / (1 - own) * (1 - usual) / usual)).max(axis=1)
        found.append({"column": name, "odds_ratio": float(np.exp(np.quantile(moved[codes], 0.95)))})
    return max(found, key=lambda column: column["odds_ratio"], default=None)
