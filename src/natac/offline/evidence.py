"""A log, summed up under one set of features, fold by fold."""

from collections.abc import Sequence

import numpy as np

from natac.episodes import Chunk, Log
from natac.offline.anchors import Anchors
from natac.offline.features import Features, OneHot
from natac.offline.moments import Moments, moments_by_fold, total

SAMPLE_ROWS = 60_000


class Evidence:
    def __init__(self, log: Log, features: Features, sample: Chunk) -> None:
        self.log, self.features, self._sample = log, features, sample
        self.has_propensities = sample.rows.propensity.shape[1] > 0
        self._moments = moments_by_fold(log, features)
        self._every_state = (
            Anchors.every_state(features, log) if isinstance(features, OneHot) else None
        )

    def other_folds(self, fold: int) -> list[int]:
        return [other for other in self.log.folds if other != fold]

    def moments(self, folds: Sequence[int]) -> Moments:
        return total([self._moments[fold] for fold in folds])

    def sample(self, folds: Sequence[int], dense_rows: int) -> Chunk:
        """Dense features are costly, so they get no more than `dense_rows`."""
        rows = np.flatnonzero(np.isin(self._sample.rows.fold, folds))
        rows = rows if self._every_state else rows[:dense_rows]
        return Chunk(*(side.take(rows) for side in self._sample))

    def anchors(self, folds: Sequence[int], dense_rows: int) -> Anchors:
        if self._every_state:
            return self._every_state
        return Anchors.from_sample(self.features, self.sample(folds, dense_rows).rows)
