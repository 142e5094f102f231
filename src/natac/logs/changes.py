"""Where a fitted policy departs most from the logged one, in the log's own words."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from natac.episodes import Rows
from natac.logs.schema import Schema
from natac.offline.features import OneHot
from natac.offline.policy import SoftmaxPolicy, softmax

SHOWN = 6
ROWS = 20_000


def describe_changes(policy: SoftmaxPolicy, schema: Schema, sample: Rows) -> dict[str, Any]:
    """Kinds of state, ranked by how many decisions change in them; and each action's share."""
    sample = sample.take(slice(ROWS))
    new = policy(sample.states, sample.allowed)
    old = softmax(policy.logger.logits(policy.features(sample.states)), sample.allowed)
    changed = abs(new - old).sum(axis=1) / 2
    labels = schema.actions.labels

    found = []
    for where, rows in _kinds_of_state(policy, schema, sample, changed):
        before, after = old[rows].mean(axis=0), new[rows].mean(axis=0)
        favoured = int((after - before).argmax())
        moved = abs(after - before).sum() / 2
        entry = {
            "where": where,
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


def _kinds_of_state(
    policy: SoftmaxPolicy, schema: Schema, sample: Rows, changed: np.ndarray
) -> Iterator[tuple[str, np.ndarray]]:
    features = policy.features
    if isinstance(features, OneHot):
        state = features.index(sample.states)
        for index in _commonest(state, changed):
            named = schema.by_name(features.states.take([index]))
            where = ", ".join(_equals(name, cells.tolist()[0]) for name, cells in named.items())
            yield where or "every row", state == index
        return
    for (name, known), codes in zip(schema.categories.items(), sample.categories.T, strict=True):
        for code in _commonest(codes, changed):
            if (codes != code).any():
                yield _equals(name, known.labels[code]), codes == code
    for name, values in zip(schema.quantities, sample.quantities.T, strict=True):
        if not np.isnan(values).all():
            low, high = np.nanquantile(values, [1 / 3, 2 / 3], method="nearest")
            for where, rows in ((f"< {low:.4g}", values < low), (f"> {high:.4g}", values > high)):
                if rows.any():
                    yield f"{name} {where}", rows


def _commonest(codes: np.ndarray, weights: np.ndarray) -> np.ndarray:
    totals = np.bincount(codes, weights)
    return np.argsort(-totals, stable=True)[: min(4 * SHOWN, np.count_nonzero(totals))]


def _equals(name: str, value: Any) -> str:
    if value is None or value != value:
        return f"{name} is missing"
    return f"{name} = {value:g}" if isinstance(value, float) else f"{name} = {value}"
