"""The two things done with a log: fit a policy and judge it, or judge a given one."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from natac.episodes import Chunk, Log, Rows, States
from natac.errors import NatacError
from natac.offline import nac
from natac.offline.evidence import SAMPLE_ROWS, Evidence
from natac.offline.feature_choice import check_dense_size, choose_features, radial_features
from natac.offline.features import Custom, Radial
from natac.offline.policy import SoftmaxPolicy
from natac.offline.scoring import Policy, score
from natac.offline.settings import Nac, NacTd, Offline
from natac.offline.verdict import judge
from natac.seeds import Stream, generator

FeatureFunction = Callable[[States], Any]
NARROWER_BUMPS = (0.7, 0.4)


class Fit(NamedTuple):
    policy: SoftmaxPolicy
    verdict: dict[str, Any]
    history: list[dict[str, float]]
    sample: Rows


def fit(log: Log, settings: Offline, seed: int, function: FeatureFunction | None = None) -> Fit:
    """The policy learns from the whole log. Its verdict comes from one more policy per fold,
    learned from the other folds and scored on that one."""
    rng = generator(seed, Stream.FIT)
    evidence, sample = gather(log, settings.gamma, function, rng)
    policy, history = _learn(evidence, log.folds, settings, rng)
    others = [_learn(evidence, evidence.other_folds(k), settings, rng)[0] for k in log.folds]
    return Fit(policy, _judge(evidence, sample, others, settings.gamma, rng), history, sample.rows)


def evaluate(
    log: Log, policy: Policy, gamma: float, seed: int, function: FeatureFunction | None = None
) -> dict[str, Any]:
    rng = generator(seed, Stream.FIT)
    return _judge(*gather(log, gamma, function, rng), [policy], gamma, rng)


def gather(
    log: Log, gamma: float, function: FeatureFunction | None, rng: np.random.Generator
) -> tuple[Evidence, Chunk]:
    if log.groups < 2:
        raise NatacError(
            "The log holds one episode, so nothing can be held out: "
            "give more episodes, or say --continuing if it is one long trajectory."
        )
    if log.continuing and gamma == 1:
        raise NatacError("A trajectory that never ends needs a --gamma below 1.")
    sample = log.sample(SAMPLE_ROWS, rng)
    if function is None:
        return Evidence(log, choose_features(log, sample.rows.states, rng), sample), sample
    features = Custom.scaled_to(function, sample.rows.states)
    check_dense_size(features.size, log.actions)
    return Evidence(log, features, sample), sample


def _learn(
    evidence: Evidence, folds: Sequence[int], settings: Offline, rng: np.random.Generator
) -> tuple[SoftmaxPolicy, list[dict[str, float]]]:
    if isinstance(settings, Nac):
        return nac.learn(evidence, folds, settings)
    from natac.offline import nac_td  # Numba takes a second to load.

    assert isinstance(settings, NacTd)
    return nac_td.learn(evidence, folds, settings, rng)


def _judge(
    evidence: Evidence,
    sample: Chunk,
    policies: Sequence[Policy],
    gamma: float,
    rng: np.random.Generator,
) -> dict[str, Any]:
    log, scores = evidence.log, [score(evidence, policies, gamma)]
    features = evidence.features
    if isinstance(features, Radial) and len(features.centres) and not scores[0].doubly_robust:
        # Resampling can't see the error of the features themselves; other features can. Narrow
        # bumps blur more, but stay stable where wide ones extrapolate wildly.
        for width in NARROWER_BUMPS:
            other = radial_features(log, sample.rows.states, rng, width)
            scores.append(score(Evidence(log, other, sample), policies, gamma))
    return judge(log, scores, len(policies) > 1, gamma, rng)
