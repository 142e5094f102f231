"""Several decisions at once, such as a channel and a discount, as one action."""

from dataclasses import replace
from itertools import count, takewhile
from typing import Any

import numpy as np
import polars as pl

from natac.errors import NatacError
from natac.logs.cells import NO_VALUE
from natac.logs.labels import JOINT, Labels, label_column, label_key
from natac.logs.tables import Table, find_column

NUMBER = r"^(-?\d+)(?:[.,]0*|([.,]\d*[1-9])0*)$"


def split_names(given: str | None) -> list[str]:
    """The columns that a flag names, if it may name several."""
    names = [name.strip() for name in (given or "").split(",") if name.strip()]
    return names if len(names) > 1 else []


def numbered_names(stem: str, names: list[str]) -> list[str]:
    """`action_0`, `action_1`, …, as `collect` and lists give them."""
    found = takewhile(bool, (find_column(names, f"{stem}_{n}") for n in count()))
    return list(map(str, found))


def parts_named(given: str, names: list[str]) -> list[str]:
    """The columns that together are what a flag names, if there are several."""
    if listed := [find_column(names, name) for name in split_names(given)]:
        return [] if None in listed else list(map(str, listed))
    return numbered_names(given, names)


class Joint:
    """Puts one column, named as the flag's whole text, in place of the columns that it lists.
    Amounts keep their own columns beside it, and it repeats the first."""

    def __init__(self, given: str | None, is_amount: bool) -> None:
        self._given, self._is_amount = given, is_amount
        self.names: list[str] = []
        """Of the parts, once a table has had them."""
        self._parts: dict[str, tuple[str, ...]] = {}

    def __call__(self, table: Table) -> Table:
        if not self._given or find_column(table.names, self._given):
            return table
        if not (found := parts_named(self._given, table.names)):
            return table
        if len(set(found)) < len(found):
            raise NatacError(f"{self._given} names one column twice: name each decision once.")
        if len(found) == 1:
            return replace(table, frame=table.frame.rename({found[0]: self._given}))
        self.names = found
        if self._is_amount:
            first = table.frame[found[0]].alias(self._given)
            return replace(table, frame=table.frame.with_columns(first))
        parts = pl.DataFrame([_as_part(table.frame[name]) for name in self.names])
        joint = parts.select(pl.concat_str(pl.all(), separator=JOINT)).to_series()
        decided = parts.select(pl.any_horizontal(pl.all().is_not_null())).to_series()
        for part in parts:
            problem = (
                "{} leaves a part of the action unsaid; write it in, such as none or 0, or delete "
                "the row if it is no decision"
            )
            table.refuse(part.is_null() & decided, part.name, problem)
        for own in parts.drop_nulls().unique().sort(pl.all()).iter_rows():
            self._parts.setdefault(label_key(JOINT.join(own)), own)
        return replace(
            table, frame=table.frame.drop(self.names).with_columns(joint.alias(self._given))
        )

    def parts_of(self, actions: Labels, known: dict[str, list[Any]]) -> dict[str, list[Any]]:
        """By column, each action's label there. The first actions' may be `known`."""
        if not self._parts or (known and len(known) != len(self.names)):
            return {}
        earlier = list(zip(*known.values(), strict=True))
        rows = earlier + [self._parts[label_key(x)] for x in actions.labels[len(earlier) :]]
        return dict(zip(self.names, map(list, zip(*rows, strict=True)), strict=True))


def part_codes(parts: dict[str, list[Any]]) -> np.ndarray | None:
    """(actions, decisions)"""
    codes = [np.unique(list(map(label_key, x)), return_inverse=True)[1] for x in parts.values()]
    return np.column_stack(codes) if codes else None


def _as_part(cells: pl.Series) -> pl.Series:
    """As text that is the same for 10 and 10.0."""
    cells = cells.fill_nan(None) if cells.dtype.is_float() else cells
    text = label_column(cells).cast(pl.String).str.strip_chars().str.replace(NUMBER, "${1}${2}")
    return text.set(text.str.to_lowercase().is_in(["", *NO_VALUE[1:]]).fill_null(False), None)
