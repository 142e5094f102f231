"""Recognising a log's episodes again, in any file format and any order."""

from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from natac.episodes import Rows

KEPT = 512
WIDTHS = (1, 2, 4, 8, 16, 32, 64)
EPISODES_BY_CHANCE, ROWS_BY_CHANCE = 0.3, 0.1
DECISIONS_BY_CHANCE = 0.99
"""The same customers may well get mostly the same actions again."""


class Fingerprint(NamedTuple):
    total: int = 0
    """The sum of every episode's hash."""
    smallest: tuple[int, ...] = ()
    """The smallest hashes, which are a fair sample of the episodes."""
    stretches: tuple[Counter[int], ...] = tuple(Counter() for _ in WIDTHS)
    """The same, with counts, for each run of so many rows. They tell where episodes repeat."""

    def including(self, rows: Rows, *outcomes: np.ndarray) -> "Fingerprint":
        content = np.zeros(len(rows), np.uint64)
        for bits in _bits(rows, outcomes):
            content = content * np.uint64(0x100000001B3) + bits
        stretches = []
        for width, earlier in zip(WIDTHS, self.stretches, strict=True):
            content = _mix(content)
            distinct, counts = (x[:KEPT].tolist() for x in np.unique(content, return_counts=True))
            merged = earlier + Counter(dict(zip(distinct, counts, strict=True)))
            stretches.append(Counter(dict(sorted(merged.items())[:KEPT])))
            content = content[:-width] + _mix(content[width:])
        episodes = episode_hashes(rows, *outcomes)
        distinct, counts = np.unique(episodes, return_counts=True)
        # Where episodes repeat within a log, they will also repeat between honest logs.
        telling = distinct if (counts == 1).sum() > 0.9 * len(episodes) else distinct[:0]
        smallest = sorted({*self.smallest, *telling[:KEPT].tolist()})[:KEPT]
        total = (self.total + int(episodes.sum())) % 2**64
        return Fingerprint(total, tuple(smallest), tuple(stretches))

    def overlap(self, other: "Fingerprint") -> float:
        """The share of the smaller log's episodes that the other also has, or 0 if unknowable."""
        if self.total == other.total:
            return 1.0
        limit = min(x.smallest[-1] if len(x.smallest) == KEPT else 2**64 for x in (self, other))
        own, theirs = ({h for h in x.smallest if h <= limit} for x in (self, other))
        fewer = min(len(own), len(theirs))
        return len(own & theirs) / fewer if fewer >= 5 else 0.0

    def rows_seen(self, other: "Fingerprint") -> float:
        """The least share of the other log's rows that this stored one has, in the same order."""
        for own, theirs in zip(self.stretches, other.stretches, strict=True):
            if own:
                comparable = [h for h in theirs if len(own) < KEPT or h <= max(own)]
                return sum(h in own for h in comparable) / max(len(comparable), 5)
        return 0.0

    def to_json(self) -> dict[str, Any]:
        stored: dict[str, Any] = {"total": f"{self.total:x}", "smallest": _hex(self.smallest)}
        # Only the shortest stretches that hardly repeat, which another log won't share by chance.
        for width, counts in zip(WIDTHS, self.stretches, strict=True):
            if list(counts.values()).count(1) > 0.97 * counts.total():
                return stored | {"width": width, "stretches": _hex(counts)}
        return stored

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "Fingerprint":
        smallest, kept = (
            [int(h, 16) for h in stored.get(x, "").split()] for x in ("smallest", "stretches")
        )
        stretches = tuple(Counter(kept if x == stored.get("width") else ()) for x in WIDTHS)
        return cls(int(stored["total"], 16), tuple(smallest), stretches)


class Fingerprints(NamedTuple):
    """A log is also known by its states and actions alone, whichever column is its reward."""

    whole: Fingerprint = Fingerprint()
    decisions: Fingerprint = Fingerprint()

    def including(self, rows: Rows) -> "Fingerprints":
        return Fingerprints(self.whole.including(rows, rows.reward), self.decisions.including(rows))

    def to_json(self) -> dict[str, Any]:
        # In a balanced design each kind of row comes equally often, as it will in the next trial.
        counts = set(self.decisions.stretches[0].values())
        is_designed = len(counts) == 1 and counts != {1}
        return self.whole.to_json() | (
            {} if is_designed else {"decisions": self.decisions.to_json()}
        )

    def share_seen_by(self, stored: dict[str, Any]) -> float:
        """How much of this log the stored one has, where that is more than chance would give."""
        whole = Fingerprint.from_json(stored)
        fractions = [
            (whole.overlap(self.whole), EPISODES_BY_CHANCE),
            (whole.rows_seen(self.whole), ROWS_BY_CHANCE),
        ]
        if "decisions" in stored:
            decisions = Fingerprint.from_json(stored["decisions"])
            share = max(decisions.overlap(self.decisions), decisions.rows_seen(self.decisions))
            fractions.append((share, DECISIONS_BY_CHANCE))
        return max(share * (share > by_chance) for share, by_chance in fractions)


def episode_hashes(rows: Rows, *outcomes: np.ndarray) -> np.ndarray:
    hashes = rows.step.astype(np.uint64)
    for bits in _bits(rows, outcomes):
        hashes = _mix(hashes ^ (bits.astype(np.uint64) << np.uint64(32)))
    return _mix(np.add.reduceat(hashes, np.flatnonzero(rows.step == 0)))


def stretch_of(stored: dict[str, Any], hashes: np.ndarray) -> slice | None:
    """The run of these episodes that is the stored log, in any order: their hashes have its sum."""
    sums = np.append(np.uint64(0), hashes.cumsum())
    wanted = sums + np.uint64(int(stored["total"], 16))
    for start in np.flatnonzero(np.isin(wanted, sums)).tolist():
        if (end := int(np.argmax(sums == wanted[start]))) > start:
            return slice(start, end)
    return None


def _bits(rows: Rows, outcomes: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
    for column in (*rows.quantities.T, *rows.categories.T, *rows.decided, *outcomes):
        yield np.nan_to_num(column + 0.0, nan=np.inf).astype(np.float32).view(np.uint32)


def _hex(hashes: Iterable[int]) -> str:
    return " ".join(f"{h:x}" for h in hashes)


def _mix(values: np.ndarray) -> np.ndarray:
    """SplitMix64's finaliser. Written out, since a stored hash must outlive library versions."""
    values = values + np.uint64(0x9E3779B97F4A7C15)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        values = (values ^ (values >> np.uint64(shift))) * np.uint64(factor)
    return values ^ (values >> np.uint64(31))
