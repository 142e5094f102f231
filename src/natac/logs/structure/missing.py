"""`--incomplete`: rewards and outcomes that are missing at random, given the state and the action.

With m(s, a) their regression and q(s, a) the probability of being known, each row gets

    m + known·(y − m) / q,

whose mean in every state and action is that of y if either model is right (Robins, Rotnitzky and
Zhao's augmented inverse-probability weights). Both come from the other folds. All that follows sees
a complete log, whose noise includes what the gaps cost.
"""

from dataclasses import replace

import numpy as np

from natac.episodes import FOLDS, Log, Rows
from natac.logs.structure.amend import amended
from natac.models.balancing import BalancingScores
from natac.models.design import Design, Scaling
from natac.models.logistic import MOST_CLASSES, Logistic, merged_classes
from natac.models.network import Tasks
from natac.models.stack import Examples, regress

SAMPLE_ROWS = 60_000
CROSSED_COLUMNS = 200
LEAST_KNOWN = 0.05
"""No row stands for more than 20."""
MOST_BLIND = 0.05
"""Of the rows, or half of an action's. Where results are hardly ever known, only m speaks."""
FEWEST_ROWS = 20


class Regressors:
    """The covariates, the step and the action, and the action's products with the covariates."""

    def __init__(self, rows: Rows, actions: int) -> None:
        self._design = Design(*rows.covariates, np.zeros((len(rows), 0)), rows.fold)
        counts = np.bincount(rows.action, minlength=actions)
        self._flagged = np.argsort(-counts, stable=True)[:MOST_CLASSES]
        self._scaling = Scaling(self._own(rows))

    def _own(self, rows: Rows) -> np.ndarray:
        flags = rows.action[:, None] == self._flagged
        return np.column_stack([np.nan_to_num(rows.amount), flags, np.log1p(rows.step)])

    def __call__(self, rows: Rows) -> np.ndarray:
        plain, own = self._design(*rows.covariates, rows.fold), self._scaling(self._own(rows))
        crossed = own[:, : CROSSED_COLUMNS // plain.shape[1], None] * plain[:, None, 1:]
        return np.hstack([plain, own, crossed.reshape(len(rows), -1)], dtype=np.float32)


class Imputation:
    """Of one column."""

    def __init__(self, rows: Rows, matrix: np.ndarray, values: np.ndarray) -> None:
        known, folds, nothing = ~np.isnan(values), rows.fold, matrix[:, :0]
        examples = Examples.of(matrix, folds, FOLDS, rows.mass)
        self._mean = regress(examples.take(known), values[known, None])
        self._scaling = Scaling(self._mean(matrix, folds))
        wider = self._with_mean(matrix, self._mean(matrix, folds))
        classes = merged_classes(1 * known, 2)
        tasks = Tasks(np.eye(classes.max() + 1)[classes[1 * known]], nothing, nothing)
        self._scores = BalancingScores(Examples.of(wider, folds, FOLDS, rows.mass), tasks, False)
        self._known = Logistic(self._scores(wider, folds), 1 * known, classes, nothing, rows.mass)

    def _with_mean(self, matrix: np.ndarray, mean: np.ndarray) -> np.ndarray:
        """Gaps bias a mean only as far as they go with it, so it is a column."""
        return np.hstack([matrix, self._scaling(mean)], dtype=np.float32)

    def models(self, matrix: np.ndarray, folds: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """m and q"""
        mean = self._mean(matrix, folds)
        scores = self._scores(self._with_mean(matrix, mean), folds)
        return mean[:, 0], self._known(scores, matrix[:, :0])[:, 1]

    def __call__(self, matrix: np.ndarray, folds: np.ndarray, values: np.ndarray) -> np.ndarray:
        mean, known = self.models(matrix, folds)
        return mean + np.nan_to_num(values - mean) / np.maximum(known, LEAST_KNOWN)


def completed(log: Log, reward: str, rng: np.random.Generator) -> tuple[Log, str | None]:
    """And why no verdict can rest on it, if that is so."""
    sample, names = log.sample(SAMPLE_ROWS, rng).rows, [reward, *(x.name for x in log.outcomes)]
    gappy = np.any([np.isnan(_results(shard)).any(axis=0) for shard in log.shards], axis=0)
    regressors, models, objection = Regressors(sample, log.actions), {}, None
    matrix = regressors(sample)
    for place in np.flatnonzero(gappy):
        models[place] = Imputation(sample, matrix, values := _results(sample)[:, place])
        known = np.bincount(sample.action, ~np.isnan(values))[sample.action]
        is_blind = (models[place].models(matrix, sample.fold)[1] < LEAST_KNOWN) | (known == 0)
        blind, rows = (np.bincount(sample.action, x * sample.mass) for x in (is_blind, 1))
        share = blind.sum() / rows.sum()
        if share > MOST_BLIND or np.any(blind > np.maximum(rows / 2, FEWEST_ROWS)):
            objection = (
                f"{names[place]!r} is hardly ever known in rows like {share:.0%} of the log's: "
                "look it up for a random few of those that lack it"
            )

    def change(rows: Rows) -> Rows:
        results, matrix = _results(rows), regressors(rows)
        for place, model in models.items():
            results[:, place] = model(matrix, rows.fold, results[:, place])
        return replace(rows, reward=results[:, 0].copy(), outcomes=results[:, 1:])

    return amended(log, change), objection


def _results(rows: Rows) -> np.ndarray:
    return np.column_stack([rows.reward, rows.outcomes])
