"""What a policy's limits came to, in `fit` and on a later log."""

from typing import Any

import numpy as np

from natac.errors import warn
from natac.logs.read import OpenLog
from natac.offline.limits import Limits

NOTABLE_EXCESS = 0.02


def barred(limits: Limits) -> set[int]:
    """The actions that can't be given to everyone."""
    return {code for code, share in limits.items() if share < 1}


def limits_held(
    opened: OpenLog, limits: Limits, rates: dict[int, float], own: np.ndarray | None
) -> list[dict[str, Any]]:
    """`rates` are the limited actions', in the log's states. In episodes, `own` has every
    action's in the policy's own states."""
    entries = []
    for code, limit in limits.items():
        label = opened.schema.actions.labels[code]
        entries.append({"action": label, "limit": limit, "share": rates[code]})
        if own is None:
            continue
        entries[-1]["own_share"] = float(own[code])
        if own[code] > limit + NOTABLE_EXCESS:
            warn(
                f"By this log, the policy leads to states where {label!r} would take about "
                f"{own[code]:.0%} of the decisions, above its limit: fit it again on this log."
            )
    return entries
