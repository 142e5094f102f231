"""A log of several rounds: an old one, beside tables from `act --explore` with their rewards.

Those call the action `action`, have a `propensity`, and may have other columns of their own.
"""

import re
from collections.abc import Iterable
from dataclasses import replace

import polars as pl

from natac.errors import warn
from natac.logs.columns import Columns
from natac.logs.readers.frames import as_text
from natac.logs.state import not_a_state
from natac.logs.tables import Table, find_column, same_name

WRITTEN = ("action", "propensity")
FROM_ACT = r"gain|p_.+|logged_.+"


def in_the_logs_names(table: Table, columns: Columns) -> Table:
    """With act's `action` and `propensity` in the columns that the flags name."""
    frame, written = table.frame, [find_column(table.names, role) for role in WRITTEN]
    for role, name in zip(WRITTEN, written, strict=True):
        wanted = getattr(columns, role)
        if not (name and wanted) or same_name(wanted) == role:
            continue
        own = find_column(table.names, wanted)
        if own is None and all(written):
            frame = frame.rename({name: wanted})
        elif own and _agree(frame[own], frame[name]):  # Stacked by the user, or copied across.
            both = [frame[own], frame[name]]
            both = both if both[0].dtype == both[1].dtype else list(map(_cells, both))
            frame = frame.drop(name).with_columns(both[0].fill_null(both[1]))
    return replace(table, frame=frame)


def _cells(column: pl.Series) -> pl.Series:
    return as_text(column.fill_nan(None) if column.dtype.is_float() else column).replace("", None)


def _agree(first: pl.Series, second: pl.Series) -> bool:
    return bool((_cells(first) == _cells(second)).fill_null(True).all())


def shared_columns(tables: Iterable[Table], columns: Columns) -> list[str] | None:
    """The columns to read from parts that differ in theirs, or None if they are no rounds.

    A column that an old log has may have swayed its actions, so it stays. One that only rows with
    a propensity have can go.
    """
    propensity, parts, no_state = same_name(columns.propensity or WRITTEN[1]), [], set()
    names: dict[str, str] = {}
    for table in tables:
        names |= {same_name(x): x for x in table.names if same_name(x) not in names}
        parts.append(set(map(same_name, table.names)))
        no_state |= {same_name(x) for x in table.names if not_a_state(table.frame[x])}
    old = [part for part in parts if propensity not in part]
    if len(old) == len(parts):
        return None
    lists = (*columns.ignore, *columns.adjust, *columns.outcomes, *(columns.state or ()))
    singles = (columns.by, columns.unit, columns.weight, columns.count, propensity)
    named = {same_name(x) for text in (*lists, *singles) if text for x in (text, *text.split(","))}
    odd = {key for key in names if key not in named and not all(key in part for part in parts)}
    from_act = {key for key in odd if re.fullmatch(FROM_ACT, key)}
    if not old and odd - from_act - no_state:
        return None
    dropped = {key for key in odd if not any(key in part for part in old)}
    for keys, fate in ((dropped - from_act, "left out"), (odd - dropped, "empty in the others")):
        if listed := ", ".join(name for key, name in names.items() if key in keys):
            warn(f"Only some parts of the log have these columns, which are {fate}: {listed}.")
    return [name for key, name in names.items() if key not in dropped]


def with_columns(table: Table, names: list[str]) -> Table:
    """Just these, and empty where the table lacks them."""
    kept = set(map(same_name, names))
    frame = table.frame.drop(x for x in table.names if same_name(x) not in kept)
    absent = (name for name in names if not find_column(table.names, name))
    return replace(table, frame=frame.with_columns(pl.lit(None).alias(x) for x in absent))
