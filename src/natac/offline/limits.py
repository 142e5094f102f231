"""Holding actions to a share of the decisions, by a price on each."""

from collections.abc import Callable

import numpy as np
from scipy.optimize import brentq
from scipy.special import expit, logsumexp

from natac.episodes import Rows, States
from natac.offline.preferences import open_actions, preferences
from natac.policies.sampling import masked, softmax
from natac.policies.tables.linear_softmax import LinearSoftmax

Limits = dict[int, float]
"""From an action's code to the largest share of the decisions that it may take."""

TOLERANCE = 1e-4
ROUNDS = 30
COOLING = 4.0
TIGHTENINGS, OVERSHOOT, FULL_ENOUGH = 8, 0.005, 0.93
NEVER = 1000.0
"""A logit this far below another has a probability of exactly 0."""


def limited(model: LinearSoftmax, rows: Rows, limits: Limits, blank: States) -> LinearSoftmax:
    """The model as it is, if on these rows it keeps within the limits and wants no more.
    `blank` is one state with no usable cell."""
    head, encoded = preferences(model.heads), model.features(rows.states)
    is_open = open_actions(model.heads, encoded, rows.allowed)
    charged = prices(masked(head.logits(encoded), is_open), limits)
    if model.heads.support and exceeded(
        softmax(head.logits(encoded) - charged, is_open).mean(axis=0), limits
    ):
        # The limits bind the user. The verdict will say how much of this policy the log covers.
        return limited(
            model._replace(heads=model.heads._replace(support=None)), rows, limits, blank
        )
    as_it_is = softmax(model.heads.learned.logits(encoded), is_open).mean(axis=0)
    learned = model.heads.learned
    if charged.any() or exceeded(as_it_is, limits):
        learned = head._replace(bias=head.bias - charged)

    # A row that leaves the policy nothing to go on gets π_b's choice, which must fit too.
    # Not with amounts, though, since the behaviour policy also says which of those are in range.
    behaviour = model.heads.behaviour
    if not (model.features.familiar(blank)[0] or model.heads.reach):
        fallback = np.broadcast_to(behaviour.logits(model.features(blank)), is_open.shape)
        behaviour = behaviour._replace(
            bias=behaviour.bias - prices(masked(fallback, is_open), limits)
        )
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


def prices(logits: np.ndarray, limits: Limits, counts: np.ndarray | None = None) -> np.ndarray:
    """The least to take off each action's logits for the mean of their softmax to keep within the
    limits. Rows that tie share what is left, by probability. Closed actions' logits are −∞.
    `counts` says how many rows each stands for.

    Each price is exact given the others. Where the logits are far apart, rival actions would outbid
    each other by tiny steps, so the prices are first found for blurred logits, and then cooled.
    """
    codes, caps = list(limits), np.array(list(limits.values()))
    weights = np.full(len(logits), 1 / len(logits)) if counts is None else counts / counts.sum()
    rest = logsumexp(np.delete(logits, codes, axis=1), axis=1)
    table = np.column_stack([logits[:, codes], rest])
    table -= table.max(axis=1, keepdims=True)
    spread = max(-table[np.isfinite(table)].min(), 1.0)
    stages = int(np.log(spread) / np.log(COOLING)) if len(codes) > 1 else 0

    found = np.zeros(len(codes) + 1)
    for blur in COOLING ** np.arange(stages, -1, -1):
        for _ in range(ROUNDS):
            for n, cap in enumerate(caps):
                rivals = np.logaddexp.reduce(np.delete(table - found, n, axis=1) / blur, axis=1)
                found[n] = blur * _price(table[:, n] / blur - rivals, weights, cap)
            excess = (weights @ softmax((table - found) / blur))[:-1] - caps
            if (np.where(found[:-1] > 0, abs(excess), excess) < TOLERANCE).all():
                break
    charged = np.zeros(logits.shape[1])
    charged[codes] = found[:-1]
    return charged


def _price(margins: np.ndarray, weights: np.ndarray, cap: float) -> float:
    """`margins` are an action's log odds, which are +∞ where nothing else is open."""

    def excess(price: float) -> float:
        return float(weights @ expit(margins - price)) - cap

    if cap > 0 and excess(0) <= 0:
        return 0.0
    # Twice the largest, so that it also keeps out rows that are keener than any of these.
    ceiling = 2 * margins[np.isfinite(margins)].max(initial=0) + NEVER
    return ceiling if excess(ceiling) >= 0 else brentq(excess, 0, ceiling, xtol=1e-6)
