"""The verdict on a policy that has limits, in `fit` and on a later log."""

from typing import Any

import numpy as np

from natac.api.verdict import in_users_terms
from natac.errors import warn
from natac.judge.verdict import Judgement
from natac.logs.read import OpenLog
from natac.offline.limits import Limits

NOTABLE_EXCESS = 0.02


def barred(limits: Limits, actions: int) -> list[int]:
    """The actions that can't be given to everyone. The judge needs one left, which is not shown."""
    return [code for code, share in limits.items() if share < 1][: actions - 1]


def limited_verdict(
    opened: OpenLog, judgement: Judgement, limits: Limits, shares: dict[int, float]
) -> dict[str, Any]:
    """`shares` are the limited actions', in the log's states."""
    result, sample = in_users_terms(opened, judgement), judgement.sample
    result["limits"] = []
    if sum(share < 1 for share in limits.values()) == opened.log.actions:
        result |= {"single_action": None, "gain_over_single_action": None}
    for code, limit in limits.items():
        label = opened.schema.actions.labels[code]
        entry = {"action": label, "limit": limit, "share": shares[code]}
        result["limits"].append(entry)
        if opened.log.one_step:
            continue
        own = sample.visits @ sample.shares[:, code] / max(sample.visits.sum(), 1e-300)
        entry["own_share"] = float(np.clip(own, 0, 1))
        if own > max(limit, shares[code]) + NOTABLE_EXCESS:
            warn(
                f"The limit on {label!r} is set in the logged states, but the policy leads to "
                f"states where it would take about {entry['own_share']:.0%} of the decisions: "
                "if that is too many, lower the limit."
            )
    return result
