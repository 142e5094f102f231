"""Stacks of ridge regression and boosted trees, weighed on held-out folds."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import nnls

from natac.models.boosting import FEWEST_ROWS, QUICK, Binned, Style, boost
from natac.models.forest import Forest
from natac.models.moments import mean_of, spread_of
from natac.models.ridge import ridge, ridge_on_all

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
        linear = matrix[:, :size] @ self.weights.astype(matrix.dtype)
        return linear + self.forest(matrix, outputs)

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


class Ensemble(NamedTuple):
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

    def scaled(self, factors: Any) -> "Ensemble":
        return Ensemble({fold: x.scaled(factors) for fold, x in self.by_fold.items()})

    def mean(self) -> Model:
        return total(self.by_fold.values()).scaled(1 / len(self.by_fold))


def blended(ensembles: Sequence[Ensemble], weights: Iterable[Any]) -> Ensemble:
    parts = [x.scaled(weight).by_fold for x, weight in zip(ensembles, weights, strict=True)]
    return Ensemble({fold: total(part[fold] for part in parts) for fold in parts[0]})


def blend_weights(predictions: np.ndarray, target: np.ndarray, mass: np.ndarray) -> np.ndarray:
    """For (held-out rows, candidates). None is negative, and few rows leave them near equal."""
    size, roots = predictions.shape[1], np.sqrt(mass)
    pull = spread_of(target, mass) / WEIGHT_SPREAD or 1.0
    stacked = np.vstack([predictions * roots[:, None], pull * np.eye(size)])
    weights = nnls(stacked, np.append(target * roots, np.full(size, pull / size)))[0]
    return weights / max(1, weights.sum() / MAX_STRETCH)


def inner_folds(groups: np.ndarray) -> np.ndarray:
    """They keep the groups whole, where there are enough of them."""
    distinct, places = np.unique(groups, return_inverse=True)
    return (places if len(distinct) >= INNER_FOLDS else np.arange(len(groups))) % INNER_FOLDS


@dataclass(frozen=True)
class Examples:
    """The rows to learn from. The matrix's first column is a constant."""

    matrix: np.ndarray
    binned: Binned
    folds: np.ndarray
    mass: np.ndarray
    """How many rows each stands for."""
    members: int = 1
    """How many folds are held out in turn. More use the rows better, and take longer."""
    turn: int = 0
    blocks: tuple[int, ...] = ()
    """Where each further kind of column begins."""

    @classmethod
    def of(
        cls, matrix: np.ndarray, folds: np.ndarray, members: int = 1, mass: np.ndarray | None = None
    ) -> "Examples":
        """Trees may split every column."""
        binned = Binned.of(matrix, np.arange(1, matrix.shape[1]))
        return cls(matrix, binned, folds, np.ones(len(matrix)) if mass is None else mass, members)

    def take(self, rows: np.ndarray) -> "Examples":
        binned = self.binned._replace(rows=self.binned.rows[rows])
        matrix, folds, mass = self.matrix[rows], self.folds[rows], self.mass[rows]
        return replace(self, matrix=matrix, binned=binned, folds=folds, mass=mass)

    def beside(self, columns: np.ndarray) -> "Examples":
        """With a block of further columns, which trees do not split."""
        matrix = np.hstack([self.matrix, columns], dtype=self.matrix.dtype)
        return replace(self, matrix=matrix, blocks=(*self.blocks, self.matrix.shape[1]))

    def in_turn(self, turn: int) -> "Examples":
        """Another turn holds out other folds."""
        return replace(self, turn=turn)

    @property
    def held_out_folds(self) -> list[int]:
        return [(self.turn * self.members + n) % INNER_FOLDS for n in range(self.members)]

    @cached_property
    def held_out(self) -> np.ndarray:
        return np.isin(self.folds, self.held_out_folds)

    def held_out_answers(self, ensemble: Ensemble) -> np.ndarray:
        return ensemble(self.matrix[self.held_out], self.folds[self.held_out])

    def linear(self, weights: Iterable[np.ndarray]) -> Ensemble:
        """From (columns, outputs) for each member."""
        models = (Model(own, Forest.blank()) for own in weights)
        return Ensemble(dict(zip(self.held_out_folds, models, strict=True)))

    def ridge(self, targets: np.ndarray, root_weights: np.ndarray) -> np.ndarray:
        """(members, columns, targets), from the rows that have a weight."""
        rows = slice(None) if root_weights.all() else np.flatnonzero(root_weights)
        matrix, targets, roots, folds, mass = (
            x[rows] for x in (self.matrix, targets, root_weights, self.folds, self.mass)
        )
        return ridge(matrix, targets, roots, folds, self.held_out_folds, mass=mass)

    def forest(
        self, target: np.ndarray, roots: np.ndarray, held_out: np.ndarray, style: Style, output: int
    ) -> Forest:
        scale = np.sqrt(self.mass / (self.mass.mean() if self.mass.any() else 1))
        return boost(self.binned, target * scale, roots * scale, held_out, style, output)

    def trees(self, outputs: int, problems: Iterable[Any], style: Style) -> Ensemble:
        """A problem is an output, its target and its rows' root weights."""
        grown: dict[int, list[Forest]] = {fold: [] for fold in self.held_out_folds}
        for output, target, roots in problems:
            for fold, forests in grown.items():
                forests.append(self.forest(target, roots, self.folds == fold, style, output))
        flat = np.zeros((self.matrix.shape[1], outputs))
        return Ensemble({fold: Model(flat, Forest.join(own)) for fold, own in grown.items()})


def ridge_and_trees(examples: Examples, centred: np.ndarray) -> list[Ensemble]:
    """Each alone, for targets (rows, outputs) with a mean of 0. Only the outputs that vary most
    get trees."""
    ones, outputs = np.ones(len(centred)), centred.shape[1]
    boosted = np.argsort(-centred.var(axis=0), stable=True)[:MOST_BOOSTED_TARGETS]
    problems = ((n, centred[:, n], ones) for n in boosted)
    return [
        examples.linear(examples.ridge(centred, ones)),
        examples.trees(outputs, problems, QUICK),
    ]


def regress(examples: Examples, targets: np.ndarray) -> Ensemble:
    """The blend of ridge regression and trees that fits the held-out rows best, for each output."""
    mean, held_out = mean_of(targets, examples.mass), examples.held_out
    centred, constant = targets - mean, np.zeros((examples.matrix.shape[1], len(mean)))
    constant[0] = mean / examples.matrix[0, 0]
    candidates = ridge_and_trees(examples, centred)
    answers = np.array([examples.held_out_answers(x) for x in candidates]).transpose(2, 1, 0)
    pairs = zip(answers, centred[held_out].T, strict=True)
    weights = np.array([blend_weights(*pair, examples.mass[held_out]) for pair in pairs])
    return blended([*candidates, examples.linear([constant] * examples.members)], [*weights.T, 1])


class Regression:
    """Ridge regression, and then trees on its residuals. It suits a matrix whose columns already
    hold good predictions, which trees could only copy in steps."""

    def __init__(self, examples: Examples, target: np.ndarray) -> None:
        self._mean, ones = mean_of(target, examples.mass), np.ones(len(target))
        self.weights, self._forest = np.zeros(examples.matrix.shape[1]), Forest.blank()
        if len(target) >= FEWEST_ROWS and target.std() > 1e-9 * abs(self._mean):
            self.weights = ridge_on_all(
                examples.matrix, target - self._mean, ones, examples.blocks, examples.mass
            )
            residuals = target - self(examples.matrix)
            self._forest = examples.forest(residuals, ones, examples.held_out, QUICK, 0)

    def __call__(self, matrix: np.ndarray) -> np.ndarray:
        """Last columns that the matrix lacks count as 0."""
        linear = matrix @ self.weights[: matrix.shape[1]].astype(matrix.dtype)
        return self._mean + self._forest(matrix, 1)[:, 0] + linear
