"""How much each action adds in each state, by Robinson's decomposition.

With m(s) the mean target under the behaviour policy π_b, and c the action's code less its mean,

    target − m(s) = Σⱼ cⱼ·fⱼ(s) + noise,    Q(s, a) = Σⱼ coding[a, j]·fⱼ(s) + a term of s alone.

So no tree is spent on what all actions share, and errors in m or in π_b matter only as a
product (Nie and Wager, "Quasi-Oracle Estimation of Heterogeneous Treatment Effects").
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from natac.episodes import Rows
from natac.models.boosting import PROBE
from natac.models.ridge import ridge
from natac.models.stack import Ensemble, Examples, blend_weights, blended, padded
from natac.offline.feature_choice import DISTINCT_AMOUNTS
from natac.offline.heterogeneity import credence
from natac.policies.sampling import softmax

FEW_CONTRASTS = 8
"""With more, each is fitted on its own actions' rows, since the other rows tell it little."""


def action_coding(actions: int, amounts: np.ndarray | None) -> np.ndarray:
    """(actions, contrasts). Neighbouring amounts share overlapping bumps."""
    if actions == 2:
        return np.array([[0.0], [1.0]])
    if amounts is None or actions <= 3:
        return np.eye(actions)
    knots = np.linspace(0, actions - 1, min(DISTINCT_AMOUNTS, actions - 1))
    bumps = np.exp(-(((np.arange(actions)[:, None] - knots) / knots[1]) ** 2))
    return bumps / bumps.sum(axis=1, keepdims=True)


class Contrasts(NamedTuple):
    """Each is (rows, contrasts)."""

    taken: np.ndarray
    centred: np.ndarray

    @classmethod
    def of(cls, rows: Rows, coding: np.ndarray, logged_logits: np.ndarray) -> "Contrasts":
        given = rows.distribution.size
        logged = rows.distribution if given else softmax(logged_logits, rows.allowed)
        return cls(coding[rows.action], coding[rows.action] - logged @ coding)

    def root_weights(self, contrast: int) -> np.ndarray:
        few = self.taken.shape[1] <= FEW_CONTRASTS
        return (self.centred if few else self.taken)[:, contrast]

    def scales(self) -> np.ndarray:
        """A contrast that is fitted alone sets its actions against all the others. These factors
        set them against the behaviour policy's mean, so that the contrasts can be added up."""
        if not 1 < self.taken.shape[1] <= FEW_CONTRASTS:
            return np.ones(self.taken.shape[1])
        return (self.centred**2).sum(axis=0) / ((self.taken**2).sum(axis=0) + 1e-9)


class Advantage(NamedTuple):
    ensemble: Ensemble
    noise: float
    """The spread of what it leaves unexplained in held-out rows."""
    tree_share: float


def fit_advantage(
    examples: Examples,
    contrasts: Contrasts,
    residuals: np.ndarray,
    styles: Sequence[Any],
    rivals: Sequence[np.ndarray],
) -> Advantage:
    """`residuals` are target − m(s). Each action first gets one effect for all states. Candidates
    for what that leaves are trees in each of the `styles`, ridge regression, and the `rivals`,
    which are weights (columns, contrasts) from other rows."""
    size, own, columns = contrasts.taken.shape[1], examples.held_out, examples.matrix.shape[1]
    folds, ones = (examples.folds, examples.held_out_folds), np.ones(len(residuals))
    effects = ridge(contrasts.centred, residuals[:, None], ones, *folds).mT
    main = examples.linear(padded(x / examples.matrix[0, 0], columns) for x in effects)
    rest = residuals - np.vecdot(main(examples.matrix, examples.folds), contrasts.centred)

    problems = [(n, rest, contrasts.root_weights(n)) for n in range(size)]
    linear = np.concatenate(
        [_ridge_weights(examples, *problem[1:]) for problem in problems], axis=2
    )
    candidates = [
        *(examples.trees(size, problems, x) for x in (PROBE, *styles)),
        examples.linear(linear),
    ]
    candidates = [candidate.scaled(contrasts.scales()) for candidate in candidates]
    for weights in rivals:
        candidates.append(
            blended([examples.linear([padded(weights, columns)] * examples.members), main], [1, -1])
        )
    answers = np.array(
        [np.vecdot(examples.held_out_answers(x), contrasts.centred[own]) for x in candidates]
    )

    # Trees that stopped where the held-out rows liked them best seem to help even where none do.
    products = np.delete(answers, range(1, 1 + len(styles)), axis=0) * rest[own]
    z = products.sum(axis=1) / (np.linalg.norm(products, axis=1) + 1e-100)
    weights = credence(z.max()) * blend_weights(answers[1:].T, rest[own])
    left_over = rest[own] - weights @ answers[1:] if own.any() else rest
    tree_share = float(weights[: len(styles)].sum() / (weights.sum() or 1))
    ensemble = blended([main, *candidates[1:]], [1, *weights])
    return Advantage(ensemble, float(left_over.std()), tree_share)


def noise_of_counts(
    examples: Examples, contrasts: Contrasts, residuals: np.ndarray, states: np.ndarray
) -> float:
    """`Advantage.noise` if each of the numbered `states` had numbers of its own instead."""
    answers, size = np.zeros(len(states)), states.max() + 1
    for fold in examples.held_out_folds:
        own = examples.folds == fold
        for taken, centred in zip(contrasts.taken.T, contrasts.centred.T, strict=True):
            seen = (centred if contrasts.taken.shape[1] == 1 else taken) * ~own
            means = np.bincount(states, seen * residuals, size) / (
                np.bincount(states, seen**2, size) + 1
            )
            answers += own * centred * means[states]
    answers, target = answers[examples.held_out], residuals[examples.held_out]
    return float(np.std(target - answers * blend_weights(answers[:, None], target)))


def _ridge_weights(examples: Examples, target: np.ndarray, root_weights: np.ndarray) -> np.ndarray:
    rows = slice(None) if root_weights.all() else np.flatnonzero(root_weights)
    matrix, folds = examples.matrix[rows], examples.folds[rows]
    return ridge(matrix, target[rows, None], root_weights[rows], folds, examples.held_out_folds)
