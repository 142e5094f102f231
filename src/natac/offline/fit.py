"""A policy from a whole log, and one more for each fold that has not seen that fold."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from natac import progress
from natac.episodes import Log, Rows, States
from natac.offline import nac
from natac.offline.evidence import SAMPLE_ROWS, Evidence
from natac.offline.feature_choice import check_dense_size, choose_features
from natac.offline.features import Custom, Features
from natac.offline.policy import SoftmaxPolicy
from natac.offline.settings import Nac, NacTd, Offline
from natac.seeds import Stream, generator

FeatureFunction = Callable[[States], Any]


class Fit(NamedTuple):
    policy: SoftmaxPolicy
    by_fold: list[SoftmaxPolicy]
    history: list[dict[str, float]]
    sample: Rows


def fit(log: Log, settings: Offline, seed: int, function: FeatureFunction | None = None) -> Fit:
    rng = generator(seed, Stream.FIT)
    progress.report("choosing features")
    sample = log.sample(SAMPLE_ROWS, rng)
    evidence = Evidence(log, _features(log, sample.rows.states, function, rng), sample)
    learned = []
    for done, folds in enumerate([log.folds, *map(evidence.other_folds, log.folds)]):
        progress.report("learning", done, 1 + len(log.folds))
        learned.append(_learn(evidence, folds, settings, rng))
    (policy, history), *others = learned
    return Fit(policy, [other for other, _ in others], history, sample.rows)


def _features(
    log: Log, sample: States, function: FeatureFunction | None, rng: np.random.Generator
) -> Features:
    if function is None:
        return choose_features(log, sample, rng)
    features = Custom.scaled_to(function, sample)
    check_dense_size(features.size, log.actions)
    return features


def _learn(
    evidence: Evidence, folds: Sequence[int], settings: Offline, rng: np.random.Generator
) -> tuple[SoftmaxPolicy, list[dict[str, float]]]:
    if isinstance(settings, Nac):
        return nac.learn(evidence, folds, settings)
    from natac.offline import nac_td  # Numba takes a second to load.

    assert isinstance(settings, NacTd)
    return nac_td.learn(evidence, folds, settings, rng)
