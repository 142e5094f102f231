"""A log, summed up fold by fold under one set of features, with the solvers that suit them."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import cached_property, partial
from typing import Any

import numpy as np

from natac.episodes import Chunk, Log
from natac.offline import cloning, moments
from natac.offline.anchors import Anchors, EveryState, SampledStates
from natac.offline.lstd import CountLstd, DenseLstd, Lstd
from natac.policies.features.base import Features, Linear

Folds = Sequence[int]
ANCHOR_ROWS = 5000
CLONING_ROWS = 20_000


class Statistics(ABC):
    lstd: type[Lstd]

    def __init__(self, log: Log, features: Features, sample: Chunk) -> None:
        self.log, self.features, self._sample = log, features, sample
        self._moments = moments.by_fold(log, partial(self._sum, log, features))

    def moments(self, folds: Folds) -> moments.Moments:
        return moments.total([self._moments[fold] for fold in folds])

    def sample(self, folds: Folds, most: int = ANCHOR_ROWS) -> Chunk:
        rows = np.flatnonzero(np.isin(self._sample.rows.fold, folds))[:most]
        return Chunk(*(side.take(rows) for side in self._sample))

    @staticmethod
    @abstractmethod
    def _sum(log: Log, features: Any, chunk: Chunk) -> Any: ...

    @abstractmethod
    def anchors(self, folds: Folds) -> Anchors: ...

    @abstractmethod
    def logger(self, folds: Folds) -> Linear:
        """The clone of the logging policy."""

    @abstractmethod
    def td_kernel(self) -> Any:
        """Imported when asked for, since Numba takes a second to load."""


class Counts(Statistics):
    """For one-hot features, which are cheap enough to take every state and the whole sample."""

    lstd, _sum = CountLstd, staticmethod(moments.count)

    def sample(self, folds: Folds, most: int = ANCHOR_ROWS) -> Chunk:
        return super().sample(folds, len(self._sample.rows))

    @cached_property
    def _every_state(self) -> Anchors:
        return EveryState.of(self.log, self.features)

    def anchors(self, folds: Folds) -> Anchors:
        return self._every_state

    def logger(self, folds: Folds) -> Linear:
        return cloning.by_counts(self.moments(folds), self.sample(folds).rows, self.log.actions)

    def td_kernel(self) -> Any:
        from natac.offline.n_step_td import ONE_HOT

        return ONE_HOT


class Products(Statistics):
    """For dense features."""

    lstd, _sum = DenseLstd, staticmethod(moments.multiply)

    def anchors(self, folds: Folds) -> Anchors:
        rows = self.sample(folds).rows
        return SampledStates(self.features, rows.states, rows.allowed, np.ones(len(rows)))

    def logger(self, folds: Folds) -> Linear:
        rows = self.sample(folds, CLONING_ROWS).rows
        return cloning.by_regression(self.features(rows.states), rows, self.log.actions)

    def td_kernel(self) -> Any:
        from natac.offline.n_step_td import DENSE

        return DENSE
