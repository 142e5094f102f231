"""What a fitted policy's critic expects each action to add."""

import numpy as np

from natac.episodes import States
from natac.errors import NatacError
from natac.policies.sampling import softmax
from natac.policies.tables.features.base import Linear
from natac.policies.tables.linear_softmax import LinearSoftmax


def head_values(model: LinearSoftmax, states: States, *heads: Linear) -> list[np.ndarray]:
    """Each head as (rows, actions), with unknown cells taken as the policy takes them. They are
    all 0 in the rows that leave it nothing to go on."""
    states = model.features.nearest(states)
    encoded = model.features(states)
    tables = [head.logits(encoded) for head in heads]
    strange = np.flatnonzero(~model.features.familiar(states))
    for head, table in zip(heads, tables, strict=True) if len(strange) else ():
        stand_in = model._replace(heads=model.heads._replace(learned=head))
        table[strange] = np.nan_to_num(stand_in.logits_with_gaps(states.take(strange)))
    return tables


def expected_gains(model: LinearSoftmax, states: States, allowed: np.ndarray) -> np.ndarray:
    """Q(s, a) − Σπ_b·Q(s, ·), as (rows, actions). NaN where an action is closed."""
    if model.heads.critic is None:
        raise NatacError(
            "This run was stored without its critic, so it has no gains: fit it again."
        )
    q, logged = head_values(model, states, model.heads.critic, model.heads.behaviour)
    gains = q - np.vecdot(softmax(logged, allowed), q)[:, None]
    return np.where(allowed, gains, np.nan) if allowed.shape[1] else gains
