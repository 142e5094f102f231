"""Policies that `fit` cuts down from its full one: to a limit, or to a tree."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self, cast

import numpy as np
import polars as pl

from natac.episodes import States
from natac.errors import warn
from natac.logs.cells import Numbers
from natac.logs.tables import Table, find_column
from natac.policies.arrays import prefixed, under
from natac.policies.tables.features.tree import Tree
from natac.policies.tables.fitted import FittedPolicy
from natac.policies.tables.policy import Note


@dataclass(eq=False, repr=False)
class Constrained(FittedPolicy):
    kind: ClassVar[str] = "limited"

    full: FittedPolicy
    """What it was made from, whose critic and behaviour policy still say what an action adds."""

    def gains(self, rows: Any, *, mask: Any = None) -> np.ndarray:
        return self.full.gains(rows, mask=mask)

    def gains_in(self, states: States, mask: np.ndarray) -> np.ndarray:
        return self.full.gains_in(states, mask)

    def arrays(self) -> dict[str, np.ndarray]:
        return super().arrays() | prefixed("full", self.full.arrays())

    def details(self) -> dict[str, Any]:
        full = {key: x for key, x in self.full.details().items() if key != "schema"}
        return super().details() | {"kind": self.kind, "full": full}

    @classmethod
    def from_arrays(cls, arrays: dict[str, Any], details: Any, own: Any = None) -> Self:
        acting = FittedPolicy.from_arrays(arrays, details, own)
        full = FittedPolicy.from_arrays(under("full", arrays), details | details["full"], own)
        return cls(acting.model, acting.schema, full, must_sample=acting.must_sample)


class TreePolicy(Constrained):
    """It does as its printed rules say, whatever a cell holds, and needs only their columns."""

    kind = "tree"

    @property
    def tree(self) -> Tree:
        return cast(Tree, self.model.features)

    @property
    def needed_columns(self) -> list[str]:
        return [self.state_columns[column] for column in self.tree.columns]

    def read_states(self, table: Table, numbers: Numbers) -> States:
        spare = [x for x in self.state_columns if x not in self.needed_columns]
        absent = [x for x in spare if not find_column(table.names, x)]
        blank = table.frame.with_columns(pl.lit(None, pl.String).alias(x) for x in absent)
        return super().read_states(replace(table, frame=blank), numbers)

    @contextmanager
    def noting(self) -> Iterator[Note]:
        labels = np.array([len(known) for known in self.schema.categories.values()])
        cells, sizes = np.zeros(len(self.state_columns), int), []

        def note(states: States, mask: np.ndarray) -> None:
            sizes.append(mask.shape)
            odd = np.hstack([np.isnan(states.quantities), states.categories >= labels])
            cells[:] += odd.sum(axis=0)

        yield note
        rows, flags = np.reshape(sizes, (-1, 2)).sum(axis=0)
        for column in (x for x in self.tree.columns if cells[x]):
            what = (
                "is empty. Unless a rule says where that goes, it counts as the log's median"
                if column < len(self.schema.quantities)
                else "has a label, or an empty cell, that the log never had, so no rule names it"
            )
            name = self.state_columns[column]
            warn(f"In {cells[column]:,} of {rows:,} rows, column {name!r} {what}.")
        if self.schema.masked and not flags:
            warn("The log had allowed_ columns and these rows have none, so every action is open.")
