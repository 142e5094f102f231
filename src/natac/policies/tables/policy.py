"""Policies that meet their user as a table does: rows of named columns in, labels out."""

import math
import operator
from abc import abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from numbers import Real
from typing import Any, Self

import numpy as np
import polars as pl

from natac.episodes import Rows, States
from natac.errors import NatacError
from natac.logs.cells import TOO_LARGE, Numbers
from natac.logs.columns import allowed_columns
from natac.logs.labels import fold, label_key
from natac.logs.readers import read_tables
from natac.logs.schema import Schema, by_action, category_cells, open_flags
from natac.logs.tables import Table, require
from natac.policies.contract import Observed, Policy
from natac.policies.sampling import Categorical

Note = Callable[[States, np.ndarray], None]
NEEDED = "the policy acts on it"


class TablePolicy(Policy):
    """Rows are a dict, a list of dicts, or a pandas or Polars frame. Where the state is one id, or
    quantities alone, a bare value or an array in the order of `state_columns` also does."""

    schema: Schema
    fingerprint: dict[str, Any] | None = None
    """Of the log that it learned from."""

    @property
    def actions(self) -> list[Any]:
        """The labels, in the order of `probabilities`."""
        return list(self.schema.actions.labels)

    @property
    def state_columns(self) -> list[str]:
        return self.schema.state_columns

    @property
    def needed_columns(self) -> list[str]:
        """The state columns that it can't act without."""
        return self.state_columns

    def gains(self, rows: Any, *, mask: Any = None) -> np.ndarray:
        """What each action is expected to add over the logged policy, laid out as `probabilities`.
        A closed action's is NaN."""
        states, allowed, single = self.read(rows, mask)
        return self.gains_in(states, allowed)[0 if single else slice(None)]

    def gains_in(self, states: States, mask: np.ndarray) -> np.ndarray:
        raise NatacError("Gains are over a log's own policy, so they need a run from natac fit.")

    @abstractmethod
    def step(self, memory: Any, states: States, mask: np.ndarray) -> tuple[Categorical, Any]: ...

    def step_table(
        self, memory: Any, table: Table, states: States, mask: np.ndarray
    ) -> tuple[Categorical, Any]:
        """`step` on the next rows of a file. The memory starts as None."""
        return self.step(memory, states, mask)

    @contextmanager
    def noting(self) -> Iterator[Note]:
        """Yields a function to show each batch to, so that one note can count them all."""
        yield lambda states, mask: None

    def states_in(self, rows: Rows) -> States:
        """All that the policy may see of a log's rows."""
        return rows.states

    def exact_amounts(
        self, greedy: bool | None, rng: Any = None
    ) -> Callable[[States], np.ndarray] | None:
        """Of a policy that is not bound to levels: the function that gives each row its amount,
        or its several."""
        return None

    def decode(self, samples: np.ndarray, single: bool) -> Any:
        labels = [self.schema.actions.labels[code] for code in samples]
        return labels[0] if single else labels

    def on_tables(self) -> Self:
        return self

    @contextmanager
    def in_simulator(self, env: Any) -> Iterator[Policy]:
        from natac.policies.tables.simulated import Choosing, Dosing  # They load Gymnasium.

        with self.noting() as note:
            yield (Dosing if self.schema.amounts else Choosing)(self, note, env)

    def among(
        self, total: int, places: Sequence[int], memory: Any, states: States, mask: np.ndarray
    ) -> tuple[Categorical, Any]:
        """`step` where there are `total` actions, of which the policy knows those at `places`."""
        own = mask[:, places] if mask.shape[1] else mask
        stuck = ~own.any(axis=1) & (mask.shape[1] > 0)
        known, memory = self.step(memory, states, own | stuck[:, None])
        probabilities = np.zeros((len(mask), total))
        probabilities[:, places] = known.table
        return Categorical(probabilities, known.stuck).or_any_open(stuck, mask), memory

    def read(self, given: Any, mask: Any) -> Observed:
        states, allowed, single = self._read_rows(given)
        if mask is not None:
            flags = np.atleast_2d(np.asarray(mask, bool))
            if flags.shape != (len(allowed), len(self.actions)) or not flags.any(axis=1).all():
                raise NatacError(
                    f"A mask needs a flag for each of {self.actions}, with at least one open."
                )
            allowed = flags
        with self.noting() as note:
            note(states, allowed)
        return Observed(states, allowed, single)

    def read_table(self, table: Table, numbers: Numbers) -> tuple[States, np.ndarray]:
        states = self.read_states(table, numbers)
        keys = set(map(label_key, self.actions))
        names = allowed_columns(table.names, keys)
        masks = {
            key: open_flags(table, x, numbers) for key, x in names.items() if label_key(key) in keys
        }
        allowed = by_action(masks, self.schema.actions, np.ones(len(table.frame), bool))
        if masks:
            problem = "none of the policy's actions is open; open one"
            table.refuse(~allowed.any(axis=1), None, problem)
        return states, allowed

    def read_states(self, table: Table, numbers: Numbers) -> States:
        schema = self.schema
        quantities = [numbers.read(table, require(table, x, NEEDED)) for x in schema.quantities]
        categories = [category_cells(table, require(table, x, NEEDED)) for x in schema.categories]
        return schema.states(quantities, categories, len(table.frame))

    def _read_rows(self, rows: Any) -> tuple[States, np.ndarray, bool]:
        if isinstance(rows, Mapping):
            single = all(np.isscalar(value) or np.ndim(value) == 0 for value in rows.values())
        elif hasattr(rows, "to_dict") and np.ndim(rows) == 1:  # One row of a pandas frame.
            rows, single = rows.to_dict(), True
        elif hasattr(rows, "columns") or (
            isinstance(rows, list) and rows and isinstance(rows[0], Mapping)
        ):
            single = False
        else:
            return self._read_bare(np.asarray(rows))
        if single and (states := self._plain_row(rows)):
            return states, np.zeros((1, 0), bool), True
        if single:
            rows = pl.DataFrame(
                {name: [np.asarray(value).item()] for name, value in rows.items()} or {"": [0]}
            )
        tables, spelling = read_tables(rows, {}, "utf-8", keep_empty=True), self.schema.spelling
        parts = [self.read_table(table, Numbers(table, None, spelling)) for table in tables]
        states = States(*map(np.concatenate, zip(*(part[0] for part in parts), strict=True)))
        return states, np.concatenate([part[1] for part in parts]), single

    def _plain_row(self, row: Mapping[Any, Any]) -> States | None:
        """Without the tables' machinery, if the row has just numbers and known labels under the
        log's own names, and no mask. Any other row may need a note or an error."""
        schema, columns = self.schema, set(self.state_columns)
        spare = [str(name) for name in row.keys() - columns]
        if len(row) - len(spare) < len(columns) or any("allowed" in fold(x) for x in spare):
            return None
        numbers: list[Any] = [
            math.nan if row[name] is None else row[name] for name in schema.quantities
        ]
        if not all(isinstance(x, Real) for x in numbers):
            return None
        quantities = np.array([numbers], float)
        if (abs(quantities) >= TOO_LARGE).any():
            return None
        codes = [known.code(row[name]) for name, known in schema.categories.items()]
        if any(map(operator.eq, codes, map(len, schema.categories.values()))):
            return None
        return States(quantities, np.array([codes], np.int32))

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
        return self.schema.states_of(table), np.zeros((len(table), 0), bool), single
