"""Row weights under which a critic that sees only the state is not misled by the log's context.

With w = P(a | s) / P(a | s, context), the action no longer follows the context, and each action is
as common in each state as before (Robins, Hernán and Brumback's stabilised weights).
"""

import numpy as np

from natac.episodes import FOLDS, Rows, States
from natac.models.balancing import BalancingScores, Scores
from natac.models.design import Design
from natac.models.logistic import Logistic, merged_classes
from natac.models.network import Tasks
from natac.models.stack import Examples

LARGEST_WEIGHT = 20.0


class Propensities:
    def __init__(self, rows: Rows, columns: States, actions: int, prior: np.ndarray) -> None:
        """The `prior` odds (rows, actions) are for the model to correct. It may have no columns."""
        classes, nothing = merged_classes(rows.action, actions), np.zeros((len(rows), 0))
        labels = np.eye(classes.max() + 1)[classes[rows.action]]
        self._design = Design(*columns, labels, rows.fold)
        examples = Examples.of(self._design(*columns, rows.fold), rows.fold, FOLDS, rows.mass)
        self._balancing = BalancingScores(examples, Tasks(labels, nothing, nothing), False)
        self._model = Logistic(self._scores(rows, columns), rows.action, classes, prior, rows.mass)

    def _scores(self, rows: Rows, columns: States) -> Scores:
        return self._balancing(self._design(*columns, rows.fold), rows.fold)

    def __call__(self, rows: Rows, columns: States, prior: np.ndarray) -> np.ndarray:
        return self._model(self._scores(rows, columns), prior)


class StabilisedWeights:
    def __init__(self, sample: Rows, actions: int) -> None:
        self._frequencies = (
            np.bincount(sample.action, sample.mass, actions) + 0.1
        ) / sample.mass.sum()
        self._by_state = Propensities(sample, sample.states, actions, sample.allowed)
        self._by_all = None
        if not sample.propensity.size:
            prior = self._by_state(sample, sample.states, sample.allowed) / self._frequencies
            self._by_all = Propensities(sample, sample.covariates, actions, prior)

    def __call__(self, rows: Rows) -> np.ndarray:
        by_state = self._by_state(rows, rows.states, rows.allowed)
        taken = np.arange(len(rows)), rows.action
        if self._by_all:
            propensity = self._by_all(rows, rows.covariates, by_state / self._frequencies)[taken]
            propensity = np.where(rows.is_explored, rows.partial_propensity.sum(axis=1), propensity)
        else:
            propensity = rows.propensity[:, 0]
        return np.minimum(by_state[taken] / np.maximum(propensity, 1e-300), LARGEST_WEIGHT)
