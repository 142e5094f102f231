"""A critic of trees and ridge regression, refitted in sweeps that each look one step further."""

from collections.abc import Sequence

import numpy as np

from natac.episodes import CHUNK_ROWS, Chunk, Log, Rows
from natac.models.boosting import ALL_COLUMNS, CAREFUL, RANDOM_CUTS, Binned
from natac.models.moments import mean_of
from natac.models.stack import INNER_FOLDS, Ensemble, Examples, inner_folds, padded
from natac.offline import baseline
from natac.offline.advantage import (
    Advantage,
    Contrasts,
    action_coding,
    fit_advantage,
    noise_of_counts,
    part_codings,
)
from natac.offline.baseline import Sides
from natac.offline.cloning import clone_behaviour
from natac.offline.covariates import covariates, lateness
from natac.offline.direct import direct_regressions, is_mostly_exploiting
from natac.offline.interactions import with_telling_pairs
from natac.policies.sampling import softmax
from natac.policies.tables.features import OneHot, Radial


class BoostedCritic:
    """Q(s, a) = baseline(s) + advantage(s, a), at first of π_b. A policy needs only the
    second, which is on `features`. So is `behaviour`, so that a policy can start from it."""

    def __init__(self, log: Log, sample: Chunk, features: Radial, gamma: float, effort: float):
        """`effort` is the rows × columns × models that a sweep may boost. A small log spends it on
        more held-out folds."""
        self.rows, self.whole_coding = sample.rows, action_coding(log.actions, log.amounts)
        codings = [self.whole_coding, *part_codings(log.parts)]
        self.coding = np.hstack(codings)
        self._following = sample.following.take(slice(0 if log.one_step else None))
        self._gamma, self._turn, self._folds = gamma, 0, inner_folds(self.rows.inner_group)
        # Sweeps give a blend its variety. One step has time for a second kind of trees instead.
        self._styles = [ALL_COLUMNS, RANDOM_CUTS] if log.one_step else [CAREFUL]
        self._is_direct = log.one_step and log.amounts is None and is_mostly_exploiting(self.rows)
        self._members = self._affordable_members(features, effort)

        sample = Chunk(self.rows, self._following)
        self._known = _with_covariates(log, sample, features)
        self._known_examples = self._examples(self._known.here, features)
        self.behaviour = clone_behaviour(self._known_examples, self.rows, self.whole_coding)
        self._next_logged = softmax(self.behaviour(self._known.next), self._following.allowed)
        self._contrasts = [Contrasts.of(self.rows, x, self.behaviour.logits) for x in codings]

        values = Sides(
            np.full(len(self.rows), mean_of(self.rows.reward, self.rows.mass)), np.zeros(0)
        )
        if not log.one_step:
            values = baseline.logged_values(self.rows, self._known, lateness(log, sample), gamma)
        self._baseline = self._baseline_for(values, next_value=values.next)

        effects = self._baseline.residuals[:, None] * np.hstack(
            [x.centred for x in self._contrasts]
        )
        self.features = with_telling_pairs(features, self._known.here, effects, self.rows.mass)
        if self.features.size == features.size == self._known.here.shape[1]:
            self.states, self._state_examples = self._known, self._known_examples
        else:
            self.states = Sides(*(_encoded(self.features, side) for side in sample))
            self._state_examples = self._examples(self.states.here, features)
        if self._known.here.shape[1] > features.size:
            self.behaviour = clone_behaviour(self._state_examples, self.rows, self.whole_coding)

    def advantage(self, rivals: Sequence[np.ndarray]) -> Advantage:
        """`rivals` are more candidates for the blend: weights (features, actions)."""
        linear = [(q - q[:, :1]) @ np.linalg.pinv(self.coding).T for q in rivals]
        examples, residuals = self._state_examples.in_turn(self._turn), self._baseline.residuals
        size = examples.matrix.shape[1]
        others = [examples.linear([padded(x, size)] * examples.members) for x in linear]
        if self._is_direct:
            others += direct_regressions(examples, self.rows, self.coding)
        return fit_advantage(examples, self._contrasts, residuals, self._styles, others)

    def noise_of_counts(self, table: OneHot) -> float:
        examples, states = self._state_examples.in_turn(self._turn), table.index(self.rows.states)
        return noise_of_counts(examples, self._contrasts[0], self._baseline.residuals, states)

    def tables(self, ensemble: Ensemble) -> Sides:
        """Q up to a term of the state, as (rows, actions)."""
        return Sides(*(ensemble(x, self._folds[: len(x)]) @ self.coding.T for x in self.states))

    def look_further(self, next_q: np.ndarray, next_logits: np.ndarray) -> None:
        """Let the policy with these logits act at the next state, and go on as before after it."""
        change = softmax(next_logits, self._following.allowed) - self._next_logged
        values, self._turn = self._baseline.values, self._turn + 1
        self._baseline = self._baseline_for(values, values.next + np.vecdot(change, next_q))

    def _baseline_for(self, values: Sides, next_value: np.ndarray) -> baseline.Baseline:
        future = self._gamma * self.rows.linked * next_value if len(next_value) else 0.0
        examples = self._known_examples.in_turn(self._turn)
        return baseline.refit(values, self.rows.reward + future, examples, self._known.next)

    def _affordable_members(self, features: Radial, effort: float) -> int:
        models = 1 + min(self.coding.shape[1], 4) * len(self._styles)
        cells = self.rows.count.prod(axis=1).sum() * (10 + len(features.plain_columns))
        return int(np.clip(effort // (cells * models), 1, INNER_FOLDS))

    def _examples(self, matrix: np.ndarray, features: Radial) -> Examples:
        """Trees split the plain features, and all the columns that follow the features."""
        columns = np.append(features.plain_columns, np.arange(features.size, matrix.shape[1]))
        binned = Binned.of(matrix, columns)
        return Examples(matrix, binned, self._folds, self.rows.mass, self._members)


def _encoded(features: Radial, rows: Rows) -> np.ndarray:
    matrix = np.empty((len(rows), features.size), np.float32)
    for start in range(0, len(rows), CHUNK_ROWS):
        part = slice(start, start + CHUNK_ROWS)
        matrix[part] = features(rows.states.take(part))
    return matrix


def _with_covariates(log: Log, sample: Chunk, features: Radial) -> Sides:
    """They are scaled as the features are, so that one penalty suits both."""
    sides = zip(sample, covariates(log, sample), strict=True)
    scale = np.float32(features.size**-0.5)
    return Sides(*(np.hstack([_encoded(features, rows), scale * extra]) for rows, extra in sides))
