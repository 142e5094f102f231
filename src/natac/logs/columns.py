"""Which column plays which role."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from natac.errors import NatacError, warn
from natac.logs.cells import Numbers, is_missing, looks_like_time, number_share
from natac.logs.labels import label_key
from natac.logs.tables import Table, find_column, same_name
from natac.logs.text_tables import missing_columns
from natac.settings import flag_name, one_of

ROLES = ("action", "reward", "episode", "step", "propensity", "terminated", "truncated")
MAX_STATE_COLUMNS = 500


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

    def __post_init__(self) -> None:
        for name in ("state", "categorical", "adjust", "ignore"):
            if isinstance(text := getattr(self, name), str):
                object.__setattr__(self, name, [x.strip() for x in text.split(",") if x.strip()])
        for name, choices in (("decimal", ("point", "comma")), ("date_order", ("dmy", "mdy"))):
            if getattr(self, name) is not None:
                object.__setattr__(self, name, one_of(*choices).parse(name, getattr(self, name)))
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


def settle(
    table: Table,
    columns: Columns,
    numbers: Numbers,
    known_state: tuple[list[str], list[str]] | None,
) -> Layout:
    """`known_state` gives the quantities and categories of a policy that already exists."""
    roles = _find_roles(table, columns)
    actions = {label_key(x) for x in table.frame[roles["action"]].drop_nulls().unique()}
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

    if known_state:
        quantities, categories = (
            [require(table, name, "the policy acts on it") for name in names]
            for names in known_state
        )
    else:
        quantities, categories = _state_columns(table, columns, numbers, roles, free)
    return Layout(roles, probabilities, allowed, quantities, categories, free)


def require(table: Table, wanted: str, advice: str) -> str:
    if name := find_column(table.names, wanted):
        return name
    raise missing_columns("The table", [f"{wanted!r} ({advice})"], table.names)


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
    for role in ROLES:
        if (
            role not in roles
            and (found := find_column(table.names, role))
            and found not in roles.values()
        ):
            roles[role] = found
    if len({"action", "reward"} & roles.keys()) < 2:
        raise NatacError(
            "One column is both action and reward: name them with --action and --reward."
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
    named = columns.state is not None
    candidates = [require(table, name, "named by --state") for name in columns.state or ()]
    candidates = list(dict.fromkeys(candidates)) if named else free
    if len(candidates) > MAX_STATE_COLUMNS:
        raise NatacError(
            f"The state has {len(candidates):,} columns, past the limit of {MAX_STATE_COLUMNS}: "
            "name those that matter with --state."
        )
    state = []
    for name in candidates:
        if name in (roles["action"], roles["reward"]):
            raise NatacError(f"Column {name!r} is not known before acting: take it out of --state.")
        if leak := _leak(table, name, roles, numbers):
            cure = "it is kept, as --state asks" if named else "it is left out of the state"
            warn(f"Column {name!r} {leak}, which is not known before acting; {cure}.")
        reason = None if named or leak or name in categorical else _not_a_state(table.frame[name])
        if reason:
            warn(f"Column {name!r} {reason}, so it is left out of the state.")
        elif named or not leak:
            state.append(name)
    if not state:
        warn("The log has no state columns, so the policy acts alike on every row.")

    quantities = [x for x in state if x not in categorical and number_share(table.frame[x]) >= 0.5]
    if len(state) == len(quantities) == 1:
        values = numbers.read(table, state[0], quantity_cure(state[0]))
        if (np.isnan(values) | (values == np.round(values))).all():
            return [], state
    return quantities, [name for name in state if name not in quantities]


def quantity_cure(name: str) -> str:
    return f"mend or empty the cell, or say --categorical {name}"


def _leak(table: Table, name: str, roles: dict[str, str], numbers: Numbers) -> str | None:
    if re.search(r"^next_|_next$", same_name(name)):
        return "seems to hold the next state"
    if same_name(name) in ("done", "terminal", "timeout"):
        return "seems to flag an episode's end (see --terminated and --truncated)"
    column, reward = table.frame[name], table.frame[roles["reward"]]
    if number_share(column) == 1 and reward.n_unique() > 1 and len(column) >= 20:
        top = Table(table.frame.head(20_000))
        values: Any = numbers.read(top, name, quantity_cure(name))
        rewards = numbers.read(top, roles["reward"])
        known = np.isfinite(values) & np.isfinite(rewards)
        values, rewards = values[known], rewards[known]
        varied = known.sum() >= 20 and np.ptp(values) > 0 and np.ptp(rewards) > 0
        if varied and abs(np.corrcoef(values, rewards)[0, 1]) > 1 - 1e-9:
            return "is a copy of the reward"
    return None


def _not_a_state(column: pl.Series) -> str | None:
    name, distinct = same_name(column.name), column.n_unique()
    if re.fullmatch(r"unnamed:_\d+(\.\d+)?|_index_level_\d+_", name):
        return "has no name, like a row index"
    if is_missing(column).all():
        return "is empty"
    if looks_like_time(column) or re.search(r"(^|_)(timestamp|datetime|date)$", name):
        return "holds times"
    if re.fullmatch(r"index|row|#|(.*_)?id", name) and distinct == len(column) >= 10:
        return "numbers the rows"
    if number_share(column) < 0.5 and distinct > max(len(column) / 2, 10):
        return "holds text that hardly repeats"
    return None
