"""A sample of decisions as the judge's models see them, and what it says of the policies."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from natac.episodes import Log, Rows
from natac.judge import parts
from natac.judge.models import FoldModel, Policy, of_taken, td_errors
from natac.models.moments import mean_of


class Weighted(NamedTuple):
    rows: Rows
    probabilities: np.ndarray
    """The policy's probabilities, as (rows, actions)"""
    covered: np.ndarray
    propensity: np.ndarray
    q: np.ndarray
    q_table: np.ndarray
    """(rows, actions)"""
    residuals: np.ndarray
    """Of Q."""
    visits: np.ndarray
    """For each episode that starts, and each unit of the row's mass."""

    @classmethod
    def of(
        cls,
        log: Log,
        sample: Rows,
        models: Sequence[FoldModel],
        policies: Sequence[Policy],
        gamma: float,
    ) -> "Weighted":
        folds, tables, starts = [], [], max(parts.starts(log, sample) @ sample.mass, 1e-9)
        for fold in np.unique(sample.fold):
            rows = parts.part(sample, sample.fold == fold)
            found = models[fold].predict(rows)
            value, taken = found.policy.value, found.policy.taken
            own = [policies[fold](rows), found.covered, found.propensity, value + taken]
            own += [value[:, None] + found.advantages, td_errors(rows, value, gamma) - taken]
            folds.append(rows.take(rows.complete))
            tables.append([x[rows.complete] for x in (*own, found.policy.visits / starts)])
        return cls(Rows.join(folds), *map(np.concatenate, zip(*tables, strict=True)))

    @property
    def weights(self) -> np.ndarray:
        taken = np.arange(self.probabilities.shape[1]) == self.rows.action[:, None]
        return taken / self.propensity[:, None]

    def ratios(self, probabilities: np.ndarray) -> np.ndarray:
        return of_taken(probabilities, self.rows) / self.propensity

    def gain_of(self, other: np.ndarray) -> tuple[float, float]:
        """Over the judged policy, to first order; and its standard error."""
        change = other - self.probabilities
        scores = np.vecdot(change, self.q_table) + self.ratios(change) * self.residuals
        sums = self.rows.sums_by_group((self.visits * scores)[None])[0, self.rows.groups_in_use()]
        return float(sums.sum()), float(sums.std() * len(sums) ** 0.5)

    def modelled_gain_of(self, other: np.ndarray) -> float:
        """The same by Q alone. It suits a policy that has seen these rows' noise."""
        return float(
            self.rows.mass * self.visits @ np.vecdot(other - self.probabilities, self.q_table)
        )

    def extra_thin_share(self, other: np.ndarray) -> float:
        extra = ((other - self.probabilities) * (self.covered < 1)).sum(axis=1)
        return float(mean_of(extra, abs(self.visits) * self.rows.mass))
