"""Regression by a blend of a line and boosted trees, weighed on held-out episodes."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import nnls

from natac.episodes import FOLDS, Rows
from natac.offline.boosting import QUICK, Binned, boost
from natac.offline.ridge import ridge
from natac.policies.features.forest import Forest

INNER_FOLDS = 5
MAX_STRETCH = 1.3
"""Stopping early leaves trees timid, so a blend's weights may add up to more than 1."""
WEIGHT_SPREAD = 0.3
"""How far a blend's weight is expected to be from an equal share."""
MOST_BOOSTED_TARGETS = 12


class Model(NamedTuple):
    weights: np.ndarray
    """(columns, outputs). A matrix may have more columns, after these."""
    forest: Forest

    def __call__(self, matrix: np.ndarray) -> np.ndarray:
        size, outputs = self.weights.shape
        line = matrix[:, :size] @ self.weights.astype(matrix.dtype)
        return line + self.forest(matrix, outputs)

    def scaled(self, factors: Any) -> "Model":
        """By one factor, or one for each output."""
        factors = np.broadcast_to(factors, self.weights.shape[1])
        forest = self.forest.scaled(factors) if factors.any() else Forest.blank()
        return Model(self.weights * factors, forest)


def padded(weights: np.ndarray, size: int) -> np.ndarray:
    """With zeros for the columns that were added later."""
    return np.pad(weights, ((0, size - len(weights)), (0, 0)))


def total(models: Iterable[Model]) -> Model:
    weights, forests = zip(*models, strict=True)
    return Model(np.sum(weights, axis=0), Forest.join(forests))


class Committee(NamedTuple):
    """Models of one thing, each fitted without one fold."""

    by_fold: dict[int, Model]

    def __call__(self, matrix: np.ndarray, folds: np.ndarray) -> np.ndarray:
        """Each row is answered by the member that did not see it, if there is one."""
        members = list(self.by_fold.values())
        if len(members) == 1:
            return members[0](matrix)
        own = [folds == fold for fold in self.by_fold]
        asked = np.select(own, range(len(members)), folds % len(members))
        answers = np.zeros((len(matrix), members[0].weights.shape[1]))
        for place, member in enumerate(members):
            answers[asked == place] = member(matrix[asked == place])
        return answers

    def scaled(self, factors: Any) -> "Committee":
        return Committee({fold: x.scaled(factors) for fold, x in self.by_fold.items()})

    def mean(self) -> Model:
        return total(self.by_fold.values()).scaled(1 / len(self.by_fold))


def blended(committees: Sequence[Committee], weights: Iterable[Any]) -> Committee:
    parts = [x.scaled(weight).by_fold for x, weight in zip(committees, weights, strict=True)]
    return Committee({fold: total(part[fold] for part in parts) for fold in parts[0]})


def blend_weights(predictions: np.ndarray, target: np.ndarray) -> np.ndarray:
    """For (held-out rows, candidates). None is negative, and few rows leave them near equal."""
    size = predictions.shape[1]
    pull = (target.std() if len(target) else 0.0) / WEIGHT_SPREAD or 1.0
    stacked = np.vstack([predictions, pull * np.eye(size)])
    weights = nnls(stacked, np.append(target, np.full(size, pull / size)))[0]
    return weights / max(1, weights.sum() / MAX_STRETCH)


def inner_folds(rows: Rows) -> np.ndarray:
    """They keep episodes and units whole, where there are enough of them."""
    groups, places = np.unique(rows.group // FOLDS, return_inverse=True)
    return (places if len(groups) >= INNER_FOLDS else np.arange(len(rows))) % INNER_FOLDS


@dataclass(frozen=True)
class Examples:
    """The rows to learn from. The matrix's first column is a constant."""

    matrix: np.ndarray
    binned: Binned
    folds: np.ndarray
    members: int
    """How many folds are held out in turn. More use the rows better, and take longer."""
    turn: int = 0

    def in_turn(self, turn: int) -> "Examples":
        """Another turn holds out other folds."""
        return replace(self, turn=turn)

    @property
    def held_out_folds(self) -> list[int]:
        return [(self.turn * self.members + n) % INNER_FOLDS for n in range(self.members)]

    @cached_property
    def held_out(self) -> np.ndarray:
        return np.isin(self.folds, self.held_out_folds)

    def held_out_answers(self, committee: Committee) -> np.ndarray:
        return committee(self.matrix[self.held_out], self.folds[self.held_out])

    def lines(self, weights: Iterable[np.ndarray]) -> Committee:
        """From (columns, outputs) for each member."""
        models = (Model(own, Forest.blank()) for own in weights)
        return Committee(dict(zip(self.held_out_folds, models, strict=True)))

    def trees(self, outputs: int, problems: Iterable[Any], style: dict[str, Any]) -> Committee:
        """A problem is an output, its target and its rows' root weights."""
        grown: dict[int, list[Forest]] = {fold: [] for fold in self.held_out_folds}
        for output, target, roots in problems:
            for fold, forests in grown.items():
                forests.append(boost(self.binned, target, roots, self.folds == fold, style, output))
        flat = np.zeros((self.matrix.shape[1], outputs))
        return Committee({fold: Model(flat, Forest.join(own)) for fold, own in grown.items()})


def regress(examples: Examples, targets: np.ndarray) -> Committee:
    """For (rows, outputs). Only the outputs that vary most get trees."""
    mean, ones = targets.mean(axis=0), np.ones(len(targets))
    centred, constant = targets - mean, np.zeros((examples.matrix.shape[1], len(mean)))
    constant[0] = mean / examples.matrix[0, 0]
    boosted = np.argsort(-centred.var(axis=0), stable=True)[:MOST_BOOSTED_TARGETS]
    line = ridge(examples.matrix, centred, ones, examples.folds, examples.held_out_folds)
    candidates = [
        examples.lines(line),
        examples.trees(len(mean), ((n, centred[:, n], ones) for n in boosted), QUICK),
    ]
    answers = np.array([examples.held_out_answers(x) for x in candidates]).transpose(2, 1, 0)
    weights = np.array(list(map(blend_weights, answers, centred[examples.held_out].T)))
    return blended([*candidates, examples.lines([constant] * examples.members)], [*weights.T, 1])
