"""`score`: a verdict on the user's own rule or model."""

from collections.abc import Callable, Mapping
from dataclasses import fields
from typing import Any

import numpy as np
import polars as pl

from natac.api.verdict import verdict_on
from natac.episodes import NO_ACTION, Rows
from natac.errors import NatacError, collecting_notes, warn
from natac.judge.models import Policy
from natac.logs.columns import Columns
from natac.logs.labels import Labels
from natac.logs.read import OpenLog, open_log
from natac.settings import FRACTION, SEED, flag_name


def score(
    log: Any,
    *,
    proposed: str | None = None,
    always: Any = None,
    policy: Callable[[Any], Any] | None = None,
    gamma: float = 0.99,
    seed: int = 0,
    **options: Any,
) -> dict[str, Any]:
    """Judge a rule of your own against the logged policy. It must not have learned from this log.

    Args:
        proposed: A column that holds the action which your rule would have taken in each row.
        always: One action, for every row.
        policy: A function from a frame of states to an action for each row, or to probabilities:
            a column for each action, by name or in sorted order. The frame is of pandas if the
            log is, and otherwise of Polars.
        options: How to read the log, as for `fit`.
    """
    if sum(given is not None for given in (proposed, always, policy)) != 1:
        raise NatacError(
            "Say what to judge with one of --proposed COLUMN and --always ACTION, "
            "or in Python policy=function."
        )
    if policy is not None and not callable(policy):
        raise NatacError("policy= takes a function; for a stored run, use natac.evaluate.")
    for name in options.keys() - {field.name for field in fields(Columns)}:
        raise NatacError(f"score has no {flag_name(name)}: see `natac score --help`.")
    gamma, seed = FRACTION.parse("gamma", gamma), SEED.parse("seed", seed)
    columns = Columns(proposed=proposed, **options)
    with collecting_notes() as notes, open_log(log, columns, seed) as opened:
        actions = opened.schema.actions
        if policy is not None:
            rule = _own_function(policy, opened, columns, type(log).__module__.startswith("pandas"))
        elif always is not None:
            code = int(_codes(pl.Series([always]), actions, "--always is")[0])
            always, rule = actions.labels[code], _always(code, len(actions))
        else:
            rule = _proposed(len(actions))
        verdict = verdict_on(opened, [_among_open(rule)], gamma, seed)
    return {**verdict, "always": always, "notes": notes}


def _always(code: int, actions: int) -> Policy:
    return lambda rows: np.eye(actions)[np.full(len(rows), code)]


def _proposed(actions: int) -> Policy:
    return lambda rows: np.eye(actions)[rows.context_categories[:, -1]]


def _own_function(
    function: Callable[[Any], Any], opened: OpenLog, columns: Columns, as_pandas: bool
) -> Policy:
    schema = opened.schema
    # A model may rely on the order of its columns: the one named in `state`, or the log's.
    order = list(columns.state or opened.layout.spare)
    names = sorted(schema.state_columns, key=lambda x: order.index(x) if x in order else len(order))

    def shares(rows: Rows) -> np.ndarray:
        named = schema.by_name(rows.states)
        cells = {x: named[x].tolist() if named[x].dtype == object else named[x] for x in names}
        if as_pandas:
            import pandas as pd

            frame: Any = pd.DataFrame(cells, index=range(len(rows)))
        else:
            frame = pl.DataFrame(cells, strict=False, nan_to_null=True)
        return _as_shares(function(frame), schema.actions, len(rows))

    return shares


def _as_shares(answer: Any, actions: Labels, rows: int) -> np.ndarray:
    if isinstance(answer, Mapping) or hasattr(answer, "columns"):
        keys = list(answer if isinstance(answer, Mapping) else answer.columns)
        table = np.zeros((rows, len(actions)))
        for key in keys:
            label = key if actions.code(key) < len(actions) else str(key).removeprefix("p_")
            code = _codes(pl.Series([label]), actions, "The policy returned a column for")[0]
            table[:, code] = _fitting(np.asarray(answer[key], float), rows)
    elif np.ndim(answer) < 2:
        labels = pl.Series(_fitting(np.asarray(answer), rows).tolist(), strict=False)
        return np.eye(len(actions))[_codes(labels, actions, "The policy returned")]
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


def _codes(labels: pl.Series, actions: Labels, source: str) -> np.ndarray:
    codes = actions.codes(labels)
    if labels.dtype == pl.Boolean and codes.max() == len(actions):
        codes = actions.codes(labels.cast(pl.Int8))
    for row in np.flatnonzero(codes == len(actions))[:1].tolist():
        raise NatacError(
            f"{source} {labels[row]!r}, which the log never took, so it can't be judged: "
            f"choose from {', '.join(map(str, actions.labels[:20]))}."
        )
    return codes


def _among_open(rule: Policy) -> Policy:
    def shares(rows: Rows) -> np.ndarray:
        wanted = rule(rows)
        if not rows.allowed.shape[1]:
            return wanted
        kept = wanted * rows.allowed
        stuck = ~kept.any(axis=1)
        if (stuck & (rows.action != NO_ACTION)).any():
            warn("Where the rule's action is closed, it is taken to pick an open one at random.")
        kept[stuck] = rows.allowed[stuck]
        return kept / kept.sum(axis=1, keepdims=True)

    return shares
