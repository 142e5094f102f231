"""Importance ratios for a policy that gives exact amounts, which no logged row may have had.

Rows stand in for an amount by a kernel around it: ρ = Σπ·K(a) / π_b(a|s). Only Q's errors are
averaged so, since Q itself is taken at the exact amount.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from natac.judge.amounts.cells import Cells

Kernel = Callable[[np.ndarray, float], np.ndarray]

BANDWIDTH = 1.5
"""In the logger's standard deviations, times rows^(−1/5). Half of it took a third off the bias
on a steep effect, but leaves more choices thin."""
STEADY_RATIO = 10.0
"""Tried on the dose task of benchmarks/amount_logs.py."""
LARGEST_RATIO = 100.0
"""As for labels, whose estimated propensities are not trusted below 0.01."""


class Aim(NamedTuple):
    """What a policy does on some rows."""

    shares: np.ndarray
    """(rows, choices)"""
    amounts: np.ndarray
    """(choices,), or (rows, 1) where each row has one of its own."""

    @property
    def mean(self) -> np.ndarray:
        return (self.shares * self.amounts).sum(axis=1, keepdims=True)


class Ratios(NamedTuple):
    ratio: np.ndarray
    thin: np.ndarray
    unseen: np.ndarray


class Weigher:
    """Some rows' chances of each cell under the logger, and the cells that they got."""

    def __init__(
        self, cells: Cells, chances: np.ndarray, cell: np.ndarray, spread: np.ndarray, rows: int
    ) -> None:
        self._cells, self._chances, self._cell = cells, chances, cell
        self._own = np.maximum(chances[np.arange(len(cell)), cell], 1e-12)
        # Rounded to a few sizes, so that rows can share their kernels.
        wanted = np.maximum(BANDWIDTH * spread * rows**-0.2, 0.5)
        self._bandwidth = 2 ** (np.round(3 * np.log2(wanted)) / 3)

    def _alike(self) -> Iterator[tuple[float, np.ndarray]]:
        for bandwidth in np.unique(self._bandwidth):
            yield bandwidth, np.flatnonzero(self._bandwidth == bandwidth)

    def _wanted(self, aim: Aim, kernel: Kernel) -> np.ndarray:
        """(rows, cells)"""
        wanted = np.zeros(self._chances.shape)
        for bandwidth, own in self._alike():
            if aim.amounts.ndim == 1:
                wanted[own] = aim.shares[own] @ kernel(aim.amounts, bandwidth)
            else:
                wanted[own] = kernel(aim.amounts[own, 0], bandwidth)
        return wanted

    def _ratio(self, wanted: np.ndarray) -> np.ndarray:
        ratio = wanted[np.arange(len(wanted)), self._cell] / self._own
        return ratio.clip(-LARGEST_RATIO, LARGEST_RATIO)

    def __call__(self, aim: Aim) -> Ratios:
        wanted, most = self._wanted(aim, self._cells.kernel), LARGEST_RATIO * self._chances
        return Ratios(
            self._ratio(wanted),
            thin=(1 - np.vecdot(wanted, wanted <= most)).round(12).clip(0),
            unseen=(1 - np.minimum(wanted, most).sum(axis=1)).round(12).clip(0),
        )

    def by(self, kernel: Kernel, aim: Aim) -> np.ndarray:
        """The ratios under another kernel."""
        return self._ratio(self._wanted(aim, kernel))

    def steady(self, aim: Aim) -> np.ndarray:
        """Ratios to fit V and the visits with. A wider kernel and a lower cap make them less
        noisy, and the score makes up for most of what that blurs."""
        return np.minimum(self.by(self._cells.blunter_kernel, aim), STEADY_RATIO)

    def always(self, amounts: np.ndarray) -> np.ndarray:
        """(rows, amounts): the ratios of each policy that always gives one."""
        wanted = np.zeros((len(self._cell), len(amounts)))
        for bandwidth, own in self._alike():
            wanted[own] = self._cells.kernel(amounts, bandwidth).T[self._cell[own]]
        return np.minimum(wanted / self._own[:, None], LARGEST_RATIO)
