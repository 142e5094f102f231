"""A tree's questions in the log's own column names, labels and units."""

from collections.abc import Sequence
from itertools import groupby
from typing import NamedTuple

import numpy as np

from natac.episodes import States
from natac.logs.labels import Label
from natac.logs.schema import Schema
from natac.policies.tables.features.tree import Question

Answered = tuple[Question, bool]
LISTED_LABELS = 8


class Phrasing(NamedTuple):
    schema: Schema
    sample: States
    exact: bool
    """Whether the words must hold for any row, and not only for rows like the log's."""

    def path(self, answered: Sequence[Answered]) -> str:
        """All the answers at once, with one condition for each column."""
        columns = dict.fromkeys(question.column for question, _ in answered)
        parts = [self.column([x for x in answered if x[0].column == n]) for n in columns]
        if len(parts) > 1:
            parts = [f"({x})" if x.endswith(" or empty") else x for x in parts]
        return " and ".join(parts) or "every row"

    def column(self, answered: Sequence[Answered]) -> str:
        column = answered[0][0].column
        name = self.schema.state_columns[column]
        if name in self.schema.categories:
            return self._category(name, answered)
        return self._quantity(name, answered, self.sample.quantities[:, column])

    def _quantity(self, name: str, answered: Sequence[Answered], cells: np.ndarray) -> str:
        low = max((x.below for x, yes in answered if not yes), default=-np.inf)
        high = min((x.below for x, yes in answered if yes), default=np.inf)
        inside = cells[(low <= cells) & (cells < high)]
        if low >= high:
            return f"{name} is empty"
        if np.isinf(low) and np.isinf(high):
            return f"{name} is not empty"
        is_one_count = high - low == 1 and not np.nansum(cells % 1)
        if (is_one_count or not self.exact) and len(inside) and np.ptp(inside) == 0:
            text = f"{name} = {_number(inside[0])}"
        elif np.isinf(low):
            text = f"{name} < {_number(high)}"
        elif np.isinf(high):
            text = f"{name} ≥ {_number(low)}"
        else:
            text = f"{_number(low)} ≤ {name} < {_number(high)}"
        takes_empty = all(question.if_empty == yes for question, yes in answered)
        return f"{text} or empty" if takes_empty and np.isnan(cells).any() else text

    def _category(self, name: str, answered: Sequence[Answered]) -> str:
        labels = self.schema.categories[name].labels
        kept = [x for x in range(len(labels)) if all((x in q.codes) == yes for q, yes in answered)]
        barred = sorted({code for question, _ in answered for code in question.codes})
        shorter = not self.exact and len(kept) <= len(barred)
        if shorter or any(yes for _, yes in answered):
            codes, one, many = kept, "=", "in"
        else:
            codes, one, many = barred, "≠", "not in"
        words = _listed([labels[code] for code in codes])
        if len(codes) == 1:
            return f"{name} {'is' if labels[codes[0]] is None else one} {words[0]}"
        if not self.exact and len(words) > LISTED_LABELS + 1:
            words[LISTED_LABELS:] = [f"and {len(words) - LISTED_LABELS} more"]
        return f"{name} {many} {{{', '.join(words)}}}"


def _listed(labels: Sequence[Label]) -> list[str]:
    """Whole numbers in a row are given by their ends."""
    words = []
    for _, group in groupby(enumerate(labels), lambda x: x[1] - x[0] if type(x[1]) is int else x):
        run = ["empty" if label is None else str(label) for _, label in group]
        words += [f"{run[0]} to {run[-1]}"] if len(run) > 3 else run
    return [f'"{word}"' if "," in word or " and " in word else word for word in words]


def _number(value: float) -> str:
    return f"{value:.15g}"
