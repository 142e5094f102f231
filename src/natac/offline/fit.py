"""A policy from a whole log, and one more for each fold that has not seen that fold."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from natac import progress
from natac.episodes import Chunk, Log, Rows, States
from natac.offline.algorithms import RECORDS
from natac.offline.counts import Counts
from natac.offline.feature_choice import check_dense_size, one_hot_features, radial_features
from natac.offline.products import Products
from natac.offline.settings import Offline
from natac.offline.statistics import Statistics
from natac.policies.features import Custom
from natac.policies.linear_softmax import LinearSoftmax
from natac.seeds import Stream, generator

FeatureFunction = Callable[[States], Any]
SAMPLE_ROWS = 60_000


class Fit(NamedTuple):
    model: LinearSoftmax
    by_fold: list[LinearSoftmax]
    history: list[dict[str, float]]
    sample: Rows


def fit(log: Log, settings: Offline, seed: int, function: FeatureFunction | None = None) -> Fit:
    rng, algorithm = generator(seed, Stream.FIT), RECORDS[type(settings)]
    progress.report("choosing features")
    sample = log.sample(SAMPLE_ROWS, rng)
    statistics = summarise(log, sample, function, rng)
    without_each = [[other for other in log.folds if other != fold] for fold in log.folds]
    learned = []
    for done, folds in enumerate([list(log.folds), *without_each]):
        progress.report("learning", done, 1 + len(log.folds))
        history = []
        for iterate in algorithm.iterates(statistics, folds, settings, rng):
            history.append(iterate[1])
        learned.append((iterate[0], history))  # The last, where the paper draws one at random.
    (model, history), *others = learned
    return Fit(model, [other for other, _ in others], history, sample.rows)


def summarise(
    log: Log, sample: Chunk, function: FeatureFunction | None, rng: np.random.Generator
) -> Statistics:
    """Choose the features, and sum the log up under them."""
    states = sample.rows.states
    if function is not None:
        own = Custom.scaled_to(function, states)
        check_dense_size(own.size, log.actions)
        return Products(log, own, sample)
    if table := one_hot_features(log, states):
        return Counts(log, table, sample)
    return Products(log, radial_features(log, states, rng), sample)
