"""Where a fitted policy departs most from the logged one, in the log's own words."""

from functools import partial
from typing import Any

import numpy as np

from natac.episodes import Rows
from natac.logs.schema import Schema
from natac.policies.fitted import FittedPolicy
from natac.policies.sampling import softmax

SHOWN = 6
ROWS = 20_000


def describe_changes(policy: FittedPolicy, sample: Rows) -> dict[str, Any]:
    """Kinds of state, ranked by how many decisions change in them; and each action's share."""
    sample, (features, heads) = sample.take(slice(ROWS)), policy.model
    new = policy.model(sample.states, sample.allowed)
    old = softmax(heads.logger.logits(features(sample.states)), sample.allowed)
    changed = abs(new - old).sum(axis=1) / 2
    labels = policy.actions

    found = []
    for conditions, rows in features.regions(sample.states, partial(_commonest, weights=changed)):
        if not rows.any():
            continue
        before, after = old[rows].mean(axis=0), new[rows].mean(axis=0)
        favoured = int((after - before).argmax())
        moved = abs(after - before).sum() / 2
        entry = {
            "where": ", ".join(_worded(policy.schema, *x) for x in conditions) or "every row",
            "share_of_rows": float(rows.mean()),
            "action": labels[favoured],
            "logged": float(before[favoured]),
            "policy": float(after[favoured]),
        }
        if moved >= 0.01:
            found.append((moved * rows.mean(), entry))
    return {
        "changed_share": float(changed.mean()),
        "changes": [entry for _, entry in sorted(found, key=lambda pair: -pair[0])[:SHOWN]],
        "action_shares": [
            {
                "action": label,
                "logged": float(np.mean(sample.action == code)),
                "policy": float(share),
            }
            for code, (label, share) in enumerate(zip(labels, new.mean(axis=0), strict=True))
        ],
    }


def _commonest(codes: np.ndarray, weights: np.ndarray) -> np.ndarray:
    totals = np.bincount(codes, weights)
    return np.argsort(-totals, stable=True)[: min(4 * SHOWN, np.count_nonzero(totals))]


def _worded(schema: Schema, column: int, relation: str, value: Any) -> str:
    name = schema.state_columns[column]
    if relation != "=":
        return f"{name} {relation} {value:.4g}"
    value = schema.categories[name].labels[value] if name in schema.categories else value
    if value is None or value != value:
        return f"{name} is missing"
    return f"{name} = {value:g}" if isinstance(value, float) else f"{name} = {value}"
