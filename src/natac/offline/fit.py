"""A policy from a whole log, and one more for each fold that has not seen that fold."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from natac import progress
from natac.episodes import Chunk, Log, Rows, States
from natac.offline.algorithms import RECORDS
from natac.offline.counts import Counts
from natac.offline.feature_choice import check_dense_size, one_hot_features, radial_features
from natac.offline.products import Products
from natac.offline.settings import Nac, Offline
from natac.offline.statistics import Folds, Statistics
from natac.policies.features import Custom, OneHot, Radial
from natac.policies.linear_softmax import LinearSoftmax
from natac.policies.sampling import softmax
from natac.seeds import Stream, generator

FeatureFunction = Callable[[States], Any]
Learned = tuple[LinearSoftmax, list[dict[str, float]]]
SAMPLE_ROWS = 60_000
MOST_SAMPLE_ROWS, SAMPLE_CELLS = 250_000, 4_000_000
"""A narrow one-step log can afford a larger sample."""
LONG_HORIZON = 12
"""In steps. Within it, the boosted critic's sweeps look far enough."""
THREADS = 2
"""Each holds its own copy of the sample's features."""


class Fit(NamedTuple):
    model: LinearSoftmax
    by_fold: list[LinearSoftmax]
    history: list[dict[str, float]]
    sample: Rows


def fit(log: Log, settings: Offline, seed: int, function: FeatureFunction | None = None) -> Fit:
    rng = generator(seed, Stream.FIT)
    progress.report("choosing features")
    sample = log.sample(_sample_rows(log), rng)
    features = _features(log, sample.rows.states, function, rng)
    if isinstance(features, Radial) and isinstance(settings, Nac):
        needs_sums = _horizon(log, settings) > LONG_HORIZON or log.rows > 1.5 * len(sample.rows)
        sums = Products(log, features, sample) if needs_sums else None
        learn, threads = partial(_boosted, log, sample, features, sums, settings), THREADS
    else:
        statistics = (Counts if isinstance(features, OneHot) else Products)(log, features, sample)
        learn, threads = partial(_linear, statistics, settings, rng), 1

    without_each = [[other for other in log.folds if other != fold] for fold in log.folds]
    (model, history), *others = _in_threads(learn, [list(log.folds), *without_each], threads)
    return Fit(model, [other for other, _ in others], history, sample.rows)


def _in_threads(learn: Callable[[Folds], Learned], jobs: list[Any], threads: int) -> list[Learned]:
    learned: list[Learned] = []
    progress.report("learning", 0, len(jobs))
    with threadpool_limits(1 if threads > 1 else None), ThreadPoolExecutor(threads) as pool:
        for result in (pool.map if threads > 1 else map)(learn, jobs):
            learned.append(result)
            progress.report("learning", len(learned), len(jobs))
    return learned


def _sample_rows(log: Log) -> int:
    width = len(log.names.quantities) + 4 * len(log.names.categories) + log.actions
    return int(np.clip(log.one_step * SAMPLE_CELLS // width, SAMPLE_ROWS, MOST_SAMPLE_ROWS))


def _horizon(log: Log, settings: Offline) -> float:
    return min(log.rows / log.episodes, 1 / max(1 - settings.gamma, 1e-9))


def _features(
    log: Log, states: States, function: FeatureFunction | None, rng: np.random.Generator
) -> Custom | OneHot | Radial:
    if function is None:
        return one_hot_features(log, states) or radial_features(log, states, rng)
    own = Custom.scaled_to(function, states)
    check_dense_size(own.size, log.actions)
    return own


def _linear(statistics: Statistics, settings: Offline, rng: Any, folds: Folds) -> Learned:
    history = []
    for iterate in RECORDS[type(settings)].iterates(statistics, folds, settings, rng):
        history.append(iterate[1])
    return iterate[0], history  # The last, where the paper draws one at random.


def _boosted(
    log: Log, sample: Chunk, features: Radial, sums: Products | None, settings: Nac, folds: Folds
) -> Learned:
    from natac.offline.algorithms import nac_boosted  # LightGBM takes a while to load.

    own = np.flatnonzero(np.isin(sample.rows.fold, folds) & sample.rows.complete)
    chunk, critics, move = Chunk(*(side.take(own) for side in sample)), [], None
    if sums and _horizon(log, settings) > LONG_HORIZON:
        heads = _linear(sums, settings, None, folds)[0].heads
        move = heads.learned.weights - heads.logger.weights
    if sums and log.rows > 1.5 * len(sample.rows):
        anchors = sums.anchors(folds)
        logged = softmax(sums.logger(folds).logits(anchors.encoded), anchors.allowed)
        lstd = sums.lstd(sums.moments_without(folds, chunk), settings.gamma, settings.ridge)
        critics.append(lstd.values(anchors.averaging(logged)).q)
    return nac_boosted.learn(log, chunk, features, nac_boosted.Leads(critics, move), settings)
