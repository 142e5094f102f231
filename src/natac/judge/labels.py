"""Importance ratios and the model of Q, where actions are labels."""

import numpy as np

from natac.episodes import Log, Rows, smallest_propensities
from natac.judge.covariates import Covariates, Features
from natac.judge.decisions import ActionValues, Ratios, Target
from natac.judge.models import always, of_taken
from natac.models.logistic import MOST_CLASSES, Logistic
from natac.models.moments import mean_of
from natac.models.stack import Examples, Regression

CONTRASTED_ACTIONS = 4
MODELLED_ACTIONS = 12
ROWS_PER_MODEL = 80


class LabelBehaviour:
    """The behaviour policy. Given propensities need no model."""

    def __init__(
        self, log: Log, covariates: Covariates, examples: Examples, rows: Rows, features: Features
    ) -> None:
        rows, scores = rows.take(~rows.is_explored), features.take(~rows.is_explored).scores
        self._floors = smallest_propensities(np.bincount(rows.action, rows.mass, log.actions))
        self._model = None
        if not rows.propensity.shape[1]:
            self._model = Logistic(scores, rows.action, covariates.classes, rows.allowed, rows.mass)

    def __call__(self, rows: Rows, features: Features) -> "LabelDecisions":
        estimated = self._model(features.scores, rows.allowed) if self._model else None
        return LabelDecisions(rows, features.matrix, estimated, self._floors)


class LabelDecisions:
    def __init__(
        self, rows: Rows, matrix: np.ndarray, estimated: np.ndarray | None, floors: np.ndarray
    ) -> None:
        self.rows = rows
        self.matrix = matrix
        self._actions = len(floors)
        self._floor = floors[rows.action]
        if estimated is None:
            self.propensity, self.covered = rows.propensity[:, 0], np.ones((len(rows), 1))
        else:
            given, guessed = rows.partial_propensity.sum(axis=1), of_taken(estimated, rows)
            self.propensity = np.where(rows.is_explored, given, guessed.clip(self._floor))
            self.covered = (estimated / floors).clip(rows.is_explored[:, None], 1)

    def ratios(self, target: Target) -> Ratios:
        policy = target.probabilities
        return Ratios(
            of_taken(policy, self.rows) / self.propensity,
            thin=(policy * (self.covered < 1)).sum(axis=1),
            unseen=(policy * (1 - self.covered)).sum(axis=1),
        )

    def steady_ratios(self, target: Target) -> np.ndarray:
        return np.minimum(self.ratios(target).ratio, 1 / self._floor)

    def single_action_ratios(self) -> np.ndarray:
        return (self.rows.action[:, None] == range(self._actions)) / self.propensity[:, None]

    def contrasts(self) -> np.ndarray:
        counts = np.bincount(self.rows.action[self.rows.complete], minlength=self._actions)
        commonest = np.argsort(-counts, stable=True)[:CONTRASTED_ACTIONS]
        singles = (Target(always(action, self._actions)(self.rows)) for action in commonest)
        return np.column_stack([self.ratios(single).ratio for single in singles]) - 1

    def kernel_errors(
        self, target: Target, values: ActionValues, errors: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        return 0 * errors, 0 * errors

    def fit(self, examples: Examples, errors: np.ndarray, target: Target) -> "ByAction":
        known = self.rows.complete
        return ByAction(examples, errors[known], self.rows.action[known], target.probabilities)


class ByAction:
    """One regression that all actions share, and one for each action on its residuals. Only the
    actions that the policy takes most get their own. The rest get a mean."""

    def __init__(
        self, examples: Examples, target: np.ndarray, action: np.ndarray, policy: np.ndarray
    ) -> None:
        matrix, size = examples.matrix, policy.shape[1]
        counts = np.bincount(action, examples.mass, size)
        # Beside the actions' flags, so that it does not take their effects for the state's.
        flags = action[:, None] == np.argsort(-counts, stable=True)[:MOST_CLASSES]
        centred = flags - mean_of(flags, examples.mass)
        self._shared = Regression(examples.beside(centred), target)
        rest = target - self._shared(matrix)
        self._means = np.bincount(action, rest * examples.mass, size) / (counts + 3)
        priority = policy.mean(axis=0) + 0.1 * counts / max(counts.sum(), 1)
        self._own = {
            own: Regression(examples.take(action == own), rest[action == own] - self._means[own])
            for own in np.argsort(-priority, stable=True)[:MODELLED_ACTIONS]
            if max(counts[own], np.sum(action == own)) >= ROWS_PER_MODEL
        }

    def __call__(self, decisions: LabelDecisions) -> "LabelValues":
        shared = self._shared(decisions.matrix)
        table = shared[:, None] + self._means
        for action, model in self._own.items():
            table[:, action] += model(decisions.matrix)
        return LabelValues(decisions.rows, shared, table)


class LabelValues:
    def __init__(self, rows: Rows, shared: np.ndarray, table: np.ndarray) -> None:
        self.shared, self.table, self.taken = shared, table, of_taken(table, rows)

    def under(self, target: Target, roughly: bool = False) -> np.ndarray:
        return np.vecdot(target.probabilities, self.table)
