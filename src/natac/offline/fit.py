"""A policy from a whole log, and one more for each fold that has not seen that fold."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from natac import progress
from natac.episodes import Chunk, Log
from natac.offline.learners import FeatureFunction, Learned, LinearLearner, learner_for
from natac.offline.settings import Nac, Offline
from natac.offline.support import supported
from natac.policies.tables.linear_softmax import LinearSoftmax
from natac.seeds import Stream, generator

SAMPLE_ROWS = 60_000
MOST_SAMPLE_ROWS, SAMPLE_CELLS = 250_000, 4_000_000
"""A narrow one-step log can afford a larger sample."""
THREADS = 2
"""For trees and networks. Each holds its own copy of the sample's features."""


class Fit(NamedTuple):
    model: LinearSoftmax
    by_fold: list[LinearSoftmax]
    history: list[dict[str, float]]
    sample: Chunk


def fit(
    log: Log,
    settings: Offline,
    seed: int,
    function: FeatureFunction | None = None,
    by_fold: bool = True,
) -> Fit:
    rng = generator(seed, Stream.FIT)
    progress.report("choosing features")
    sample = log.sample(_sample_rows(log), rng)
    learner = learner_for(log, sample, settings, function, rng)

    def learn_all(mapping: Callable[..., Iterable[Learned]]) -> Fit:
        learned, jobs = [], training_folds(log)[: None if by_fold else 1]
        progress.report("learning", 0, len(jobs))
        for one in mapping(learner, jobs):
            learned.append(one)
            progress.report("learning", len(learned), len(jobs))
        models, rows = [model for model, _ in learned], sample.rows
        if isinstance(settings, Nac) and not log.has_several_amounts:  # nac-td runs as published.
            models = list(map(supported, models, (rows.take(np.isin(rows.fold, x)) for x in jobs)))
        return Fit(models[0], models[1:], learned[0][1], sample)

    if isinstance(learner, LinearLearner) or not by_fold:
        return learn_all(map)
    with threadpool_limits(1), ThreadPoolExecutor(THREADS) as pool:
        return learn_all(pool.map)


def training_folds(log: Log) -> list[list[int]]:
    """Of the saved policy, and then of each fold's."""
    return [[x for x in log.folds if x != held_out] for held_out in (None, *log.folds)]


def _sample_rows(log: Log) -> int:
    width = len(log.names.quantities) + 4 * len(log.names.categories) + log.actions
    return int(np.clip(log.one_step * SAMPLE_CELLS // width, SAMPLE_ROWS, MOST_SAMPLE_ROWS))
