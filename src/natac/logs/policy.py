"""A fitted policy as its user meets it: rows of named columns in, labels out."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

import numpy as np
import polars as pl

from natac.episodes import States
from natac.errors import NatacError, warn
from natac.logs.cells import Numbers
from natac.logs.columns import allowed_columns
from natac.logs.labels import label_key
from natac.logs.readers import read_tables
from natac.logs.schema import Schema, category_cells, open_actions, side_by_side
from natac.logs.tables import Table, require
from natac.offline.policy import SoftmaxPolicy
from natac.seeds import Stream, generator


class FittedPolicy:
    """Stochastic, and its verdict is about that distribution, so it samples unless told not to.

    Rows are a dict, a list of dicts, or a pandas or Polars frame. Where the state is one id, or
    quantities alone, a bare value or an array in the order of `state_columns` also does.
    """

    def __init__(self, softmax: SoftmaxPolicy, schema: Schema) -> None:
        self.softmax, self.schema = softmax, schema
        self.rng = generator(0, Stream.ACT)

    @property
    def actions(self) -> list[Any]:
        """The labels, in the order of `probabilities`."""
        return list(self.schema.actions.labels)

    @property
    def state_columns(self) -> list[str]:
        return self.schema.state_columns

    def probabilities(self, rows: Any, *, mask: Any = None) -> np.ndarray:
        """(rows, actions), or (actions,) for a single row."""
        states, allowed, single = self._read(rows)
        if mask is not None:
            allowed = self._read_mask(mask, len(allowed))
        self.warn_of(self.count_unfamiliar(states), len(allowed), masks_given=allowed.shape[1] > 0)
        shares = self.softmax(states, allowed)
        return shares[0] if single else shares

    def act(
        self,
        rows: Any,
        *,
        mask: Any = None,
        greedy: bool = False,
        rng: np.random.Generator | None = None,
    ) -> Any:
        """The action for one row, or a list for several."""
        shares = self.probabilities(rows, mask=mask)
        codes = choose(np.atleast_2d(shares), None if greedy else rng or self.rng)
        labels = [self.schema.actions.labels[code] for code in codes]
        return labels[0] if shares.ndim == 1 else labels

    def predict(
        self,
        observation: Any,
        state: Any = None,
        episode_start: Any = None,
        deterministic: bool = False,
        action_masks: Any = None,
    ) -> tuple[np.ndarray, None]:
        """`act`, with Stable-Baselines3's signature."""
        return np.asarray(self.act(observation, mask=action_masks, greedy=deterministic)), None

    def read_table(self, table: Table, numbers: Numbers) -> tuple[States, np.ndarray]:
        schema, advice = self.schema, "the policy acts on it"
        quantities = [numbers.read(table, require(table, x, advice)) for x in schema.quantities]
        categories = [category_cells(table, require(table, x, advice)) for x in schema.categories]
        masks = allowed_columns(table.names, set(map(label_key, self.actions)))
        allowed = open_actions(table, masks, schema.actions, numbers)
        if masks:
            table.refuse(
                ~allowed.any(axis=1), None, "none of the policy's actions is open; open one"
            )
        return schema.states(quantities, categories, len(allowed)), allowed

    def states_of(self, values: np.ndarray) -> States:
        """From (rows, state columns) of bare values. Quick enough to step a simulator with."""
        split = len(self.schema.quantities)
        vocabularies = enumerate(self.schema.categories.values(), split)
        codes = [[known.code(cell) for cell in values[:, n].tolist()] for n, known in vocabularies]
        return States(values[:, :split].astype(float), side_by_side(codes, len(values), np.int32))

    def count_unfamiliar(self, states: States) -> Counter[str | None]:
        """By column, the cells unlike any in the log; under None, the rows left to the logger."""
        strange = states.take(~self.softmax.features.familiar(states))
        if not len(strange.quantities):
            return Counter()
        cells = self.softmax.features.unknown(strange).sum(axis=0).tolist()
        logged = int(np.isnan(self.softmax.logits_with_gaps(strange)[:, 0]).sum())
        return +Counter(dict(zip([None, *self.state_columns], [logged, *cells], strict=True)))

    def warn_of(self, unfamiliar: Counter[str | None], rows: int, masks_given: bool) -> None:
        fate = "" if self.softmax.gaps is None else ", which is treated as missing"
        for name in filter(unfamiliar.get, self.state_columns):
            warn(
                f"In {unfamiliar[name]:,} of {rows:,} rows, column {name!r} has a value, or an "
                f"empty cell, that the log never had{fate}."
            )
        if unfamiliar[None]:
            warn(
                f"{unfamiliar[None]:,} of {rows:,} rows have a state that the log never had; "
                "they get the logged policy's choice."
            )
        if self.schema.masked and not masks_given:
            warn("The log had allowed_ columns and these rows have none, so every action is open.")

    def _read(self, rows: Any) -> tuple[States, np.ndarray, bool]:
        if isinstance(rows, Mapping):
            single = all(np.ndim(value) == 0 for value in rows.values())
        elif hasattr(rows, "to_dict") and np.ndim(rows) == 1:  # One row of a pandas frame.
            rows, single = rows.to_dict(), True
        elif hasattr(rows, "columns") or (
            isinstance(rows, list) and rows and isinstance(rows[0], Mapping)
        ):
            single = False
        else:
            return self._read_bare(np.asarray(rows))
        if single:
            rows = pl.DataFrame(
                {name: [np.asarray(value).item()] for name, value in rows.items()} or {"": [0]}
            )
        tables, spelling = read_tables(rows, {}, "utf-8", keep_empty=True), self.schema.spelling
        parts = [self.read_table(table, Numbers(table, None, spelling)) for table in tables]
        states = States(*map(np.concatenate, zip(*(part[0] for part in parts), strict=True)))
        return states, np.concatenate([part[1] for part in parts]), single

    def _read_bare(self, values: np.ndarray) -> tuple[States, np.ndarray, bool]:
        width = len(self.state_columns)
        is_id = width == len(self.schema.categories) == 1
        is_vector = not self.schema.categories and values.dtype.kind in "biuf"
        if is_id and values.ndim <= 1:
            single = values.ndim == 0
        elif is_vector and values.shape[-1:] == (width,) and values.ndim <= 2:
            single = values.ndim == 1
        else:
            raise NatacError(
                f"Pass a dict or a frame with the columns {', '.join(self.state_columns)}."
            )
        table = values.reshape(-1, width)
        return self.states_of(table), np.zeros((len(table), 0), bool), single

    def _read_mask(self, mask: Any, rows: int) -> np.ndarray:
        flags = np.atleast_2d(np.asarray(mask, bool))
        if flags.shape != (rows, len(self.actions)) or not flags.any(axis=1).all():
            raise NatacError(
                f"A mask needs a flag for each of {self.actions}, with at least one open."
            )
        return flags


def choose(shares: np.ndarray, rng: np.random.Generator | None) -> np.ndarray:
    """One action per row: sampled, or without a generator the likeliest."""
    if rng is None:
        return shares.argmax(axis=1)
    cumulative = shares.cumsum(axis=1)
    return (cumulative <= rng.random((len(shares), 1)) * cumulative[:, -1:]).sum(axis=1)
