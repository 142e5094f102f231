"""The sums through which the learners see a log. They add, so one pass serves every fold."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import reduce
from operator import add, sub
from typing import Any

import numpy as np

from natac import progress
from natac.episodes import Chunk, Log, Rows
from natac.offline.lstd import Anchors, Lstd, Moments
from natac.policies.tables.features.base import Linear

Folds = Sequence[int]
ANCHOR_ROWS = 5000
PRIOR_COUNT = 0.1


class Statistics(ABC):
    """A subclass knows how to sum one sort of features, and which solvers suit them."""

    def __init__(self, log: Log, features: Any, sample: Chunk) -> None:
        self.log, self.features, self._sample = log, features, sample
        self._moments: dict[int, Moments] = {}
        self.weights: Callable[[Rows], np.ndarray] = lambda rows: np.ones(len(rows))
        if sample.rows.context_quantities.size or sample.rows.context_categories.size:
            from natac.offline.deconfounding import StabilisedWeights  # It loads LightGBM.

            self.weights = StabilisedWeights(sample.rows, log.actions)
        done = 0
        for fold, chunk in log.chunks():
            progress.report("summing rows", done, log.stored_rows)
            done += len(chunk.rows)
            part, earlier = self._sum(*chunk), self._moments.get(fold)
            self._moments[fold] = _added(earlier, part) if earlier else part

    def moments(self, folds: Folds) -> Moments:
        return reduce(_added, (self._moments[fold] for fold in folds))

    def moments_without(self, folds: Folds, some: Chunk) -> Moments:
        return Moments(*map(sub, self.moments(folds), self._sum(*some)))

    def sample(self, folds: Folds, most: int | None = ANCHOR_ROWS) -> Chunk:
        rows = np.flatnonzero(np.isin(self._sample.rows.fold, folds))[:most]
        return Chunk(*(side.take(rows) for side in self._sample))

    @abstractmethod
    def _sum(self, rows: Rows, following: Rows) -> Moments: ...

    @abstractmethod
    def lstd(self, moments: Moments, gamma: float, ridge: float) -> Lstd: ...

    @abstractmethod
    def anchors(self, folds: Folds) -> Anchors: ...

    @abstractmethod
    def behaviour(self, folds: Folds) -> Linear:
        """The logged distribution if the log gives it, or else how often each action occurs."""

    @abstractmethod
    def td_kernel(self) -> Any:
        """Imported when asked for, since Numba takes a second to load."""


def _added(first: Moments, second: Moments) -> Moments:
    return Moments(*map(add, first, second))


def logged_choices(sample: Rows, actions: int) -> tuple[np.ndarray, np.ndarray]:
    """Each row's distribution over the actions, and the logits of their mean."""
    chosen = sample.distribution if sample.distribution.shape[1] else np.eye(actions)[sample.action]
    return chosen, np.log((sample.mass @ chosen + PRIOR_COUNT) / (sample.mass.sum() + PRIOR_COUNT))
