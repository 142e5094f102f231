"""Rows that count unequally: by a sampling weight, or as several identical decisions."""

from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from natac.episodes import MAX_GROUPS, NO_ACTION, PIECES, Log, Rows, hashed
from natac.errors import NatacError
from natac.logs.cells import Numbers
from natac.logs.columns import Columns
from natac.logs.schema import side_by_side
from natac.logs.tables import Table, find_column

MOST_DECISIONS = 1e12
MANY = 10


class Weights:
    """`parse` sees every batch, and `link` every shard."""

    def __init__(self, first: Table, columns: Columns, numbers: Numbers) -> None:
        self.weight, self.count = (
            name and find_column(first.names, name) for name in (columns.weight, columns.count)
        )
        if self.count and not columns.one_step:
            raise NatacError(
                "--count is for rows that stand alone: say --one-step, or give each episode its "
                "own rows."
            )
        if self.weight and columns.continuing:
            raise NatacError("One long trajectory has no sampled episodes: leave out --weight.")
        self._numbers, self._has_unit = numbers, bool(columns.unit)
        self._sums = np.zeros(2)

    def parse(self, table: Table, decided: np.ndarray) -> dict[str, Any]:
        parsed = {}
        if self.weight:
            weights = parsed["weight"] = self._numbers.read(table, self.weight, "mend the cell")
            table.refuse(decided & ~(weights >= 0), self.weight, "{} is no weight; write 0 or more")
        if self.count:
            counts = parsed["count"] = self._numbers.read(table, self.count, "mend the cell")
            is_count = (counts >= 0) & (counts <= MOST_DECISIONS) & (counts == counts.round())
            problem = "{} is no count; write a whole number from 0 up, or say --weight"
            table.refuse(~is_count, self.count, problem)
        if parsed:
            weights, counts = (parsed.get(x, 1.0 * decided)[decided] for x in ("weight", "count"))
            self._sums += counts @ weights, counts @ weights**2
        return parsed

    def link(self, table: Table, action: np.ndarray, start: np.ndarray) -> dict[str, Any]:
        """The fields of `Rows` that are ours. `start` is the first row of each row's episode."""
        weights = []
        if self.weight:
            own = table.frame["weight"].to_numpy()
            problem = f"the episode's {self.weight!r} changes here; give all its rows one weight"
            table.refuse((own != own[start]) & (action != NO_ACTION), None, problem)
            weights.append(own[start] * self._sums[0] / self._sums[1])  # Kish's effective size.
        counts = [table.frame["count"].to_numpy()] if self.count else []
        return {
            "weight": side_by_side(weights, len(action), float),
            "count": side_by_side(counts, len(action), float),
        }

    def dealt(self, rows: Rows, rng: np.random.Generator) -> Rows:
        """Each row's decisions in pieces, at random, as the folds would have had them if they had
        been written out. A unit's decisions stay together, so there a count is only a weight."""
        if self._has_unit:
            return replace(rows, weight=rows.mass[:, None], count=rows.count[:, :0])
        counts = rng.multinomial(rows.count[:, 0].astype(np.int64), [1 / PIECES] * PIECES)
        row, piece = np.nonzero(counts)
        group = piece + PIECES * (rng.permutation(len(rows)) % (MAX_GROUPS // PIECES))[row]
        pieces = replace(
            rows.take(row), group=group.astype(np.int16), count=1.0 * counts[row, piece, None]
        )
        return pieces.take(rng.permutation(len(pieces)))  # Models may take every nth row.


def are_perhaps_means(log: Log) -> bool:
    """Whether each row counts many decisions, and is the only one of its state and action."""
    rows = log.shards[-1]
    kinds = hashed([*np.hstack(rows.covariates).T, rows.action])
    written = len(np.unique(rows.position))
    return len(np.unique(kinds)) == written and log.decisions_in(rows).sum() > MANY * written


def without_idle_rows(frame: pl.DataFrame) -> pl.DataFrame:
    """A count of 0 is a line of a pivot table that never happened, and a weight of 0 likewise."""
    for name in {"weight", "count"} & {*frame.columns}:
        frame = frame.filter((pl.col(name).fill_nan(0) > 0).any().over("episode"))
    return frame
