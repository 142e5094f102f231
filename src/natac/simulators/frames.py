"""Pictures, kept once each. A batch holds their numbers."""

import numpy as np

from natac.policies.neural.observations import Observations


class Frames:
    """For one batch. Observations without a picture go into the batch as they are."""

    def __init__(self, observations: Observations, envs: int) -> None:
        self._by_number = bool(observations.pictures)
        self._parts: list[np.ndarray] = []
        self._last: np.ndarray | None = None
        self._numbers, self._count = np.zeros((envs, 1), np.int32), 0

    def keep(self, rows: np.ndarray) -> np.ndarray:
        """One row for each environment. Where a step led is mostly where the next one starts."""
        if not self._by_number:
            return rows
        new = np.ones(len(rows), bool) if self._last is None else (rows != self._last).any(axis=1)
        numbers = np.where(new, self._count + new.cumsum() - 1, self._numbers[:, 0])
        self._parts.append(rows[new])
        self._last, self._count = rows, self._count + new.sum()
        self._numbers = numbers[:, None].astype(np.int32)
        return self._numbers

    def stacked(self) -> np.ndarray | None:
        return np.concatenate(self._parts) if self._by_number else None
