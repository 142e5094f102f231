"""Which columns join the state, and whether as quantities or as categories."""

import re
from dataclasses import replace

import numpy as np
import polars as pl

from natac.errors import NatacError, typed, warn
from natac.logs.cells import Numbers, is_missing, number_share
from natac.logs.columns import MAX_COLUMNS, Columns, Layout
from natac.logs.labels import told_apart
from natac.logs.leaks import Decisions, Leak, leak_by_name, leaks_by_content, refuse_two_readings
from natac.logs.tables import Table, find_column, require, same_name
from natac.logs.times import holds_times

FEW_IDS = 20
ROWS_PER_ID = 3
SERIAL_DAYS = (36_526, 51_136)
"""The years 2000 to 2039, as spreadsheets number their days."""
ROW_NUMBER = (
    r"index|idx|#|nr?o?\.?|(row|line|serial|record)_?(names?|no\.?|nr|num|number)?|(.*_)?id"
)
WEIGHT = r"(sampl(e|ing)|survey|case|design|freq|frequency|row|obs|p|f)_?(weight|wt|wgt)s?"
COUNT = r"counts?|n|freq(uency)?"
PERSON = (
    r"(user|customer|client|patient|member|subscriber|person|employee|student|account|contact)"
    r"(_?(id|name|no|number|key))?|((first|last|full|given|family|sur)_?)?name|login"
)
PERSONAL = r"(.*_)?(e-?mail|phone|mobile|telephone|ssn|passport|iban|address)(_?(no|number))?"
CONTACT = r"[^\s@]@[^\s@]+\.\w|^(\d{1,3}\.){3}\d{1,3}$|^\d{3}-\d\d-\d{4}$|^\+\d[\d ().-]{8,}$"
"""E-mail and IP addresses, social security numbers and telephone numbers."""


def with_state(
    table: Table,
    columns: Columns,
    layout: Layout,
    numbers: Numbers,
    known: tuple[list[str], list[str]] | None,
) -> Layout:
    """`known` gives the quantities and categories of a policy that already exists."""
    if known:
        quantities, categories = (
            [require(table, name, "the policy acts on it") for name in names] for names in known
        )
    else:
        state = _state(table, columns, layout, numbers)
        quantities = _quantities(table, state, columns, numbers)
        categories = [name for name in state if name not in quantities]
    by = columns.by and find_column(table.names, columns.by)
    obeyed: dict[str, list[str | None]] = {
        "quantity": [*quantities, *columns.adjust, *columns.outcomes, layout.roles["reward"], by],
        "categorical": [*categories, *columns.adjust, columns.unit, by],
    }
    obeyed["quantity" if columns.amount else "categorical"].append(layout.roles["action"])
    obeyed["quantity"] += layout.amounts
    for flag, names in obeyed.items():
        for name in (x for x in getattr(columns, flag) if x not in names):
            cure = "say --amount" if name == layout.roles["action"] else "take it out of one"
            raise NatacError(
                f"Column {name!r} can't be in --{flag}, since the other flags or the policy give "
                f"it another part: {cure}."
            )
    spare = [name for name in layout.spare if not leak_by_name(table.frame[name])]
    return replace(layout, spare=spare, quantities=quantities, categories=categories)


def _state(table: Table, columns: Columns, layout: Layout, numbers: Numbers) -> list[str]:
    named, roles = columns.state is not None, layout.roles
    candidates = list(dict.fromkeys(columns.state or ())) if named else layout.spare
    if len(candidates) > MAX_COLUMNS:
        raise NatacError(
            f"The state has {len(candidates):,} columns, past the limit of {MAX_COLUMNS}: "
            "name those that matter with --state."
        )
    for name in {roles["action"], roles["reward"], *layout.amounts} & {*candidates}:
        raise NatacError(f"Column {name!r} is not known before acting: take it out of --state.")
    if not named:
        claimed = {*columns.categorical, *columns.quantity}
        candidates = [x for x in candidates if x in claimed or _is_state(table, x, roles["action"])]
    state = _without_leaks(table, candidates, columns, numbers, layout)
    if not state:
        warn("The log has no state columns, so the policy acts alike on every row.")
    return state


def _quantities(table: Table, state: list[str], columns: Columns, numbers: Numbers) -> list[str]:
    free = [x for x in state if x not in (*columns.categorical, *columns.quantity, *table.labelled)]
    numeric = [x for x in free if number_share(table.frame[x]) >= 0.5]
    numeric = [name for name in numeric if not _holds_versions(table.frame[name])]
    if len(state) == len(numeric) == 1 and _is_id(table, state[0], numbers):
        return []
    for name in numeric:
        days = table.frame[name].head(1000).cast(float, strict=False).drop_nulls()
        if len(days) and days.is_between(*SERIAL_DAYS).all():
            cure = typed("--adjust", name)
            warn(f"If column {name!r} holds a spreadsheet's date numbers, say {cure}.")
    return [name for name in state if name in numeric or name in columns.quantity]


def quantity_cure(name: str) -> str:
    return f"mend or empty the cell, or say {typed('--categorical', name)}"


def _holds_versions(column: pl.Series) -> bool:
    if column.dtype != pl.String or column.head(1000).n_unique() > FEW_IDS:
        return False
    if apart := told_apart(column.drop_nulls().unique().head(1000)):
        warn(
            f"Column {column.name!r} has {min(apart)} beside {min(apart)}0, so it is taken as "
            f"labels; if they are one number, say {typed('--quantity', column.name)}."
        )
    return bool(apart)


def _without_leaks(
    table: Table, names: list[str], columns: Columns, numbers: Numbers, layout: Layout
) -> list[str]:
    leaks = {name: leak for name in names if (leak := leak_by_name(table.frame[name]))}
    rest = [name for name in names if name not in leaks]
    found: dict[str, Leak] = {}
    for action in (actions := layout.amounts or [layout.roles["action"]]):
        roles, width = layout.roles | {"action": action}, len(rest) * len(actions)
        sample = Decisions(table, roles, numbers, width, columns.randomised)
        found = leaks_by_content(sample, rest, columns.one_step) | found
    if not (columns.one_step or len(rest) > 1):  # A lone state is meant to tell everything.
        found = {name: leak for name, leak in found.items() if leak.certain}
    leaks |= found
    if columns.state is not None:
        for name in (x for x in leaks if leaks[x].certain):
            warn(f"Column {name!r} {leaks[name].reason}; it is kept, as --state asks.")
        return names
    refuse_two_readings(leaks, may_be_state=True)
    for name, leak in leaks.items():
        if leak.certain:
            warn(
                f"Column {name!r} {leak.reason}, which is not known before acting; "
                "it is left out of the state."
            )
        else:
            warn(
                f"Column {name!r} {leak.reason}, as a cause may, so it stays in the state; if it "
                f"was not known before acting, say {typed('--ignore', name)}."
            )
    return [name for name in names if name not in leaks or not leaks[name].certain]


def _is_id(table: Table, name: str, numbers: Numbers) -> bool:
    """Whether a lone column of numbers names states, or measures something."""
    values = numbers.read(table, name, quantity_cure(name))
    values = values[~np.isnan(values)]
    distinct, whole = len(np.unique(values)), bool((values == values.round()).all())
    if not whole or distinct <= FEW_IDS or re.fullmatch(r"state|obs|(.*_)?id", same_name(name)):
        return whole
    if repeats := distinct * ROWS_PER_ID <= len(values):
        warn(
            f"Column {name!r} is taken as a state's id; if it is an amount, say "
            f"{typed('--quantity', name)}."
        )
    else:
        warn(f"Column {name!r} hardly repeats, so it is taken as an amount, unless --categorical.")
    return repeats


def _is_state(table: Table, name: str, action: str) -> bool:
    follows_action = name in table.names[table.names.index(action) + 1 :]
    if same_name(name) == "gain" and follows_action:
        warn(f"Column {name!r} seems to be from act --gains, so it is left out of the state.")
        return False
    if reason := not_a_state(table.frame[name]):
        warn(f"Column {name!r} {reason}, so it is left out of the state.")
    elif re.fullmatch(r"(weight|wt|wgt)s?", same_name(name)):
        cure = typed("--weight", name)
        warn(f"Column {name!r} is state. If it holds sampling weights, say {cure}.")
    elif re.fullmatch(COUNT, same_name(name)):
        cure = typed("--count", name)
        warn(f"Column {name!r} is state. If it counts identical decisions, say {cure}.")
    return not reason


def not_a_state(column: pl.Series) -> str | None:
    name = same_name(column.name)
    if re.fullmatch(r"unnamed:_\d+(\.\d+)?|_index_level_\d+_", name):
        return "has no name, like a row index"
    if is_missing(column.head(100)).all() and is_missing(column).all():
        return "is empty"
    if holds_times(column):
        return "holds times"
    if _numbers_rows(column):
        return "numbers the rows"
    if re.fullmatch(WEIGHT, name):
        return "seems to hold sampling weights, which count only with --weight"
    if number_share(column) < 0.5 and column.n_unique() > max(len(column) / 2, 10):
        return "holds text that hardly repeats"
    return "identifies people" if _identifies_people(column) else None


def _numbers_rows(column: pl.Series) -> bool:
    if re.fullmatch(ROW_NUMBER, same_name(column.name)):
        return column.n_unique() == len(column) >= 10
    if len(column) < 100 or str(column[0]) not in ("0", "1"):
        return False
    return bool((column.cast(pl.Int64, strict=False).diff()[1:] == 1).fill_null(False).all())


def _identifies_people(column: pl.Series) -> bool:
    """A policy keeps its categories' labels, and is a file to share."""
    name, cells = same_name(column.name), column.drop_nulls()
    if (
        cells.dtype == pl.String
        and cells.head(1000).str.contains(CONTACT).sum() > min(len(cells), 1000) / 2
    ):
        return True
    is_named = re.fullmatch(PERSONAL, name) or (
        re.fullmatch(PERSON, name) and number_share(cells) < 0.5
    )
    is_amount = (
        number_share(cells) >= 0.5
        and cells.cast(pl.String).str.contains(r"^\d{7}").sum() < len(cells) / 2
    )
    return bool(is_named) and not is_amount and cells.n_unique() > FEW_IDS
