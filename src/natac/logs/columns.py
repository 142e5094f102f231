"""Which column plays which role."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from natac.errors import NatacError, warn
from natac.logs.cells import Numbers, is_missing, number_share
from natac.logs.labels import label_key
from natac.logs.leaks import leak_by_name, leaks_by_content
from natac.logs.tables import ROLES, Table, find_column, require, same_name
from natac.logs.times import ORDERS, holds_times
from natac.settings import flag_name, one_of

MAX_STATE_COLUMNS = 500
MATCHED_ACTIONS = 5000
FEW_IDS = 20
ROWS_PER_ID = 3
SERIAL_DAYS = (36_526, 51_136)
"""The years 2000 to 2039, as spreadsheets number their days."""


@dataclass(frozen=True)
class Columns:
    """What the user said about a log. A role left at None is the column of that name, if any."""

    action: str | None = None
    reward: str | None = None
    episode: str | None = None
    step: str | None = None
    propensity: str | None = None
    terminated: str | None = None
    truncated: str | None = None
    state: Sequence[str] | None = None
    categorical: Sequence[str] = ()
    one_step: bool = False
    continuing: bool = False
    encoding: str = "utf-8"
    decimal: str | None = None
    date_order: str | None = None
    unit: str | None = None
    adjust: Sequence[str] = ()
    ignore: Sequence[str] = ()
    proposed: str | None = None
    quantity: Sequence[str] = ()
    amount: bool = False

    def __post_init__(self) -> None:
        for name in ("state", "categorical", "quantity", "adjust", "ignore"):
            if isinstance(text := getattr(self, name), str):
                object.__setattr__(self, name, [x.strip() for x in text.split(",") if x.strip()])
        for name, choices in (("decimal", ("point", "comma")), ("date_order", ORDERS)):
            if getattr(self, name) is not None:
                object.__setattr__(self, name, one_of(*choices).parse(name, getattr(self, name)))
        if self.amount not in (True, False):
            raise NatacError("amount= is True or False: name the amounts' column with action=.")
        if self.one_step + self.continuing + (self.episode is not None) > 1:
            raise NatacError("Give only one of --episode, --one-step and --continuing.")
        if self.unit and self.continuing:
            raise NatacError("One long trajectory has no units: give --episode, or no --unit.")

    def wanted(self) -> dict[str, str]:
        """The columns by which the header is found."""
        return {getattr(self, x) or x: f"name the right one with --{x}" for x in ROLES[:2]}


@dataclass(frozen=True)
class Layout:
    """The same, settled against the columns that a log really has."""

    roles: dict[str, str]
    probabilities: dict[str, str]
    """From an action's key to its `p_` column."""
    allowed: dict[str, str]
    quantities: list[str]
    categories: list[str]
    spare: list[str]
    """The columns that no flag names and that have no role, in the state or not."""

    def without_chances(self) -> "Layout":
        roles = {role: name for role, name in self.roles.items() if role != "propensity"}
        return replace(self, roles=roles, probabilities={})


def settle(
    table: Table,
    columns: Columns,
    numbers: Numbers,
    known_state: tuple[list[str], list[str]] | None,
) -> Layout:
    """`known_state` gives the quantities and categories of a policy that already exists."""
    roles = _find_roles(table, columns)
    distinct = table.frame[roles["action"]].drop_nulls().unique()
    actions = set(map(label_key, distinct.head(MATCHED_ACTIONS)))
    free = [name for name in table.names if name not in roles.values()]
    allowed = allowed_columns(free, actions)
    probabilities = prefixed_columns(free, "p")
    if len(actions & probabilities.keys()) * 2 <= len(actions):
        probabilities = {}
    elif not _sum_to_one(table, numbers, list(probabilities.values())):
        probabilities = {key: name for key, name in probabilities.items() if key in actions}
    free = [name for name in free if name not in {*allowed.values(), *probabilities.values()}]
    claimed = [columns.unit, columns.proposed, *columns.adjust]
    taken = {find_column(table.names, name) for name in claimed if name}
    taken |= {require(table, name, "named by --ignore") for name in columns.ignore}
    free = [name for name in free if name not in taken]

    for name in columns.quantity:
        require(table, name, "named by --quantity")

    if known_state:
        quantities, categories = (
            [require(table, name, "the policy acts on it") for name in names]
            for names in known_state
        )
    else:
        quantities, categories = _state_columns(table, columns, numbers, roles, free)
    spare = [name for name in free if not leak_by_name(table.frame[name])]
    return Layout(roles, probabilities, allowed, quantities, categories, spare)


def prefixed_columns(names: list[str], prefix: str) -> dict[str, str]:
    matches = (re.fullmatch(rf"(?is){prefix}[_ ](.+)", name) for name in names)
    return {label_key(match[1]): match[0] for match in matches if match}


def allowed_columns(names: list[str], actions: set[str]) -> dict[str, str]:
    """Those of known actions; and then all the others, which belong to actions never taken."""
    found = prefixed_columns(names, "allowed")
    spelled = {same_name(action): action for action in actions}
    found = {
        key if key in actions else spelled.get(same_name(key), key): x for key, x in found.items()
    }
    return found if actions & found.keys() else {}


def _sum_to_one(table: Table, numbers: Numbers, names: list[str]) -> bool:
    if any(number_share(table.frame[name]) < 1 for name in names):
        return False
    total = np.sum([numbers.read(table, name) for name in names], axis=0)
    return not (abs(total - 1) > 0.02).any()


def _find_roles(table: Table, columns: Columns) -> dict[str, str]:
    roles: dict[str, str] = {}
    for role in ROLES:
        if given := getattr(columns, role):
            name = require(table, given, f"named by {flag_name(role)}")
            if name in roles.values():
                raise NatacError(f"Column {name!r} has two roles: give each its own column.")
            roles[role] = name
    ignored = {find_column(table.names, name) for name in columns.ignore}
    for role in ROLES:
        found = None if role in roles else find_column(table.names, role)
        if found and found not in {*roles.values(), *ignored}:
            roles[role] = found
    if len({"action", "reward"} & roles.keys()) < 2:
        raise NatacError(
            "The action and the reward need a column each: name them with --action and --reward."
        )
    if columns.continuing and "episode" in roles and table.frame[roles["episode"]].n_unique() > 1:
        raise NatacError(
            f"Column {roles['episode']!r} holds several episodes: leave out --continuing."
        )
    if not (columns.one_step or columns.continuing or roles.keys() & {"episode", *ROLES[-2:]}):
        raise NatacError(
            "Nothing says which rows belong together: name a column with --episode, or say "
            "--one-step (each row stands alone) or --continuing (one long trajectory)."
        )
    return roles


def _state_columns(
    table: Table, columns: Columns, numbers: Numbers, roles: dict[str, str], free: list[str]
) -> tuple[list[str], list[str]]:
    categorical = [require(table, name, "named by --categorical") for name in columns.categorical]
    amounts = [require(table, name, "named by --quantity") for name in columns.quantity]
    for name in {*categorical} & {*amounts}:
        raise NatacError(f"Column {name!r} is in --categorical and in --quantity: choose one.")
    named = columns.state is not None
    candidates = [require(table, name, "named by --state") for name in columns.state or ()]
    candidates = list(dict.fromkeys(candidates)) if named else free
    if len(candidates) > MAX_STATE_COLUMNS:
        raise NatacError(
            f"The state has {len(candidates):,} columns, past the limit of {MAX_STATE_COLUMNS}: "
            "name those that matter with --state."
        )
    for name in {roles["action"], roles["reward"]} & {*candidates}:
        raise NatacError(f"Column {name!r} is not known before acting: take it out of --state.")
    if not named:
        claimed = {*categorical, *amounts}
        candidates = [x for x in candidates if x in claimed or _is_state(table.frame[x])]
    state = _without_leaks(table, candidates, columns, numbers, roles)
    if not state:
        warn("The log has no state columns, so the policy acts alike on every row.")

    numeric = [x for x in state if x not in categorical and number_share(table.frame[x]) >= 0.5]
    if len(state) == len(numeric) == 1 and not amounts and _is_id(table, state[0], numbers):
        return [], state
    for name in numeric:
        days = table.frame[name].head(1000).cast(float, strict=False).drop_nulls()
        if name not in amounts and len(days) and days.is_between(*SERIAL_DAYS).all():
            warn(f"If column {name!r} holds a spreadsheet's date numbers, say --adjust {name}.")
    quantities = [name for name in state if name in numeric or name in amounts]
    return quantities, [name for name in state if name not in quantities]


def quantity_cure(name: str) -> str:
    return f"mend or empty the cell, or say --categorical {name}"


def _without_leaks(
    table: Table, names: list[str], columns: Columns, numbers: Numbers, roles: dict[str, str]
) -> list[str]:
    leaks = {name: leak for name in names if (leak := leak_by_name(table.frame[name]))}
    rest = [name for name in names if name not in leaks]
    leaks |= leaks_by_content(table, rest, roles, numbers, columns.one_step)
    named = columns.state is not None
    for name, leak in leaks.items():
        if leak.certain:
            cure = "it is kept, as --state asks" if named else "it is left out of the state"
            warn(f"Column {name!r} {leak.reason}, which is not known before acting; {cure}.")
        elif columns.one_step or len(rest) > 1:  # A lone state is meant to tell everything.
            cure = "take it out of --state" if named else f"say --ignore {name}"
            warn(
                f"Column {name!r} {leak.reason}, so it seems to follow the decision. It stays in "
                f"the state, in case it is a cause; if it was not known before acting, {cure}."
            )
    return [name for name in names if named or name not in leaks or not leaks[name].certain]


def _is_id(table: Table, name: str, numbers: Numbers) -> bool:
    """Whether a lone column of numbers names states, or measures something."""
    values = numbers.read(table, name, quantity_cure(name))
    values = values[~np.isnan(values)]
    distinct, whole = len(np.unique(values)), bool((values == values.round()).all())
    if not whole or distinct <= FEW_IDS or re.fullmatch(r"state|obs|(.*_)?id", same_name(name)):
        return whole
    if repeats := distinct * ROWS_PER_ID <= len(values):
        warn(
            f"Column {name!r} is taken as a state's id; if it is an amount, say --quantity {name}."
        )
    else:
        warn(f"Column {name!r} hardly repeats, so it is taken as an amount, unless --categorical.")
    return repeats


def _is_state(column: pl.Series) -> bool:
    if reason := not_a_state(column):
        warn(f"Column {column.name!r} {reason}, so it is left out of the state.")
    return not reason


def not_a_state(column: pl.Series) -> str | None:
    name = same_name(column.name)
    if re.fullmatch(r"unnamed:_\d+(\.\d+)?|_index_level_\d+_", name):
        return "has no name, like a row index"
    if is_missing(column.head(100)).all() and is_missing(column).all():
        return "is empty"
    if holds_times(column):
        return "holds times"
    if re.fullmatch(r"index|row|#|(.*_)?id", name) and column.n_unique() == len(column) >= 10:
        return "numbers the rows"
    if number_share(column) < 0.5 and column.n_unique() > max(len(column) / 2, 10):
        return "holds text that hardly repeats"
    return None
