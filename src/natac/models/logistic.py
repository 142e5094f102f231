"""Multinomial logistic regression on balancing scores."""

import numpy as np

from natac.models.balancing import Scores
from natac.models.design import SPLINE_KNOTS, Splines
from natac.models.ridge import ridge_on_all

MOST_CLASSES = 30
ROWS_PER_CLASS = 10
NEWTON_STEPS = 5
LEAST_STEP, OVERSHOOT = 1 / 64, 5.0
"""A step is halved while that gains more than so many nats, which a changing penalty may cost."""
MOST_ROWS = 30_000
PRIOR_ROWS = 0.1


def merged_classes(labels: np.ndarray, size: int) -> np.ndarray:
    """A class from 0 for each label. The rare ones share the last."""
    counts = np.bincount(labels, minlength=size)
    common = np.argsort(-counts, stable=True)[:MOST_CLASSES]
    common = common[counts[common] >= ROWS_PER_CLASS]
    classes = np.full(size, len(common))
    classes[common] = np.arange(len(common))
    rest = counts.sum() - counts[common].sum()
    return classes if rest >= ROWS_PER_CLASS else np.minimum(classes, max(len(common) - 1, 0))


def _damping(
    probability: np.ndarray, is_own: np.ndarray, change: np.ndarray, mass: np.ndarray
) -> float:
    """The share of a Newton step in the logits to take. For a rare class that the scores nearly
    separate, a whole one overshoots, and the next diverges."""

    def loss(share: float) -> float:
        step = (share * change).clip(-40, 40)
        return float(mass @ (np.log(1 - probability + probability * np.exp(step)) - step * is_own))

    share = 1.0
    while share > LEAST_STEP and loss(share) > loss(share / 2) + OVERSHOOT:
        share /= 2
    return share


class Logistic:
    """Each class's logit is a ridge regression on splines of its own score, and on those that all
    share. Labels of one class divide its probability as they do overall."""

    def __init__(
        self,
        scores: Scores,
        labels: np.ndarray,
        classes: np.ndarray,
        allowed: np.ndarray,
        mass: np.ndarray | None = None,
    ) -> None:
        """`allowed` (rows, labels) multiplies the odds. It has no columns if all are open."""
        mass = np.ones(len(labels)) if mass is None else mass
        counts = np.bincount(labels, mass, len(classes)) + PRIOR_ROWS
        some = slice(None, None, len(labels) // MOST_ROWS + 1)
        scores, labels, mass = Scores(*(x[some] for x in scores)), labels[some], mass[some]
        self._classes, self._frequencies, size = classes, counts / counts.sum(), classes.max() + 1
        fitted = range(int(size == 2), size if size > 1 and len(labels) else 0)
        self._splines = {n: Splines(scores.logits[:, n, -1:]) for n in fitted}
        self._weights: dict[int, np.ndarray] = {}

        matrices = {n: self._matrix(scores, n) for n in fitted}
        prior = self._open_frequencies(allowed[some]) @ np.eye(size)[classes]
        blocks = np.cumsum(
            [1, scores.logits.shape[2], len(SPLINE_KNOTS) - 1, scores.columns.shape[1]]
        ).tolist()
        odds, logits = prior.copy(), np.zeros(prior.shape)
        for n in [*fitted] * NEWTON_STEPS:  # Class by class, as iteratively reweighted ridge.
            probability, is_own = odds[:, n] / odds.sum(axis=1), classes[labels] == n
            roots = np.sqrt(probability * (1 - probability) + 1e-3 * prior[:, n]) + 1e-12
            working = roots * logits[:, n] + (is_own - probability) / roots
            old = self._weights.get(n, 0.0)
            new = ridge_on_all(matrices[n], working, roots, blocks, mass)
            change = matrices[n] @ new - logits[:, n]
            self._weights[n] = old + _damping(probability, is_own, change, mass) * (new - old)
            logits[:, n] = (matrices[n] @ self._weights[n]).clip(-20, 20)
            odds[:, n] = prior[:, n] * np.exp(logits[:, n])

    def _matrix(self, scores: Scores, n: int) -> np.ndarray:
        own = scores.logits[:, n]
        splines = self._splines[n](own[:, -1:])
        return np.column_stack([np.ones(len(own)), own, splines, scores.columns, scores.splines])

    def _open_frequencies(self, allowed: np.ndarray) -> np.ndarray:
        return self._frequencies * (allowed if allowed.shape[1] else np.ones((len(allowed), 1)))

    def __call__(self, scores: Scores, allowed: np.ndarray) -> np.ndarray:
        """(rows, labels)"""
        logits = np.zeros((len(allowed), self._classes.max() + 1))
        for n, weights in self._weights.items():
            logits[:, n] = (self._matrix(scores, n) @ weights).clip(-20, 20)
        odds = self._open_frequencies(allowed) * np.exp(logits)[:, self._classes]
        return odds / odds.sum(axis=1, keepdims=True)
