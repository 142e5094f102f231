"""Recognising a log's episodes again, in any file format and any order."""

from typing import Any, NamedTuple

import numpy as np

from natac.episodes import Rows

KEPT = 512


class Fingerprint(NamedTuple):
    total: int = 0
    """The sum of every episode's hash."""
    smallest: tuple[int, ...] = ()
    """The smallest hashes, which are a fair sample of the episodes."""

    def including(self, rows: Rows) -> "Fingerprint":
        hashes = rows.step.astype(np.uint64)
        values = [*rows.quantities.T, *rows.categories.T, rows.action, rows.reward]
        for column in values:
            bits = np.nan_to_num(column + 0.0, nan=np.inf).astype(np.float32).view(np.uint32)
            hashes = _mix(hashes ^ (bits.astype(np.uint64) << np.uint64(32)))
        starts = np.flatnonzero(rows.step == 0)
        episodes = _mix(np.add.reduceat(hashes, starts))
        distinct, counts = np.unique(episodes, return_counts=True)
        # Where episodes repeat within a log, they will also repeat between honest logs.
        telling = distinct if (counts == 1).sum() > 0.9 * len(episodes) else distinct[:0]
        smallest = sorted({*self.smallest, *telling[:KEPT].tolist()})[:KEPT]
        return Fingerprint((self.total + int(episodes.sum())) % 2**64, tuple(smallest))

    def overlap(self, other: "Fingerprint") -> float:
        """The share of the smaller log's episodes that the other also has, or 0 if unknowable."""
        if self.total == other.total:
            return 1.0
        limit = min(x.smallest[-1] if len(x.smallest) == KEPT else 2**64 for x in (self, other))
        own, theirs = ({h for h in x.smallest if h <= limit} for x in (self, other))
        fewer = min(len(own), len(theirs))
        return len(own & theirs) / fewer if fewer >= 5 else 0.0

    def to_json(self) -> dict[str, str]:
        return {"total": f"{self.total:x}", "smallest": " ".join(f"{h:x}" for h in self.smallest)}

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "Fingerprint":
        return cls(int(stored["total"], 16), tuple(int(h, 16) for h in stored["smallest"].split()))


def _mix(values: np.ndarray) -> np.ndarray:
    """SplitMix64's finaliser. Written out, since a stored hash must outlive library versions."""
    values = values + np.uint64(0x9E3779B97F4A7C15)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        values = (values ^ (values >> np.uint64(shift))) * np.uint64(factor)
    return values ^ (values >> np.uint64(31))
