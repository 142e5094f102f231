"""The verdict on a policy that has limits, in `fit` and on a later log."""

from typing import Any

import numpy as np

from natac.errors import warn
from natac.fitting.verdict import in_users_terms
from natac.judge.verdict import Judgement
from natac.logs.read import OpenLog
from natac.offline.limits import Limits

NOTABLE_EXCESS = 0.02


def barred(limits: Limits, actions: int) -> list[int]:
    """The actions that can't be given to everyone. The judge needs one left, which is not shown."""
    return [code for code, share in limits.items() if share < 1][: actions - 1]


def limited_verdict(
    opened: OpenLog,
    judgement: Judgement,
    limits: Limits,
    rates: dict[int, float],
    own: np.ndarray | None,
) -> dict[str, Any]:
    """`rates` are the limited actions', in the log's states. In episodes, `own` has every
    action's in the policy's own states."""
    result = in_users_terms(opened, judgement)
    result["limits"] = []
    if sum(share < 1 for share in limits.values()) == opened.log.actions:
        result |= {"single_action": None, "gain_over_single_action": None}
    for code, limit in limits.items():
        label = opened.schema.actions.labels[code]
        entry = {"action": label, "limit": limit, "share": rates[code]}
        result["limits"].append(entry)
        if own is None:
            continue
        entry["own_share"] = float(own[code])
        if own[code] > limit + NOTABLE_EXCESS:
            warn(
                f"By this log, the policy leads to states where {label!r} would take about "
                f"{own[code]:.0%} of the decisions, above its limit: fit it again on this log."
            )
    return result
