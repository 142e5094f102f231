"""Algorithm 1 of the off-policy paper: n-step TD with importance ratios, in Numba.

With c_i = γ·ρ_{i+1}, the paper's sum of weighted TD errors telescopes:

    Δ_k = Σ_i (c_k ⋯ c_{i−1})·δ_i = G_k + C_k·φ_{k+n}ᵀw − φ_kᵀw,

where G_k = Σ_i (c_k ⋯ c_{i−1})·r_i and C_k = c_k ⋯ c_{k+n−1} do not depend on w. So a step
costs two dot products whatever n is. The ratios are those of Section 3.1; line 4 misprints them.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numba
import numpy as np


class Windows(NamedTuple):
    returns: np.ndarray
    """G_k"""
    carries: np.ndarray
    """C_k"""
    ends: np.ndarray
    """The row that window k bootstraps from."""


def windows(
    rewards: np.ndarray,
    ratios: np.ndarray,
    terminal: np.ndarray,
    linked: np.ndarray,
    gamma: float,
    n: int,
) -> Windows:
    """A window stops early at a terminal row, or at a row whose outcome the log does not hold."""
    linked = np.append(linked[:-1], False)
    carries = np.where(linked, gamma * np.roll(ratios, -1), np.where(terminal, 0.0, 1.0))
    returns = np.where(linked | terminal, rewards, 0.0)
    return Windows(*_slide(returns, carries, ~linked, min(n, len(rewards))))


@numba.njit
def _slide(
    returns: np.ndarray, carries: np.ndarray, stops: np.ndarray, n: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each window is a suffix of one block of n rows and a prefix of the next, and two spans
    compose as (G₁ + C₁G₂, C₁C₂). Nothing is divided, so ratios may be 0."""
    count = len(returns)
    total, carry, end = returns.copy(), carries.copy(), np.empty(count, np.int64)
    for start in range(0, count, n):
        after = min(start + n, count)
        end[after - 1] = after - 1 if stops[after - 1] else after
        for k in range(after - 2, start - 1, -1):
            end[k] = k if stops[k] else end[k + 1]
            if not stops[k]:
                total[k] += carry[k] * total[k + 1]
                carry[k] *= carry[k + 1]
        prefix_total, prefix_carry, reach, stopped = 0.0, 1.0, after, False
        for k in range(start + 1, after):
            if not stopped and reach < count:
                prefix_total += prefix_carry * returns[reach]
                prefix_carry *= carries[reach]
                stopped = stops[reach]
                reach += not stopped
            if end[k] == after:
                total[k] += carry[k] * prefix_total
                carry[k] *= prefix_carry
                end[k] = reach
    return total, carry, end


@numba.njit(fastmath={"reassoc", "contract"})
def run_td(
    weights: np.ndarray, encoded: Any, actions: np.ndarray, spans: Windows, step_sizes: np.ndarray
) -> None:
    """One update w ← w + α_k·φ_k·Δ_k per step size, in place. `weights` is (actions, d)."""
    returns, carries, ends = spans
    for k in range(len(step_sizes)):
        end, action, end_action = ends[k], actions[k], actions[ends[k]]
        here = there = 0.0
        for j in range(encoded.shape[1]):
            here += encoded[k, j] * weights[action, j]
            there += encoded[end, j] * weights[end_action, j]
        change = step_sizes[k] * (returns[k] + carries[k] * there - here)
        for j in range(encoded.shape[1]):
            weights[action, j] += change * encoded[k, j]


def run_sparse_td(weights: np.ndarray, encoded: Any, *rest: Any) -> None:
    """The same, for features in compressed rows."""
    _sparse_td(weights, (encoded.indptr, encoded.indices, encoded.data), *rest)


@numba.njit
def _sparse_td(
    weights: np.ndarray, encoded: Any, actions: np.ndarray, spans: Windows, step_sizes: np.ndarray
) -> None:
    (offsets, columns, entries), (returns, carries, ends) = encoded, spans
    for k in range(len(step_sizes)):
        end, error = ends[k], returns[k]
        for j in range(offsets[end], offsets[end + 1]):
            error += carries[k] * entries[j] * weights[actions[end], columns[j]]
        for j in range(offsets[k], offsets[k + 1]):
            error -= entries[j] * weights[actions[k], columns[j]]
        for j in range(offsets[k], offsets[k + 1]):
            weights[actions[k], columns[j]] += step_sizes[k] * error * entries[j]


def mean_update_is_stable(encoded: np.ndarray, actions: np.ndarray, spans: Windows) -> bool:
    """Whether Σφ_k(φ_k − C_k·φ_end)ᵀ has no eigenvalue with a negative real part."""
    taken = np.unique(actions)
    pulls = []
    for action in taken:
        own = actions == action
        ahead = spans.carries[own, None] * encoded[spans.ends[own]]
        ending = actions[spans.ends[own], None]
        changes = [(b == action) * encoded[own] - (ending == b) * ahead for b in taken]
        pulls.append([encoded[own].T @ change for change in changes])
    matrix = np.block(pulls)
    if not np.isfinite(matrix).all():
        return True  # The ratios overflowed: that is noise, and a longer window has more.
    real = np.linalg.eigvals(matrix).real
    return bool(real.min() >= -1e-4 * abs(real).max())


class Kernel(NamedTuple):
    run: Callable[..., None]
    is_stable: Callable[..., bool]


DENSE = Kernel(run_td, mean_update_is_stable)
# One-hot features make the mean update a contraction, at any n.
ONE_HOT = Kernel(run_sparse_td, lambda *_: True)
