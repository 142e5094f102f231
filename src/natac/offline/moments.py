"""The sums through which a least-squares critic sees a log. They add, so one pass serves all."""

from collections.abc import Callable, Sequence
from functools import reduce
from operator import add
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from natac import progress
from natac.episodes import Chunk, Log
from natac.policies.features.base import Features
from natac.policies.features.one_hot import OneHot, one_hot


class Moments(NamedTuple):
    gram: np.ndarray
    """Σψψᵀ by action: (actions, d, d), or for one-hot features its diagonal (actions, d)"""
    rewards: np.ndarray
    """Σψr by action: (actions, d)"""
    flow: Any
    """Σψψ'ᵀ by action: (actions·d, d), sparse for one-hot features"""
    offered: Any = 0
    """One-hot only, (d, actions): how often each action was open"""
    distribution: Any = 0
    """One-hot only, (d, actions): the sum of the logged distributions"""
    propensity_powers: Any = 0
    """One-hot only, (2, actions, d): Σp and Σp²"""


def total(parts: Sequence[Moments]) -> Moments:
    return Moments(*(reduce(add, values) for values in zip(*parts, strict=True)))


def by_fold(log: Log, of_chunk: Callable[[Chunk], Moments]) -> list[Moments]:
    sums: dict[int, Moments] = {}
    done = 0
    for fold, chunk in log.chunks():
        progress.report("summing rows", done, log.rows)
        done += len(chunk.rows)
        part = of_chunk(chunk)
        sums[fold] = total([sums[fold], part]) if fold in sums else part
    return [sums[fold] for fold in log.folds]


def count(log: Log, features: OneHot, chunk: Chunk) -> Moments:
    rows, size = chunk.rows, features.size
    state, cells = features.index(rows.states), log.actions * size
    pair = rows.action.astype(int) * size + state

    def tally(values: Any) -> np.ndarray:
        return np.bincount(pair, values * rows.complete, cells).reshape(log.actions, size)

    links = pair[rows.linked], features.index(chunk.following.states)[rows.linked]
    by_state = one_hot(np.where(rows.complete, state, -1), size).T
    propensity = rows.propensity.sum(axis=1)
    return Moments(
        gram=tally(1.0),
        rewards=tally(rows.reward),
        flow=sparse.csr_array((np.ones(len(links[0])), links), shape=(cells, size)),
        offered=by_state @ (rows.allowed if rows.allowed.shape[1] else np.ones((len(rows), 1))),
        distribution=by_state @ rows.distribution,
        propensity_powers=np.array([tally(propensity), tally(propensity**2)]),
    )


def multiply(log: Log, features: Features, chunk: Chunk) -> Moments:
    rows, size = chunk.rows, features.size
    encoded = features(rows.states)
    following = None if log.one_step else features(chunk.following.states) * rows.linked[:, None]
    gram, flow = np.zeros((2, log.actions, size, size))
    rewards = np.zeros((log.actions, size))
    for action in np.unique(rows.action):
        taken = (rows.action == action) & rows.complete
        own = encoded[taken]
        gram[action], rewards[action] = own.T @ own, own.T @ rows.reward[taken]
        if following is not None:
            flow[action] = own.T @ following[taken]
    return Moments(gram, rewards, flow.reshape(-1, size))
