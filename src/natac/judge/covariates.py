"""Everything that was known at a decision, and the balancing scores that sum it up."""

from typing import NamedTuple

import numpy as np

from natac.episodes import FOLDS, Log, Rows
from natac.judge.cells import CELLS, Cells
from natac.judge.models import Exact, Policy
from natac.models.balancing import BalancingScores, Scores
from natac.models.boosting import Binned
from natac.models.design import Design, Scaling
from natac.models.logistic import merged_classes
from natac.models.moments import mean_of
from natac.models.network import Tasks
from natac.models.stack import INNER_FOLDS, Examples, inner_folds

ENCODED_CLASSES = 8
AMPLE_ROWS = 20_000
"""Past this, the scores are cross-fitted over fewer folds, to save time."""


class Features(NamedTuple):
    matrix: np.ndarray
    """A constant, the covariates, the step if it counts, the scores, and their splines."""
    scores: Scores

    def take(self, rows: np.ndarray | slice) -> "Features":
        return Features(self.matrix[rows], Scores(*(x[rows] for x in self.scores)))


class Covariates:
    """It serves every fold, since no row's features come from a model that saw its group."""

    def __init__(self, log: Log, rows: Rows, policy: Policy | None, exact_amounts: bool) -> None:
        """`policy` is the one in question, if it has not seen the log."""
        rows, returns = rows.take(rows.complete), rows.returns_to_go()[rows.complete]
        self.cells = Cells(rows.amount[:, 0]) if exact_amounts and log.amounts is not None else None
        self._policy = policy
        self._members = INNER_FOLDS if rows.count.prod(axis=1).sum() < AMPLE_ROWS else FOLDS
        labels = self.labels(rows)
        self.classes = merged_classes(
            labels, len(self.cells.masses) + 1 if self.cells else log.actions
        )
        tasks = self._tasks(rows, returns, np.eye(self.classes.max() + 1)[self.classes[labels]])

        encoded = tasks.labels[:, int(tasks.labels.shape[1] == 2) : ENCODED_CLASSES]
        folds = rows.group % self._members
        self._design = Design(*self._raw(rows), np.hstack([encoded, tasks.targets]), folds)
        self._step = Scaling(np.log1p(rows.step)[:, None] * (not log.continuing))
        plain, step = self._plain(rows)
        self.columns = np.arange(1, plain.shape[1])
        """Where the covariates are in the matrix."""
        examples = Examples.of(np.hstack([plain, step]), folds, self._members, rows.mass)
        self._scores = BalancingScores(examples, tasks, with_network=not rows.propensity.size)

    def labels(self, rows: Rows) -> np.ndarray:
        """The action; or with amounts, the point mass that it is at, counting from 1."""
        if not self.cells:
            return rows.action
        return self.cells.at_mass(rows.amount[:, 0]) @ np.arange(1, len(self.cells.masses) + 1)

    def __call__(self, rows: Rows) -> Features:
        plain = np.hstack(self._plain(rows))
        scores = self._scores(plain, rows.group % self._members)
        return Features(np.hstack([plain, *scores[:2]], dtype=np.float32), scores)

    def examples(self, rows: Rows, features: Features) -> Examples:
        """Trees have no use for splines."""
        matrix, (columns, splines, _) = features
        end = matrix.shape[1] - splines.shape[1]
        binned, folds = Binned.of(matrix, np.arange(1, end)), inner_folds(rows.inner_group)
        return Examples(matrix, binned, folds, rows.mass, blocks=(end - columns.shape[1], end))

    def _tasks(self, rows: Rows, returns: np.ndarray, labels: np.ndarray) -> Tasks:
        targets = [returns, rows.reward] if rows.linked.any() else [rows.reward]
        treatments = labels[:, 1:] if labels.shape[1] <= 2 else labels
        if self.cells:
            targets.append(place := _standardised(self.cells.place(rows.amount[:, 0])))
            treatments = np.column_stack([treatments, place, place**2 / 2])
        elif rows.amount.shape[1] > 1:
            amounts = np.column_stack(list(map(_standardised, rows.amount.T)))
            targets, treatments = [*targets, *amounts.T], np.hstack([amounts, amounts**2 / 2])
        is_modelled = labels.shape[1] > 1 and not rows.propensity.size
        if rows.is_explored.any():  # Only the other rows' actions are to be predicted.
            usual = mean_of(labels, rows.mass * ~rows.is_explored)
            labels = np.where(rows.is_explored[:, None], usual, labels)
        return Tasks(
            labels[:, : None if is_modelled else 0],
            np.column_stack(list(map(_standardised, targets))),
            treatments - treatments.mean(axis=0),
        )

    def _raw(self, rows: Rows) -> tuple[np.ndarray, np.ndarray]:
        """A user's rule may know the behaviour policy better than any model can learn it, so its
        amount is a column. A fitted policy's is not: it has seen the rows that these learn from."""
        quantities, categories = rows.covariates
        if isinstance(self._policy, Exact):
            own = self._policy.amounts(rows)
            own = self.cells.place(own) / CELLS if self.cells else own
            quantities = np.column_stack([quantities, own])
        return quantities, categories

    def _plain(self, rows: Rows) -> tuple[np.ndarray, np.ndarray]:
        design = self._design(*self._raw(rows), rows.group % self._members)
        return design.astype(np.float32), self._step(np.log1p(rows.step)[:, None]).astype(
            np.float32
        )


def _standardised(values: np.ndarray) -> np.ndarray:
    return (values - values.mean()) / (values.std() + 1e-9 * abs(values).max() + 1e-100)
