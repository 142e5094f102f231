"""From the learner's models of several amounts to the policy that `fit` saves, and its result."""

from typing import Any

import numpy as np

from natac.episodes import Rows
from natac.fitting.hearing import Hearing
from natac.fitting.rival import Rival
from natac.fitting.verdict import judged
from natac.offline.fit import Fit
from natac.policies.tables.amounts import AmountsPolicy

DESCRIBED_ROWS = 20_000


def decide_amounts(
    hearing: Hearing, fit: Fit, rival: Rival | None
) -> tuple[AmountsPolicy, dict[str, Any]]:
    schema, rows = hearing.opened.schema, fit.sample.rows.take(slice(DESCRIBED_ROWS))
    policy, *by_fold = (
        AmountsPolicy(model.with_gaps(schema.missing_codes, rows.states), schema)
        for model in (fit.model, *fit.by_fold)
    )
    result = judged(hearing, by_fold or [policy], policy, rival=rival).result
    return policy, result | {"limits": [], "must_sample": None, "amounts": _changes(policy, rows)}


def _changes(policy: AmountsPolicy, rows: Rows) -> list[dict[str, Any]]:
    """In the logged states. `moved` is the root mean square of the change from what is usual."""
    new = policy.exact_amounts(None)(rows.states)
    usual = policy.model.heads.behaviour.logits(policy.model.features(rows.states))
    tables = {
        "logged": rows.amount,
        "policy": new,
        "moved": (new - usual) ** 2,
        "noise": (rows.amount - usual) ** 2,
    }
    means = {key: np.average(table, 0, rows.mass) for key, table in tables.items()}
    means |= {key: means[key] ** 0.5 for key in ("moved", "noise")}
    return [
        {"column": name, "low": low, "high": high} | {key: float(x[n]) for key, x in means.items()}
        for n, (name, (low, high)) in enumerate(policy.schema.amounts.items())
    ]
