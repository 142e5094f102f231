"""Holding a softmax policy to bounds on what its actions use, by a price on each.

With u_k(s, a) what an action uses of the k-th thing, the policy is softmax(logits − Σλ_k·u_k), and
the prices λ ≥ 0 minimise the convex dual

    mean logsumexp(logits − Σλ_k·u_k) + Σλ_k·cap_k.

A limit on an action's share is the case where u is 1 for that action.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.optimize import brentq, minimize
from scipy.special import logsumexp

from natac.policies.sampling import softmax

TOLERANCE = 1e-4
ROUNDS = 4
COOLING = 4.0
NEVER = 1000.0
"""A logit this far below another has a probability of exactly 0."""
DEAREST = 100.0
"""At the highest price, a hundredth of an outcome's usual spread outweighs any preference."""


class Bound(NamedTuple):
    usage: np.ndarray
    """(actions,) or (rows, actions). In a typical row it spans about 1."""
    cap: float
    """On its mean under the policy."""


def charges(bounds: Sequence[Bound], prices: np.ndarray) -> np.ndarray:
    return np.asarray(sum(price * x.usage for price, x in zip(prices, bounds, strict=True)))


def excess(probabilities: np.ndarray, bounds: Sequence[Bound], weights: np.ndarray) -> np.ndarray:
    """Over each cap. The rows' `weights` add up to 1."""
    return np.array([weights @ np.vecdot(probabilities, x.usage) - x.cap for x in bounds])


def prices(
    logits: np.ndarray, bounds: Sequence[Bound], counts: np.ndarray | None = None
) -> np.ndarray:
    """The least that keep within the bounds, or very high ones where none do. Rows that tie share
    what is left, by probability. Closed actions' logits are −∞. `counts` says how many rows each
    stands for.

    Where the logits are far apart the dual is nearly flat between kinks, so the prices are first
    found for blurred logits, and then cooled. Last, each is made exact given the others,
    and the first bounds have the last word.
    """
    weights = np.full(len(logits), 1 / len(logits)) if counts is None else counts / counts.sum()
    table, bounds = _merged(logits - logits.max(axis=1, keepdims=True), bounds)
    found = np.zeros(len(bounds))
    if len(bounds) > 1:
        ceilings = np.array([_ceiling(table, bound) for bound in bounds])
        for blur in COOLING ** np.arange(int(np.log(_span(table)) / np.log(COOLING)), -1, -1):
            found = blur * _dual(table / blur, bounds, weights, found / blur, ceilings / blur)
    for _ in range(ROUNDS if len(bounds) > 1 else 1):
        for n, bound in reversed(list(enumerate(bounds))):
            found[n] = 0
            found[n] = _price(
                table - charges(bounds, found), bound, weights, _ceiling(table, bound)
            )
        over = excess(softmax(table - charges(bounds, found)), bounds, weights)
        if (np.where(found > 0, abs(over), over) < TOLERANCE).all():
            break
    return found


def _merged(table: np.ndarray, bounds: Sequence[Bound]) -> tuple[np.ndarray, Sequence[Bound]]:
    """With one column for all the actions that use nothing, which may be hundreds."""
    idle = ~np.any([np.atleast_2d(x.usage).any(axis=0) for x in bounds], axis=0)
    if idle.sum() < 2:
        return table, bounds
    kept = np.append(np.flatnonzero(~idle), idle.argmax())
    merged = np.column_stack([table[:, ~idle], logsumexp(table[:, idle], axis=1)])
    return merged, [Bound(x.usage[..., kept], x.cap) for x in bounds]


def _span(table: np.ndarray) -> float:
    return max(-table[np.isfinite(table)].min(), 1.0)


def _ceiling(table: np.ndarray, bound: Bound) -> float:
    """Twice the span keeps an action even from rows that are keener than any of these."""
    return (2 if np.isin(bound.usage, (0, 1)).all() else DEAREST) * _span(table) + NEVER


def _dual(
    table: np.ndarray,
    bounds: Sequence[Bound],
    weights: np.ndarray,
    start: np.ndarray,
    ceilings: np.ndarray,
) -> np.ndarray:
    table, caps = table - charges(bounds, start), np.array([bound.cap for bound in bounds])
    table -= table.max(axis=1, keepdims=True)

    def dual(change: np.ndarray) -> tuple[float, np.ndarray]:
        logits = table - charges(bounds, change)
        top = logits.max(axis=1, keepdims=True)
        total = (odds := np.exp(logits - top)).sum(axis=1, keepdims=True)
        value = weights @ (top + np.log(total))[:, 0] + change @ caps
        return value, -excess(odds / total, bounds, weights)

    room, options = (
        list(zip(-start, ceilings - start, strict=True)),
        {"gtol": TOLERANCE, "maxfun": 40},
    )
    fitted = minimize(dual, 0 * start, jac=True, method="L-BFGS-B", bounds=room, options=options)
    return (start + fitted.x).clip(0, ceilings)


def _price(table: np.ndarray, bound: Bound, weights: np.ndarray, ceiling: float) -> float:
    def over(price: float) -> float:
        return float(excess(softmax(table - price * bound.usage), [bound], weights)[0])

    is_flag = np.isin(bound.usage, (0, 1)).all()
    if is_flag:  # It must also outbid the other prices.
        ceiling = max(ceiling, _ceiling(table - table.max(axis=1, keepdims=True), bound))
    if over(0) <= 0 and not (is_flag and bound.cap == 0):
        return 0.0
    return ceiling if over(ceiling) >= 0 else brentq(over, 0, ceiling, xtol=1e-5, maxiter=500)
