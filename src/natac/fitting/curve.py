"""What "treated" means in a log, and the judge's curve for it."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.special import logsumexp

from natac.judge.curve import gain_curve
from natac.judge.sample import Weighted
from natac.logs.labels import label_key
from natac.offline.limits import Limits
from natac.offline.preferences import preferences
from natac.policies.sampling import masked, softmax
from natac.policies.tables.fitted import FittedPolicy
from natac.policies.tables.gains import head_values

IDLE = r"0|false|none|(do[ _-])?nothing|control|hold[ _-]?out|placebo|untreated|not?([ _-].*)?"


def curve_of(
    sample: Weighted, by_fold: Sequence[FittedPolicy], limits: Limits, are_amounts: bool
) -> dict[str, Any] | None:
    """`by_fold` are the full policies. Each ranks the rows of the fold that it did not see."""
    labels, rows = by_fold[0].actions, sample.rows
    treatments = None if are_amounts else _treatments(labels, limits)
    table = np.zeros((len(rows), len(labels)))
    for fold, policy in enumerate(by_fold):
        own, model = rows.fold == fold, policy.model
        states, allowed = rows.states.take(own), rows.allowed[own]
        if treatments is None:
            table[own] = np.nan_to_num(policy.gains_in(states, allowed))
        else:
            table[own] = masked(head_values(model, states, preferences(model.heads))[0], allowed)

    if treatments is None:
        points = gain_curve(
            sample, np.vecdot(sample.probabilities, table), sample.probabilities, None
        )
        return {"treatments": None, "points": points} if points else None
    sides = [np.where(side, table, -np.inf) for side in (treatments, ~treatments)]
    priority = logsumexp(sides[0], axis=1) - logsumexp(sides[1], axis=1)
    # A row with one side closed does the same whether it is picked or not.
    choices = (softmax(np.where(np.isinf(priority)[:, None], table, side)) for side in sides)
    points = gain_curve(sample, priority, *choices)
    named = [labels[code] for code in np.flatnonzero(treatments)]
    return {"treatments": named, "points": points} if points else None


def _treatments(labels: list[Any], limits: Limits) -> np.ndarray | None:
    """The one limited action, or else all but the one that does nothing, if there is such a one."""
    idle = np.array([bool(re.fullmatch(IDLE, label_key(label))) for label in labels])
    if len(labels) < 2 or len(limits) > 1:
        return None
    if limits:
        return np.isin(range(len(labels)), list(limits))
    is_a_code = len(labels) > 2 and "0" in map(label_key, labels)
    return ~idle if idle.sum() == 1 and not is_a_code else None
