"""Balancing scores: what ridge regression, trees and a network each predict of action and outcome.

Adjusting for the propensity score removes confounding, and so does adjusting for the prognostic
score (Hansen, "The Prognostic Analogue of the Propensity Score"). Later regressions see both, as
splines. So whatever one model has learned, of either, serves the models of both.
"""

from typing import NamedTuple

import numpy as np

from natac.models.design import Scaling, Splines
from natac.models.moments import mean_of
from natac.models.network import Network, Tasks
from natac.models.stack import Examples, blend_weights, ridge_and_trees

COMPONENTS = 2
"""Of the many labels' scores, or treatments' effects, so many principal components are kept."""


class Scores(NamedTuple):
    columns: np.ndarray
    """Standardised: each model's predictions and their blend."""
    splines: np.ndarray
    """Of the blends."""
    logits: np.ndarray
    """(rows, labels, models + 1): of each label, less that of its share. The blend is the last."""


class BalancingScores:
    """Every row's scores come from the members that held its fold out."""

    def __init__(self, examples: Examples, tasks: Tasks, with_network: bool) -> None:
        """Each of the examples' folds is held out in turn."""
        matrix, folds, self._labels = examples.matrix, examples.folds, tasks.labels.shape[1]
        # Of two labels, one says it all.
        self._modelled = np.arange(int(self._labels == 2), self._labels + tasks.targets.shape[1])
        targets = np.hstack(tasks[:2])[:, self._modelled]
        self._mean = mean_of(targets, examples.mass)
        # The labels keep their own spread, so that the common ones are the first to get trees.
        self._ensembles = ridge_and_trees(examples, targets - self._mean)
        self._network = None
        if with_network and matrix.shape[1] > 1:
            self._network = Network(matrix[:, 1:], tasks, folds, examples.held_out_folds)

        predictions, effects = self._predict(matrix, folds)
        pairs = zip(predictions.swapaxes(0, 1), (targets - self._mean).T, strict=True)
        self._blend = np.array([blend_weights(*pair, examples.mass) for pair in pairs])
        predictions, coded = self._blended(predictions), len(self._mean) - tasks.targets.shape[1]
        self._label_axes = _principal_axes(predictions[:, :coded, -1])
        self._effect_axes = _principal_axes(effects)
        columns, blends = self._summarise(predictions, effects)
        self._scaling, self._splines = Scaling(columns), Splines(blends)

    def __call__(self, matrix: np.ndarray, folds: np.ndarray) -> Scores:
        predictions, effects = self._predict(matrix, folds)
        predictions, coded = self._blended(predictions), len(self._label_axes)
        columns, blends = self._summarise(predictions, effects)
        usual = self._mean[:coded, None].clip(1e-6, 1 - 1e-6)
        probabilities = (usual + predictions[:, :coded]).clip(usual / 20, 1 - (1 - usual) / 20)
        logits = np.log(probabilities / (1 - probabilities) * (1 - usual) / usual)
        if self._labels == 2:
            logits = np.hstack([-logits, logits])
        return Scores(self._scaling(columns), self._splines(blends), logits)

    def _predict(self, matrix: np.ndarray, folds: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """(rows, targets, models) less their means, and the treatments' effects."""
        predictions, effects = [x(matrix, folds) for x in self._ensembles], matrix[:, :0]
        if self._network:
            *heads, effects = self._network(matrix[:, 1:], folds)
            predictions.append(np.hstack(heads)[:, self._modelled] - self._mean)
        return np.dstack(predictions), effects

    def _blended(self, predictions: np.ndarray) -> np.ndarray:
        return np.dstack([predictions, np.vecdot(predictions, self._blend)])

    def _summarise(
        self, predictions: np.ndarray, effects: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        of_labels, of_targets = np.split(predictions, [len(self._label_axes)], axis=1)
        kept = np.hstack([self._label_axes.T @ of_labels, of_targets])
        return np.hstack([*kept.transpose(2, 0, 1), effects @ self._effect_axes]), kept[..., -1]


def _principal_axes(matrix: np.ndarray) -> np.ndarray:
    """(columns, components)"""
    return np.linalg.eigh(matrix.T @ matrix)[1][:, ::-1][:, :COMPONENTS]
