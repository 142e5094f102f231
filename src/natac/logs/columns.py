"""Which column plays which role."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from natac.errors import NatacError
from natac.logs.cells import Numbers, number_share
from natac.logs.labels import exact_key, label_key
from natac.logs.pairs import read_pairs
from natac.logs.tables import ROLES, Table, find_column, require, same_name
from natac.logs.times import ORDERS
from natac.settings import flag_name, one_of

MAX_COLUMNS = 500
"""In the state, and again in --adjust."""
MATCHED_ACTIONS = 5000
LISTS = ("state", "categorical", "quantity", "adjust", "ignore", "outcomes")
SINGLES = (*ROLES, "unit", "proposed", "weight", "count")
SWITCHES = ("minimize", "incomplete", "randomised")
AT_ODDS = {
    "ignore": ("state", "categorical", "quantity", "adjust", "outcomes", *SINGLES),
    "outcomes": ("state", "categorical", "adjust", "unit", "by", "weight", "count"),
    "count": ("state", "adjust", "weight"),
    "state": ("adjust",),
    "categorical": ("quantity", "reward"),
}
"""No column can obey both flags."""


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
    minimize: bool = False
    outcomes: Sequence[str] = ()
    cost: Any = ()
    """Becomes a list of [action, price]."""
    weight: str | None = None
    count: str | None = None
    incomplete: bool = False
    randomised: bool = False
    by: str | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "cost", read_pairs("cost", self.cost, "call=4.5"))
        for name in ("action", "proposed"):
            if isinstance(given := getattr(self, name), list | tuple):
                object.__setattr__(self, name, ",".join(map(str, given)))
        if isinstance(self.by, list | tuple):
            raise NatacError("by= takes one column: for two, join them into one.")
        for name in (x for x in SWITCHES if getattr(self, x) not in (True, False)):
            raise NatacError(f"{name}= is True or False, not {getattr(self, name)!r}.")
        for name in (x for x in LISTS if getattr(self, x) is not None):
            given = getattr(self, name)
            is_list = isinstance(given, Iterable) and not isinstance(given, str)
            object.__setattr__(self, name, list(map(str, given if is_list else [given])))
        for name in (x for x in (*SINGLES, "by") if getattr(self, x) is not None):
            object.__setattr__(self, name, str(getattr(self, name)))  # pandas numbers its columns.
        for name, choices in (("decimal", ("point", "comma")), ("date_order", ORDERS)):
            if getattr(self, name) is not None:
                object.__setattr__(self, name, one_of(*choices).parse(name, getattr(self, name)))
        if self.amount not in (True, False):
            raise NatacError("amount= is True or False: name the amounts' column with action=.")
        if self.one_step + self.continuing + (self.episode is not None) > 1:
            raise NatacError("Give only one of --episode, --one-step and --continuing.")
        if self.by and self.continuing:
            raise NatacError("--by groups episodes, and one long trajectory has one: leave it out.")
        if self.unit and self.continuing:
            raise NatacError("One long trajectory has no units: give --episode, or no --unit.")

    def among(self, table: Table, earlier: Mapping[str, Any]) -> "Columns":
        """With each list split into the table's own names. `earlier` has some of a run's flags,
        which hold for the columns that this table has and that no flag names now."""
        lists: dict[str, Any] = {
            flag: [require(table, x, _named_by(flag)) for x in _split(given, table.names)]
            for flag in LISTS
            if (given := getattr(self, flag)) is not None
        }
        singles = {x: getattr(self, x) for x in (*SINGLES, "by") if getattr(self, x)}
        named = {x: [require(table, y, _named_by(x))] for x, y in singles.items()} | lists
        for flag, others in AT_ODDS.items():
            for other in others:
                for name in {*named.get(flag, ())} & {*named.get(other, ())}:
                    raise NatacError(
                        f"Column {name!r} is in --{flag} and in --{other}: choose one."
                    )
        if len(lists["adjust"]) > MAX_COLUMNS:
            raise NatacError(
                f"--adjust has {len(lists['adjust']):,} columns, past the limit of {MAX_COLUMNS}: "
                "name those that swayed the actions."
            )
        taken = {None, *(name for x, names in named.items() if x != "by" for name in names)}
        for flag, given in earlier.items():
            found = [
                find_column(table.names, x) for x in (given if flag in LISTS else [given]) if x
            ]
            if flag in LISTS:
                lists[flag] += [name for name in found if name not in taken]
            elif not getattr(self, flag) and found and (flag == "by" or found[0] not in taken):
                lists[flag] = found[0]
        return replace(self, **lists)

    def wanted(self) -> dict[str, str]:
        """The columns by which the header is found."""
        return {getattr(self, x) or x: f"name the right one with --{x}" for x in ROLES[:2]}


def _named_by(flag: str) -> str:
    return "named as an outcome" if flag == "outcomes" else f"named by {flag_name(flag)}"


def _split(texts: Iterable[str], names: list[str]) -> Iterator[str]:
    """At the commas that are not part of a column's name."""
    known = set(map(same_name, names))
    most = 1 + max(name.count(",") for name in names)
    for text in texts:
        parts = text.split(",")
        while parts:
            runs = (n for n in range(most, 1, -1) if same_name(",".join(parts[:n])) in known)
            length = next(runs, 1)
            if name := ",".join(parts[:length]).strip():
                yield name
            parts = parts[length:]


@dataclass(frozen=True)
class Layout:
    """The same, settled against the columns that a log really has."""

    roles: dict[str, str]
    probabilities: dict[str, str]
    """From an action's key to its `p_` column."""
    allowed: dict[str, str]
    spare: list[str]
    """The columns that no flag names and that have no role, in the state or not."""
    quantities: list[str]
    categories: list[str]
    amounts: list[str]
    """Where the action is several."""

    def without_propensities(self) -> "Layout":
        roles = {role: name for role, name in self.roles.items() if role != "propensity"}
        return replace(self, roles=roles, probabilities={})


def find_layout(table: Table, columns: Columns, numbers: Numbers, amounts: list[str]) -> Layout:
    """As yet with no state. `columns` are `among` the table's."""
    roles = _find_roles(table, columns)
    amounts = [require(table, name, "named by --action") for name in amounts]
    for name in {*amounts} & {*roles.values(), *columns.ignore, *columns.adjust, *columns.outcomes}:
        raise NatacError(f"Column {name!r} is an amount, and another flag names it: take it out.")
    distinct = table.frame[roles["action"]].drop_nulls().unique()
    actions = set(map(label_key, distinct.head(MATCHED_ACTIONS)))
    free = [name for name in table.names if name not in (*roles.values(), *amounts)]
    allowed = allowed_columns(free, actions)
    probabilities = prefixed_columns(free, "p")
    if len(actions & set(map(label_key, probabilities))) * 2 <= len(actions):
        probabilities = {}
    elif not _sum_to_one(table, numbers, list(probabilities.values())):
        probabilities = {key: x for key, x in probabilities.items() if label_key(key) in actions}
    free = [name for name in free if name not in {*allowed.values(), *probabilities.values()}]
    claimed = [columns.unit, columns.proposed, columns.weight, columns.count]
    claimed += [*columns.adjust, *columns.outcomes]
    taken = {find_column(table.names, name) for name in claimed if name}
    free = [name for name in free if name not in {*taken, *columns.ignore}]
    return Layout(roles, probabilities, allowed, free, [], [], amounts)


def prefixed_columns(names: list[str], prefix: str) -> dict[str, str]:
    matches = (re.fullmatch(rf"(?is){prefix}[_ ](.+)", name) for name in names)
    return {exact_key(match[1]): match[0] for match in matches if match}


def allowed_columns(names: list[str], actions: set[str]) -> dict[str, str]:
    """Those of known actions; and then all the others, which belong to actions never taken."""
    found = prefixed_columns(names, "allowed")
    spelled = {same_name(action): action for action in actions}
    found = {
        key if key in actions else spelled.get(same_name(key), key): x for key, x in found.items()
    }
    return found if actions & set(map(label_key, found)) else {}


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
        found = None if role in roles else find_column(table.names, role)
        if found and found not in {*roles.values(), *columns.ignore}:
            roles[role] = found
    if len({"action", "reward"} & roles.keys()) < 2:
        raise NatacError(
            "The action and the reward need a column each: name them with --action and --reward."
        )
    for flag, barred in {
        "by": ROLES[:2],
        "weight": ROLES,
        "count": ROLES,
        "outcomes": ROLES[:1],
    }.items():
        given = columns.outcomes if flag == "outcomes" else [getattr(columns, flag) or ""]
        for role in (x for x in barred if x in roles and find_column(list(given), roles[x])):
            raise NatacError(
                f"Column {roles[role]!r} is the {role}, so it can't be in --{flag}: name another."
            )
    if columns.continuing and "episode" in roles and table.frame[roles["episode"]].n_unique() > 1:
        raise NatacError(
            f"Column {roles['episode']!r} holds several episodes: leave out --continuing."
        )
    for flag in (x for x in ROLES[-2:] if columns.one_step and getattr(columns, x)):
        raise NatacError(f"With --one-step every row ends its episode: leave out --{flag}.")
    if not (columns.one_step or columns.continuing or roles.keys() & {"episode", *ROLES[-2:]}):
        raise NatacError(
            "Nothing says which rows belong together: name a column with --episode, or say "
            "--one-step (each row stands alone) or --continuing (one long trajectory)."
        )
    return roles
