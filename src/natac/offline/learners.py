"""Which learner suits a log, with all that its folds can share made ready."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from natac.episodes import Chunk, Log, States
from natac.errors import NatacError
from natac.offline import feature_choice
from natac.offline.algorithms import RECORDS
from natac.offline.counts import Counts
from natac.offline.products import Products
from natac.offline.settings import Nac, Offline
from natac.offline.statistics import Folds, Statistics
from natac.policies.sampling import softmax
from natac.policies.tables.features import Custom, Radial
from natac.policies.tables.linear_softmax import LinearSoftmax

FeatureFunction = Callable[[States], Any]
Learned = tuple[LinearSoftmax, list[dict[str, float]]]
EFFORT, SAVED_EFFORT = 2.5e6, 40e6
"""The saved policy may average more models than the folds' do, so the verdict errs low. In episodes
each sweep holds out other rows, which averages already."""
LONG_HORIZON = 12
"""In steps. Within it, the boosted critic's sweeps look far enough."""


@dataclass
class LinearLearner:
    """On fixed features, from sums over the whole log."""

    statistics: Statistics
    settings: Offline
    rng: np.random.Generator

    def __call__(self, folds: Folds) -> Learned:
        history, algorithm = [], RECORDS[type(self.settings)]
        for iterate in algorithm.iterates(self.statistics, folds, self.settings, self.rng):
            history.append(iterate[1])
        return iterate[0], history  # The last, where the paper draws one at random.


@dataclass
class BoostedLearner:
    """Trees learn from a sample. The linear learners add what that leaves out."""

    log: Log
    sample: Chunk
    features: Radial
    settings: Nac
    linear: LinearLearner | None
    counts: LinearLearner | None

    def __call__(self, folds: Folds) -> Learned:
        from natac.offline.algorithms import nac_boosted  # LightGBM takes a while to load.

        chunk, critics = self.sample.complete_in(folds), []
        if self.linear:
            critics.append(_logged_q(self.linear.statistics, folds, chunk, self.settings))
        table = self.counts.statistics.features if self.counts else None
        leads = nac_boosted.Leads(critics, table)
        is_saved = len(folds) == len(self.log.folds)
        effort = SAVED_EFFORT if is_saved and self.log.one_step else EFFORT
        learned = nac_boosted.learn(self.log, chunk, self.features, leads, self.settings, effort)
        if learned is None:
            assert self.counts
            return self.counts(folds)
        return learned


def learner_for(
    log: Log,
    sample: Chunk,
    settings: Offline,
    function: FeatureFunction | None,
    rng: np.random.Generator,
) -> Callable[[Folds], Learned]:
    def linear(kind: type[Statistics], features: Any) -> LinearLearner:
        return LinearLearner(kind(log, features, sample), settings, rng)

    states, is_long = sample.rows.states, log.horizon(settings.gamma) > LONG_HORIZON
    if function is not None:
        own = Custom.scaled_to(function, states)
        feature_choice.check_dense_size(own.size, log.actions)
        return linear(Products, own)
    table = None if log.has_several_amounts else feature_choice.one_hot_features(log, states)
    choice = feature_choice.trees_or_counts(log, table, is_long) if table else "trees"
    if table and (choice == "counts" or not isinstance(settings, Nac)):
        return linear(Counts, table)
    if isinstance(settings, Nac) and (is_long or log.has_several_amounts):
        from natac.offline.dynamics import is_mostly_chance  # It loads LightGBM.

        plain = feature_choice.plain_features(log, states)
        if log.has_several_amounts or not is_mostly_chance(log, sample, plain):
            from natac.offline.neural.learner import NeuralLearner  # It loads JAX.

            _refuse_ridge(settings, "networks")
            return NeuralLearner(log, sample.rows, plain, settings, rng)
    radial = feature_choice.radial_features(log, states, rng)
    if not isinstance(settings, Nac):
        return linear(Products, radial)
    dense = linear(Products, radial) if _outgrows(log, sample) else None
    counts = linear(Counts, table) if choice == "try" else None
    if not (dense or counts):
        _refuse_ridge(settings, "trees")
    return BoostedLearner(log, sample, radial, settings, dense, counts)


def _refuse_ridge(settings: Nac, models: str) -> None:
    if settings.ridge != Nac.ridge:
        raise NatacError(f"This log's critic is of {models}, which take no --ridge: leave it out.")


def _outgrows(log: Log, sample: Chunk) -> bool:
    return log.stored_rows > 1.5 * len(sample.rows)


def _logged_q(sums: Statistics, folds: Folds, left_out: Chunk, settings: Nac) -> np.ndarray:
    """Q of π_b as weights (features, actions). The rows `left_out` can then test it."""
    anchors = sums.anchors(folds)
    logged = softmax(sums.behaviour(folds).logits(anchors.encoded), anchors.allowed)
    critic = sums.lstd(sums.moments_without(folds, left_out), settings.gamma, settings.ridge)
    return critic.values(anchors.averaging(logged)).q
