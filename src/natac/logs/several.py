"""Several amounts at once, such as a plant's valves. They stay exact, and have no levels."""

from typing import Any

import numpy as np
import polars as pl

from natac.errors import NatacError
from natac.logs.cells import Numbers
from natac.logs.schema import amount_cells
from natac.logs.tables import Table, find_column

MOST_AMOUNTS = 64
LABEL = "amounts"
"""Of the one action code that all decisions share."""


class SeveralAmounts:
    """`parse` sees every batch."""

    def __init__(self, names: list[str], numbers: Numbers) -> None:
        if len(names) > MOST_AMOUNTS:
            raise NatacError(
                f"The action has {len(names):,} amounts, past the limit of {MOST_AMOUNTS}: "
                "name those that matter with --action."
            )
        self._names, self._numbers = names, numbers
        self._low, self._high = np.full((2, len(names)), np.nan)

    def parse(self, table: Table, has_reward: np.ndarray) -> dict[str, Any]:
        cure = "write the number alone, 0 for none, or leave out --amount"
        amounts = np.array([amount_cells(table, x, self._numbers, cure) for x in self._names])
        decided = has_reward | ~np.isnan(amounts).all(axis=0)
        for name, own in zip(self._names, amounts, strict=True):
            problem = "{} leaves an amount unsaid; write it in, 0 for none"
            table.refuse(np.isnan(own) & decided, name, problem)
        self._low = np.fmin(self._low, np.fmin.reduce(amounts, axis=1))
        self._high = np.fmax(self._high, np.fmax.reduce(amounts, axis=1))
        action = pl.Series(np.where(decided, 0.0, np.nan), nan_to_null=True)
        return {"action": action} | {
            f"amount:{n}": x for n, x in zip(self._names, amounts, strict=True)
        }

    def ranges(self, known: dict[str, list[float]]) -> dict[str, list[float]]:
        """Each one's lowest and highest. They come in the order of a policy's `known` ones."""
        if not (self._high > self._low).any():
            raise NatacError(
                "None of the amounts ever changes, so there is no choice to learn: check --action."
            )
        found = dict(zip(self._names, np.c_[self._low, self._high].tolist(), strict=True))
        ordered = [find_column(self._names, name) for name in known]
        return {str(x): found[str(x)] for x in ordered} if ordered and all(ordered) else found
