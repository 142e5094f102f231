"""A sample of a log, and what its state leaves unexplained there. The steps test against that."""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from natac.episodes import NO_ACTION, Log, Rows, hashed
from natac.models.design import Design
from natac.models.levels import level_sums
from natac.models.ridge import ridge

SAMPLE_ROWS, SAMPLE_CELLS, TREE_ROWS = 100_000, 2_000_000, 20_000
CODED_ACTIONS = 6
ROWS_PER_CELL = 10
FEWEST_EPISODES = 20


class Probe:
    def __init__(self, log: Log) -> None:
        width = len(log.names.quantities) + 4 * len(log.names.categories) + 1
        self._log, self._every = log, log.stored_rows // min(SAMPLE_ROWS, SAMPLE_CELLS // width) + 1
        self.has_whole_episodes = log.episodes >= FEWEST_EPISODES * self._every
        self.rows = Rows.join([shard.take(self._chosen(shard)) for shard in log.shards])
        counts = np.bincount(self.rows.action, minlength=log.actions)
        self._coded = np.argsort(-counts, stable=True)[1 : 1 + CODED_ACTIONS]
        self._usual = self._codes(self.rows).mean(axis=0)

    def _chosen(self, shard: Rows) -> np.ndarray:
        """The decisions of whole episodes, or of single steps where the episodes are few."""
        keys = hashed([shard.position, shard.step * (not self.has_whole_episodes)])
        return (keys % self._every == 0) & (shard.action != NO_ACTION)

    def sampled(self, columns: Callable[[Rows], np.ndarray]) -> np.ndarray:
        """Columns that are made from whole episodes, on the sample's rows."""
        if self.has_whole_episodes and self._every > 1:
            return columns(self.rows)
        return np.vstack([columns(shard)[self._chosen(shard)] for shard in self._log.shards])

    def _codes(self, rows: Rows) -> np.ndarray:
        return rows.amount if rows.amount.size else 1.0 * (rows.action[:, None] == self._coded)

    def codes(self, rows: Rows) -> np.ndarray:
        """The amount, or a flag for each common label but the commonest. They average 0."""
        return np.where(rows.action[:, None] == NO_ACTION, 0, self._codes(rows) - self._usual)

    @cached_property
    def outcomes(self) -> np.ndarray:
        """The reward, and whether the episode ended before its steps ran out."""
        rows = self.rows
        return np.column_stack([rows.reward, rows.terminal & (rows.step < rows.step.max())])

    @cached_property
    def _design(self) -> Design:
        return Design(*self.rows.states, np.zeros((len(self.rows), 0)), self.rows.fold)

    def _matrix(self, rows: Rows) -> np.ndarray:
        last = self.rows.step.max()
        steps = [np.minimum(rows.step / last, 1), rows.step == last] if last else []
        return np.column_stack([self._design(*rows.states, rows.fold), *steps])

    def _regressors(self, given_action: bool) -> np.ndarray:
        codes = self.codes(self.rows)[:, : None if given_action else 0]
        return np.hstack([self._matrix(self.rows), codes / (codes.std(axis=0) + 1e-100)])

    def reward_residuals(self) -> np.ndarray:
        """(rows, 1): less a ridge regression on the state and the action."""
        matrix, reward = self._regressors(True), self.rows.reward[:, None] - self.rows.reward.mean()
        return reward - matrix @ _weights(matrix, reward)

    def action_residuals(self) -> Callable[[Rows], np.ndarray]:
        """The codes less their ridge regression on the state, for any rows."""
        weights = _weights(self._matrix(self.rows), self.codes(self.rows))
        return lambda x: (
            (self.codes(x) - self._matrix(x) @ weights) * (x.action[:, None] != NO_ACTION)
        )

    def residuals(self, targets: np.ndarray, given_action: bool, trees: bool = False) -> np.ndarray:
        """Less each cell's mean where states are few, and otherwise less a regression."""
        rows, scale = self.rows, targets.std(axis=0) + 1e-9 * abs(targets).max(axis=0) + 1e-100
        targets = (targets - targets.mean(axis=0)) / scale
        keys = [*np.hstack(rows.states).T, rows.step == rows.step.max(), rows.action * given_action]
        cell, counts = np.unique(hashed(keys), return_inverse=True, return_counts=True)[1:]
        if len(counts) * ROWS_PER_CELL <= len(rows):
            return (targets - (level_sums(cell, targets) / counts[:, None])[cell]).round(6)
        matrix = self._regressors(given_action)
        residuals = targets - matrix @ _weights(matrix, targets)
        if trees:
            from natac.models.stack import Examples, inner_folds, regress  # It loads LightGBM.

            folds = inner_folds(rows.group)
            examples = Examples.of(matrix, folds, 5 if len(rows) < TREE_ROWS else 1)
            residuals -= regress(examples, residuals)(matrix, folds)
        return residuals.round(6)

    def z(self, columns: np.ndarray, residuals: np.ndarray) -> np.ndarray:
        """(columns, residuals): how far each pair's covariance is from 0, in standard errors."""
        centred, group = columns - columns.mean(axis=0), self.rows.group
        sums = np.dstack([level_sums(group, centred * x[:, None]) for x in residuals.T])
        return abs(sums.sum(axis=0)) / (np.linalg.norm(sums, axis=0) + 1e-3)


def _weights(matrix: np.ndarray, targets: np.ndarray) -> np.ndarray:
    return ridge(matrix, targets, np.ones(len(matrix)), np.zeros(len(matrix)), [-1])[0]
