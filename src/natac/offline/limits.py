"""Holding a policy to limits on its actions' shares, and to budgets of other outcomes."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from natac.episodes import Rows, States
from natac.offline.preferences import open_actions, preferences
from natac.offline.prices import TOLERANCE, Bound, charges, excess, prices
from natac.policies.sampling import masked, softmax
from natac.policies.tables.features.base import Heads, Linear
from natac.policies.tables.linear_softmax import LinearSoftmax

Limits = dict[int, float]
"""From an action's code to the largest share of the decisions that it may take."""

TIGHTENINGS, OVERSHOOT, FULL_ENOUGH = 8, 0.005, 0.93


class Budget(NamedTuple):
    """By a critic, the policy may add at most `cap` to the behaviour policy's mean. With −∞, it
    adds as little as it can."""

    critic: Linear
    cap: float

    def added(self, heads: Heads, encoded: Any, allowed: np.ndarray) -> np.ndarray:
        """(rows, actions)"""
        q = self.critic.logits(encoded)
        return q - np.vecdot(softmax(heads.behaviour.logits(encoded), allowed), q)[:, None]


def as_bounds(
    heads: Heads, encoded: Any, allowed: np.ndarray, limits: Limits, budgets: Sequence[Budget]
) -> tuple[list[Bound], list[Linear]]:
    """The limits and then the budgets, and each one's usage as a head."""
    flags = np.eye(len(heads.learned.bias))
    bounds = [Bound(flags[code], share) for code, share in limits.items()]
    usage = [Linear(bound.usage, 0 * heads.learned.weights) for bound in bounds]
    for budget in budgets:
        added = budget.added(heads, encoded, allowed)
        span = np.ptp(added, axis=1).mean() or 1.0
        least = added.min(axis=1).mean() - 0.01 * span
        bounds.append(Bound(added / span, max(budget.cap, least) / span))
        usage.append(budget.critic.times(1 / span))
    return bounds, usage


def limited(
    model: LinearSoftmax,
    rows: Rows,
    encoded: Any,
    limits: Limits,
    budgets: Sequence[Budget],
    blank: States,
) -> LinearSoftmax:
    """The model as it is, if on these rows it keeps within the bounds and wants no more.
    `encoded` are their features, and `blank` is one state with no usable cell."""
    head = preferences(model.heads)
    bounds, usage = as_bounds(model.heads, encoded, rows.allowed, limits, budgets)
    is_open = open_actions(model.heads, encoded, rows.allowed)
    charged = prices(masked(head.logits(encoded), is_open), bounds)
    for price, own in zip(charged, usage, strict=True):
        head = head.plus(own.times(-price))
    if model.heads.support and exceeded(
        softmax(head.logits(encoded), is_open).mean(axis=0), limits
    ):
        # The limits bind the user. The verdict will say how much of this policy the log covers.
        unsupported = model._replace(heads=model.heads._replace(support=None))
        return limited(unsupported, rows, encoded, limits, budgets, blank)
    learned, alike = model.heads.learned, np.full(len(rows), 1 / len(rows))
    over = excess(softmax(learned.logits(encoded), is_open), bounds, alike)
    if charged.any() or over.max() > 10 * TOLERANCE:
        learned = head

    # A row that leaves the policy nothing to go on gets π_b's choice, which must fit the limits.
    # Not with amounts, though, since the behaviour policy also says which of those are in range.
    behaviour, shares = model.heads.behaviour, bounds[: len(limits)]
    if limits and not (model.features.familiar(blank)[0] or model.heads.reach):
        fallback = np.broadcast_to(behaviour.logits(model.features(blank)), is_open.shape)
        charge = charges(shares, prices(masked(fallback, is_open), shares))
        behaviour = behaviour._replace(bias=behaviour.bias - charge)
    start = model.heads.origin
    return model._replace(
        heads=model.heads._replace(learned=learned, behaviour=behaviour, start=start)
    )


def tightened(
    limits: Limits, logged: Limits, own_rates: Callable[[Limits], np.ndarray]
) -> tuple[Limits, np.ndarray]:
    """In episodes a policy leads to states of its own. These are the limits to set on the logged
    states for the given ones to hold there, found by false position; and the rates that they give.
    `logged` has the rates that the given limits come to in the logged states."""
    codes, caps = list(limits), np.array(list(limits.values()))
    best = limits, own_rates(limits)
    is_over = best[1][codes] > caps + OVERSHOOT
    if not is_over.any():
        return best
    # Each end of a bracket is a limit on the logged states, above the share that it gives.
    low, high = np.zeros((2, len(codes))), np.array([[logged[x] for x in codes], best[1][codes]])
    found = None
    for _ in range(TIGHTENINGS):
        part = ((caps - low[1]) / np.maximum(high[1] - low[1], 1e-9)).clip(0.1, 0.9)
        tried = np.where(is_over, low[0] + part * (high[0] - low[0]), caps)
        own = own_rates(trial := dict(zip(codes, tried.tolist(), strict=True)))
        fits, point = own[codes] <= caps + OVERSHOOT, np.array([tried, own[codes]])
        low, high = np.where(fits & is_over, point, low), np.where(fits, high, point)
        is_over |= ~fits
        if fits.all():
            found = trial, own
            if (own[codes] >= FULL_ENOUGH * caps)[is_over].all():
                break
    never = dict(zip(codes, np.where(is_over, 0, caps).tolist(), strict=True))
    return found or (never, own_rates(never))


def exceeded(rates: np.ndarray, limits: Limits) -> list[int]:
    return [code for code, limit in limits.items() if rates[code] > limit + 10 * TOLERANCE]
