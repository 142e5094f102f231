"""A user's own rule as a policy: a function of the states, one action, or a column of them."""

import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from natac.episodes import NO_ACTION, Rows, States
from natac.errors import NatacError
from natac.logs.amounts import without_float_noise
from natac.logs.cells import Numbers, Spelling
from natac.logs.labels import Labels, label_column
from natac.logs.schema import Schema, amount_cells
from natac.logs.tables import Table, find_column
from natac.policies.sampling import Categorical
from natac.policies.tables.policy import TablePolicy


@dataclass(eq=False, repr=False)
class Rule(TablePolicy):
    """Where all that it wants is closed, it picks an open action at random."""

    schema: Schema
    wanted: Callable[[States], np.ndarray]

    def step(self, memory: Any, states: States, mask: np.ndarray) -> tuple[Categorical, None]:
        probabilities = self.wanted(states)
        if not mask.shape[1]:
            return Categorical(probabilities), None
        kept = probabilities * mask
        total = kept.sum(axis=1, keepdims=True)
        stuck = total == 0
        return Categorical(kept / (total + stuck)).or_any_open(stuck[:, 0], mask), None


class Proposal(Rule):
    """Its state is one column, which a log keeps last in its context, and it does as that says."""

    def __init__(self, schema: Schema, column: str) -> None:
        schema = replace(schema, quantities=[], categories={column: schema.actions})
        super().__init__(schema, lambda states: np.eye(len(self.actions))[states.categories[:, 0]])

    def states_in(self, rows: Rows) -> States:
        return States(rows.quantities[:, :0], rows.context_categories[:, -1:])


class AmountRule(Rule):
    """It gives each row an amount. It has probabilities only where those are all levels."""

    def __init__(self, schema: Schema, amounts: Callable[[States], np.ndarray]) -> None:
        self.amounts = amounts
        super().__init__(schema, lambda states: on_levels(amounts(states), schema.actions))

    def exact_amounts(self, greedy: bool | None, rng: Any = None) -> Callable[[States], np.ndarray]:
        return self.amounts


class ProposedAmount(AmountRule):
    def __init__(self, schema: Schema, column: str) -> None:
        schema = replace(schema, quantities=[column], categories={})
        super().__init__(schema, lambda states: states.quantities[:, 0])

    def states_in(self, rows: Rows) -> States:
        return States(rows.context_quantities[:, -1:], rows.categories[:, :0])


class ProposedAmounts(AmountRule):
    """Its columns are among the log's `quantities`, in the state or in the context."""

    def __init__(self, schema: Schema, columns: list[str], quantities: list[str]) -> None:
        found = [find_column(list(dict.fromkeys(quantities)), name) for name in columns]
        if len(found) != len(schema.amounts) or None in found:
            raise NatacError(
                f"--proposed needs a column of numbers for each of {', '.join(schema.amounts)}, "
                "in that order."
            )
        self._places = [quantities.index(str(name)) for name in found]
        super().__init__(schema, lambda states: states.quantities)

    def states_in(self, rows: Rows) -> States:
        amounts = rows.covariates.quantities[:, self._places]
        if np.isnan(amounts[rows.action != NO_ACTION]).any():
            raise NatacError("A column in --proposed has an empty cell: write 0 for none.")
        return States(np.nan_to_num(amounts), rows.categories[:, :0])


def on_levels(amounts: np.ndarray, levels: Labels) -> np.ndarray:
    """(rows, levels), for a log that has nothing between them."""
    chosen = amounts[:, None] == np.array(levels.labels, float)
    for amount in amounts[~chosen.any(axis=1)][:1]:
        raise NatacError(
            f"The policy gives {amount:.12g}, but the log has only the amounts "
            f"{', '.join(map(str, levels.labels))}, so it can't be judged: round to those."
        )
    return 1.0 * chosen


def always_amount(schema: Schema, given: Any) -> tuple[Rule, float]:
    """The amount is read as a cell of the log would be."""
    cell = float(str(given)) if isinstance(given, float | np.floating) else str(given).strip()
    table = Table.at(pl.DataFrame({"always": [cell]}), "", [1])
    numbers = Numbers(table, None, Spelling(schema.spelling.decimal or "point"))
    amount = np.nan
    with suppress(NatacError):
        amount = float(amount_cells(table, "always", numbers, "")[0])
    if np.isnan(amount):
        raise NatacError(f"--always must be one amount, such as 12.5 or 1250, not {given!r}.")
    rule = AmountRule(schema, lambda states: np.full(len(states.quantities), amount))
    return rule, int(amount) if amount.is_integer() else amount


def always_amounts(schema: Schema, given: Any) -> tuple[Rule, list[float]]:
    parts = re.split("[;,]", given) if isinstance(given, str) else np.ravel(given).tolist()
    if len(parts) != len(schema.amounts):
        raise NatacError(
            f"--always needs a number for each of {', '.join(schema.amounts)}, in that order, as "
            "in 0.5,20."
        )
    amounts = [always_amount(schema, part)[1] for part in parts]
    return AmountRule(schema, lambda x: np.tile(np.array(amounts, float), (len(x[0]), 1))), amounts


def always_rule(schema: Schema, code: int) -> Rule:
    probabilities = np.eye(len(schema.actions))[code]
    return Rule(schema, lambda states: np.tile(probabilities, (len(states.quantities), 1)))


def function_rule(
    schema: Schema, function: Callable[[Any], Any], order: list[str], as_pandas: bool
) -> Rule:
    """The function gets a frame. A model may rely on the `order` of its columns."""
    names = sorted(schema.state_columns, key=lambda x: order.index(x) if x in order else len(order))

    def answer(states: States) -> Any:
        named, rows = schema.by_name(states), len(states.quantities)
        cells = {x: named[x].tolist() if named[x].dtype == object else named[x] for x in names}
        if as_pandas:
            import pandas as pd

            frame: Any = pd.DataFrame(cells, index=range(rows))
        else:
            frame = pl.DataFrame(cells, strict=False, nan_to_null=True)
        return function(frame)

    if schema.amounts:
        return AmountRule(schema, lambda x: _as_several(answer(x), [*schema.amounts], len(x[0])))
    if schema.grid:
        return AmountRule(schema, lambda states: _as_amounts(answer(states), len(states[0])))
    return Rule(
        schema, lambda states: _as_probabilities(answer(states), schema.actions, len(states[0]))
    )


def _as_several(answer: Any, names: list[str], rows: int) -> np.ndarray:
    keys = answer if isinstance(answer, Mapping) else getattr(answer, "columns", ())
    if set(names) <= set(keys):
        return np.column_stack([_as_amounts(answer[name], rows) for name in names])
    if np.shape(answer)[-1:] != (len(names),):
        raise NatacError(
            f"The policy must return {', '.join(names)} for each row: as columns of those names, "
            "or as an array in that order."
        )
    return np.column_stack([_as_amounts(column, rows) for column in np.asarray(answer).T])


def _as_amounts(answer: Any, rows: int) -> np.ndarray:
    values = np.asarray(answer)
    values = values[:, 0] if values.shape[1:] == (1,) else values
    if values.ndim < 2:
        column = pl.Series("amount", _fitting(values, rows).tolist(), strict=False)
        column = column.cast(pl.Float32) if values.dtype == np.float32 else column
        amounts = label_column(column).cast(pl.Float64, strict=False).to_numpy()
        if np.isfinite(amounts).all():
            return without_float_noise(amounts)
    raise NatacError(
        "With amount=True the policy must return one number for each row, even where a state is "
        "missing: no words, NaN or probabilities."
    )


def _as_probabilities(answer: Any, actions: Labels, rows: int) -> np.ndarray:
    if isinstance(answer, Mapping) or hasattr(answer, "columns"):
        keys = list(answer if isinstance(answer, Mapping) else answer.columns)
        table = np.zeros((rows, len(actions)))
        for key in keys:
            label = key if actions.code(key) < len(actions) else str(key).removeprefix("p_")
            code = action_codes(pl.Series([label]), actions, "The policy returned a column for")[0]
            table[:, code] = _fitting(np.asarray(answer[key], float), rows)
    elif np.ndim(answer) < 2:
        labels = pl.Series(_fitting(np.asarray(answer), rows).tolist(), strict=False)
        return np.eye(len(actions))[action_codes(labels, actions, "The policy returned")]
    else:
        table = np.asarray(answer, float)
    shaped = table.shape == (rows, len(actions))
    if not (shaped and (table >= 0).all() and (abs(table.sum(axis=1) - 1) < 0.02).all()):
        raise NatacError(
            f"The policy returned a table of shape {table.shape} for {rows:,} rows: give each row "
            f"an action, or probabilities that sum to 1 for {actions.labels[:20]}."
        )
    return table / table.sum(axis=1, keepdims=True)


def _fitting(values: np.ndarray, rows: int) -> np.ndarray:
    if values.shape not in ((), (rows,)):
        raise NatacError(f"The policy answered {len(values):,} of {rows:,} rows: answer each once.")
    return np.broadcast_to(values, rows)


def action_codes(labels: pl.Series, actions: Labels, source: str) -> np.ndarray:
    codes = actions.codes(labels)
    if labels.dtype == pl.Boolean and codes.max() == len(actions):
        codes = actions.codes(labels.cast(pl.Int8))
    if labels.dtype == pl.String:
        others = [x for x in labels.drop_nulls().unique() if actions.named(x) == len(actions)]
        codes = np.where(labels.is_in(others).fill_null(False), len(actions), codes)
    for row in np.flatnonzero(codes == len(actions))[:1].tolist():
        raise NatacError(
            f"{source} {labels[row]!r}, which the log never took, so it can't be judged: "
            f"choose from {', '.join(map(str, actions.labels[:20]))}."
        )
    return codes
