"""`--by`: the groups of rows that get figures of their own."""

from collections import Counter
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
import polars as pl

from natac.errors import NatacError
from natac.logs.cells import Numbers, number_share
from natac.logs.columns import Columns, Layout
from natac.logs.labels import Label, Labels, count_labels
from natac.logs.schema import category_cells
from natac.logs.tables import PLACE, Table, require

MOST_SEGMENTS = 100
FEW_NUMBERS = 12
BANDS = 4


class Segments:
    """A column's labels; or for a quantity with many values, bands at about its quartiles."""

    def __init__(self, first: Table, columns: Columns, layout: Layout, numbers: Numbers) -> None:
        self.name, self._numbers = require(first, str(columns.by), "named by --by"), numbers
        self._counts: Counter[Label] = Counter()
        self._from_text, self._edges = first.frame[PLACE][0].endswith("line"), None
        cells = first.frame[self.name]
        is_label = self.name in (*layout.categories, *columns.categorical, *first.labelled)
        if not is_label and number_share(cells) >= 0.5 and cells.n_unique() > FEW_NUMBERS:
            self._edges = _edges(numbers.read(first, self.name))

    def parse(self, table: Table) -> dict[str, Any]:
        if self._edges is not None:
            return {"segment": self._numbers.read(table, self.name)}
        cells = category_cells(table, self.name)
        self._counts.update(count_labels(cells))
        if len(self._counts) > MOST_SEGMENTS:
            raise NatacError(
                f"Column {self.name!r} has over {MOST_SEGMENTS} values, which are too many groups "
                "for --by: merge some, or name another column."
            )
        return {"segment": cells}

    @cached_property
    def _known(self) -> Labels:
        return Labels().extended(self._counts, self.name, self._from_text)

    @property
    def labels(self) -> list[Label]:
        """By code. None is an empty cell."""
        if self._edges is None:
            return self._known.labels
        ends = [f"{edge:.15g}" for edge in self._edges]
        between = [f"{low} to under {high}" for low, high in pairwise(ends)]
        return [f"under {ends[0]}", *between, f"{ends[-1]} and over", None]

    def codes(self, frame: pl.DataFrame) -> np.ndarray:
        if self._edges is None:
            return self._known.codes(frame["segment"])
        values = frame["segment"].to_numpy()
        bands = self._edges.searchsorted(values, "right")
        return np.where(np.isnan(values), len(self._edges) + 1, bands)


def _edges(values: np.ndarray) -> np.ndarray:
    """Rounded to about a tenth of the quartiles' spread."""
    present = values[~np.isnan(values)]
    quartiles = np.quantile(present, np.arange(1, BANDS) / BANDS, method="nearest")
    if not np.ptp(quartiles):
        quartiles = np.quantile(np.unique(present), np.arange(1, BANDS) / BANDS, method="nearest")
    digits = 1 - int(np.floor(np.log10(np.ptp(quartiles) or 1)))
    return np.unique([float(f"{round(x, digits):.15g}") for x in quartiles.tolist()])
