"""`--limit` and `--depth`: reading them, holding a policy to them, and what they came to."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

import numpy as np

from natac.episodes import Rows, States
from natac.errors import NatacError
from natac.logs.labels import Labels
from natac.offline.limits import Limits, exceeded, limited
from natac.offline.rules import MAX_DEPTH, as_tree
from natac.policies.sampling import likeliest
from natac.policies.tables.constrained import Constrained, TreePolicy
from natac.policies.tables.fitted import FittedPolicy
from natac.settings import COUNT, Kind

PRICED_ROWS = 50_000
"""These place a share of 20% to within 0.2 points, as a standard error."""
GREEDY_SLACK = 0.01
DEPTH = Kind(f"a whole number from 1 to {MAX_DEPTH}", COUNT.convert, lambda n: 1 <= n <= MAX_DEPTH)


def _share(given: Any) -> float:
    text = str(given).strip().replace(",", ".")
    return float(Decimal(text.removesuffix("%").strip()) / (100 if text.endswith("%") else 1))


SHARE = Kind("a share from 0% to 100%, such as 20% or 0.2", _share, lambda x: 0 <= x <= 1)


def read_limits(given: Any) -> list[tuple[Any, float]]:
    """From a dict, or from one or more texts such as call=20%."""
    if given is None or isinstance(given, Mapping):
        return [(label, SHARE.parse("limit", share)) for label, share in (given or {}).items()]
    found = []
    for text in given if isinstance(given, Iterable) and not isinstance(given, str) else [given]:
        label, equals, share = str(text).rpartition("=")
        if not (equals and label.strip()):
            raise NatacError(
                f"--limit needs an action and its share, as in call=20%, not {text!r}."
            )
        found.append((label.strip(), SHARE.parse("limit", share)))
    return found


def limits_on(actions: Labels, given: list[tuple[Any, float]]) -> Limits:
    limits: Limits = {}
    for label, share in given:
        code = actions.named(label)
        if code == len(actions) and isinstance(label, bool):
            code = actions.code(int(label))
        if code == len(actions):
            cure = f"choose from {', '.join(map(str, actions.labels[:24]))}"
            cure = "give each action a --limit of its own" if "=" in str(label) else cure
            raise NatacError(f"--limit names {label!r}, which the log never took: {cure}.")
        if limits.setdefault(code, share) != share:
            raise NatacError(f"--limit gives {actions.labels[code]!r} two shares: keep one.")
    if len(limits) == len(actions) and sum(limits.values()) < 1 - 1e-9:
        raise NatacError(
            f"Every action has a limit, and they add up to {100 * sum(limits.values()):.4g}%: "
            "raise them to 100% in all, or leave one action without a limit."
        )
    return limits


@dataclass(frozen=True)
class Constraints:
    """`rows` are always those that the policy learned from, in random order."""

    limits: Limits
    depth: int | None

    def apply(self, full: FittedPolicy, rows: Rows) -> FittedPolicy:
        rows = rows.take(slice(PRICED_ROWS))
        if self.depth:
            tree = as_tree(full.model, rows, full.schema.missing_codes, self.depth, self.limits)
            return TreePolicy(tree, full.schema, full)
        if not self.limits:
            return full
        unseen = [[len(known) for known in full.schema.categories.values()]]
        blank = States(np.full((1, rows.quantities.shape[1]), np.nan), np.array(unseen, np.int32))
        return Constrained(limited(full.model, rows, self.limits, blank), full.schema, full)

    def check(self, policy: FittedPolicy, rows: Rows) -> dict[int, float]:
        """Each limited action's share of these rows. It refuses limits that can't be met."""
        if not self.limits:
            return {}
        rows = rows.take(slice(PRICED_ROWS))
        rates = policy.model(rows.states, rows.allowed).mean(axis=0)
        self.refuse_excess(policy, rates)
        return {code: float(rates[code]) for code in self.limits}

    def broken_if_greedy(self, policy: FittedPolicy, rows: Rows) -> str | None:
        """Rows that tie share a limit by chance, and the likeliest action would take them all."""
        if not self.limits:
            return None
        rows = rows.take(slice(PRICED_ROWS))
        rates = likeliest(policy.model(rows.states, rows.allowed)).mean(axis=0)
        for code, limit in self.limits.items():
            if rates[code] > limit + min(GREEDY_SLACK, limit / 10):
                return (
                    f"its likeliest actions alone would break the limit on {policy.actions[code]!r}"
                )
        return None

    def refuse_excess(self, policy: FittedPolicy, rates: np.ndarray) -> None:
        for code in exceeded(rates, self.limits):
            raise NatacError(
                f"The limits can't be met, since the log's other actions are so often closed that "
                f"{policy.actions[code]!r} must take {rates[code]:.1%} of the decisions: "
                "raise its --limit, or another's."
            )
