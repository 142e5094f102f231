"""Importance ratios for a policy that gives exact amounts, which no logged row may have had.

Rows stand in for an amount by a kernel around it: ρ = Σπ·K(a) / π_b(a|s). Only Q's errors are
averaged so, since Q itself is taken at the exact amount.
"""

from collections.abc import Callable, Iterator

import numpy as np

from natac.episodes import Log, Rows
from natac.judge.amounts.density import Density
from natac.judge.amounts.outcome import ByAmount
from natac.judge.covariates import Covariates, Features
from natac.judge.decisions import ActionValues, Ratios, Target
from natac.judge.models import of_taken
from natac.models.logistic import Logistic
from natac.models.stack import Examples

Kernel = Callable[[np.ndarray, float], np.ndarray]

BANDWIDTH = 1.5
"""In the behaviour policy's standard deviations, times rows^(−1/5). Half of it took a third off
the bias on a steep effect, but leaves more choices thin."""
STEADY_RATIO = 10.0
"""Tried on the dose task of benchmarks/fit/amount_logs.py."""
LARGEST_RATIO = 100.0
"""As for labels, whose estimated propensities are not trusted below 0.01."""


class AmountBehaviour:
    """A classifier gives each point mass its probability, and a density shares out the rest."""

    def __init__(
        self, log: Log, covariates: Covariates, examples: Examples, rows: Rows, features: Features
    ) -> None:
        assert covariates.cells and log.amounts is not None
        self.cells, self.levels, self.rows = covariates.cells, log.amounts, log.rows
        amounts, mass = rows.amount[:, 0], covariates.labels(rows)
        self.masses = Logistic(
            features.scores, mass, covariates.classes, rows.amount[:, :0], rows.mass
        )
        self.density = Density(examples.take(mass == 0), amounts[mass == 0], self.cells)
        in_levels = np.zeros((len(self.cells), log.actions))
        np.add.at(in_levels, (self.cells.of(amounts), rows.action), rows.mass)
        self.in_levels = in_levels / np.maximum(in_levels.sum(axis=1, keepdims=True), 1e-9)

    def __call__(self, rows: Rows, features: Features) -> "AmountDecisions":
        return AmountDecisions(self, rows, features)


class AmountDecisions:
    def __init__(self, behaviour: AmountBehaviour, rows: Rows, features: Features) -> None:
        self.rows = rows
        self.matrix = features.matrix
        self.amounts = np.nan_to_num(rows.amount[:, 0])
        self.cells, self.levels = behaviour.cells, behaviour.levels
        self.usual, self._cell = behaviour.density.usual(self.matrix), self.cells.of(self.amounts)
        masses = behaviour.masses(features.scores, rows.amount[:, :0])
        self._by_cell = np.hstack([behaviour.density(self.usual) * masses[:, :1], masses[:, 1:]])
        self._own = np.maximum(self._by_cell[np.arange(len(rows)), self._cell], 1e-12)
        # Rounded to a few sizes, so that rows can share their kernels.
        wanted = np.maximum(BANDWIDTH * self.usual.reach * behaviour.rows**-0.2, 0.5)
        self._bandwidth = 2 ** (np.round(3 * np.log2(wanted)) / 3)

        by_level = self._by_cell @ behaviour.in_levels
        floor = min(1 / LARGEST_RATIO, 0.1 / len(self.levels))
        self.propensity = of_taken(by_level, rows).clip(floor)
        self.covered = (by_level / floor).clip(0, 1)

    def ratios(self, target: Target) -> Ratios:
        wanted, most = self._wanted(target, self.cells.kernel), LARGEST_RATIO * self._by_cell
        return Ratios(
            self._ratio(wanted),
            thin=(1 - np.vecdot(wanted, wanted <= most)).round(12).clip(0),
            unseen=(1 - np.minimum(wanted, most).sum(axis=1)).round(12).clip(0),
        )

    def steady_ratios(self, target: Target) -> np.ndarray:
        """A wider kernel makes them less noisy, and the score makes up for most of that blur."""
        return np.minimum(
            self._ratio(self._wanted(target, self.cells.blunter_kernel)), STEADY_RATIO
        )

    def single_action_ratios(self) -> np.ndarray:
        wanted = np.zeros((len(self._cell), len(self.levels)))
        for bandwidth, own in self._alike():
            wanted[own] = self.cells.kernel(self.levels, bandwidth).T[self._cell[own]]
        return np.minimum(wanted / self._own[:, None], LARGEST_RATIO)

    def contrasts(self) -> np.ndarray:
        away = (self.cells.place(self.amounts) - self.usual.centre) / self.usual.reach
        return away.clip(-3, 3)[:, None]

    def kernel_errors(
        self, target: Target, values: ActionValues, errors: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        kernels = self.cells.kernel, self.cells.sharper_kernel, self.cells.jump
        ratio, sharper, across = (self._ratio(self._wanted(target, x)) for x in kernels)
        return (ratio - sharper) * (errors - values.taken), across * (errors - values.shared)

    def fit(self, examples: Examples, errors: np.ndarray, target: Target) -> ByAmount:
        known = self.rows.complete
        usual = self.usual.take(known)
        return ByAmount(examples, errors[known], self.amounts[known], usual, self.cells)

    def _alike(self) -> Iterator[tuple[float, np.ndarray]]:
        for bandwidth in np.unique(self._bandwidth):
            yield bandwidth, np.flatnonzero(self._bandwidth == bandwidth)

    def _wanted(self, target: Target, kernel: Kernel) -> np.ndarray:
        """(rows, cells)"""
        wanted = np.zeros(self._by_cell.shape)
        for bandwidth, own in self._alike():
            if target.amounts is None:
                wanted[own] = target.probabilities[own] @ kernel(self.levels, bandwidth)
            else:
                wanted[own] = kernel(target.amounts[own], bandwidth)
        return wanted

    def _ratio(self, wanted: np.ndarray) -> np.ndarray:
        ratio = wanted[np.arange(len(wanted)), self._cell] / self._own
        return ratio.clip(-LARGEST_RATIO, LARGEST_RATIO)
