"""Keeping a policy to the actions that the log covers, since features let a critic extrapolate."""

import numpy as np

from natac.episodes import Rows, smallest_propensities
from natac.policies.sampling import softmax
from natac.policies.tables.features import OneHot
from natac.policies.tables.features.base import Support
from natac.policies.tables.linear_softmax import LinearSoftmax

CALIBRATING_ROWS = 20_000


def supported(model: LinearSoftmax, rows: Rows) -> LinearSoftmax:
    """Counts know what they lack, and amounts have their `Reach`. `rows` are in random order."""
    if isinstance(model.features, OneHot) or model.heads.reach:
        return model
    floors = smallest_propensities(
        np.bincount(rows.action, rows.mass, len(model.heads.origin.bias))
    )
    floors = np.minimum(floors, rows.propensity.min(initial=1) / 2)
    rows = rows.take(slice(CALIBRATING_ROWS))
    cloned = softmax(model.heads.origin.logits(model.features(rows.states)), rows.allowed)
    raised = [
        _calibrated(x, cloned[:, n], rows.action == n, rows.mass) for n, x in enumerate(floors)
    ]
    return model._replace(heads=model.heads._replace(support=Support(np.array(raised))))


def _calibrated(floor: float, cloned: np.ndarray, taken: np.ndarray, mass: np.ndarray) -> float:
    """A regularised clone never quite says "never". So this finds the cloned probability below
    which the action was in fact rarer than `floor`: where their isotonic regression crosses it."""
    values, place = np.unique(cloned, return_inverse=True)
    lacking = np.cumsum(np.bincount(place, mass * (floor - taken)) * (values > 0))[:-1]
    if lacking.max(initial=0) < 1:
        return floor
    return max(floor, values[lacking.argmax() :][:2].mean())
