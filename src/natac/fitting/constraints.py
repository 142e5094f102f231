"""`--limit`, `--depth` and budgets: holding a policy to them, and what they came to."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from natac.episodes import Rows, States
from natac.errors import NatacError
from natac.logs.pairs import split_pairs
from natac.logs.schema import Schema
from natac.offline.limits import Budget, Limits, exceeded, limited
from natac.offline.outcome_critics import Critics
from natac.offline.preferences import preferences
from natac.offline.rules import MAX_DEPTH, as_tree
from natac.policies.sampling import likeliest, softmax
from natac.policies.tables.constrained import Constrained, TreePolicy
from natac.policies.tables.fitted import FittedPolicy
from natac.settings import COUNT, SHARE, Kind

PRICED_ROWS = 50_000
"""These place a share of 20% to within 0.2 points, as a standard error."""
GREEDY_SLACK = 0.01
DEPTH = Kind(f"a whole number from 1 to {MAX_DEPTH}", COUNT.convert, lambda n: 1 <= n <= MAX_DEPTH)


def read_limits(given: Any) -> list[tuple[Any, float]]:
    """From a dict, or from one or more texts such as call=20%."""
    pairs = split_pairs("limit", given, "an action and its share, as in call=20%")
    return [(label, SHARE.parse("limit", share)) for label, share in pairs]


def limits_on(schema: Schema, given: list[tuple[Any, float]]) -> Limits:
    limits: Limits = {}
    actions = schema.actions
    for label, share in given:
        if (code := schema.action_named(label)) == len(actions):
            cure = f"choose from {', '.join(map(str, actions.labels[:24]))}"
            cure = "give each action a --limit of its own" if "=" in str(label) else cure
            if any(str(label) in cells for cells in schema.parts.values()):
                raise NatacError(
                    f"--limit takes a whole action, and {label!r} is a part of several: to hold "
                    f"their share, log a flag for it, and bound that with --at-most."
                )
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
class Learned:
    """A full policy, and all that cutting it down takes."""

    full: FittedPolicy
    rows: Rows
    """Those that it learned from, in random order. They count alike."""
    critics: Critics
    """With an outcome for each bound, of which less is wanted."""

    def under(self, constraints: "Constraints") -> FittedPolicy:
        return constraints.apply(self)

    @cached_property
    def priced(self) -> Rows:
        return self.rows.take(slice(PRICED_ROWS))

    @cached_property
    def encoded(self) -> Any:
        """The priced rows' features, which every trial of a price needs."""
        return self.critics.model.features(self.priced.states)

    def account(self, policy: FittedPolicy) -> tuple[np.ndarray, float]:
        """What the critics say that a policy adds to each outcome, and to the reward."""
        rows, model = self.priced, policy.model
        is_same = model.features is self.critics.model.features
        encoded = self.encoded if is_same else model.features(rows.states)
        logits = model.heads.within_the_log(
            model.heads.learned.logits(encoded), encoded, rows.allowed
        )
        added = np.vecdot(softmax(logits, rows.allowed), self._added).mean(axis=1)
        return added[:-1], float(added[-1])

    @cached_property
    def _added(self) -> np.ndarray:
        heads, allowed = self.critics.model.heads, self.priced.allowed
        critics = [*self.critics.outcomes, heads.critic or preferences(heads)]
        return np.array([Budget(x, 0).added(heads, self.encoded, allowed) for x in critics])


@dataclass(frozen=True)
class Constraints:
    """`rows` are always those that the policy learned from, in random order."""

    limits: Limits
    depth: int | None
    caps: Sequence[float] | np.ndarray = ()
    """Each bound's budget, by its critic. With ∞ it has no price."""

    def apply(self, learned: Learned) -> FittedPolicy:
        full, rows = learned.full, learned.priced
        model, outcomes = learned.critics
        budgets = [x for x in map(Budget, outcomes, self.caps) if x.cap < np.inf]
        if self.depth:
            tree = as_tree(model, rows, full.schema.missing_codes, self.depth, self.limits, budgets)
            return TreePolicy(tree, full.schema, full)
        if not (self.limits or budgets):
            return full
        unseen = [[len(known) for known in full.schema.categories.values()]]
        blank = States(np.full((1, rows.quantities.shape[1]), np.nan), np.array(unseen, np.int32))
        model = limited(model, rows, learned.encoded, self.limits, budgets, blank)
        return Constrained(model, full.schema, full)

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
