"""Whether a policy's changes add up, over many steps, to states that the log lacks.

A little more push on each step takes a pendulum, in a hundred steps, to speeds that the log never
had. No window is that long, and the models then call a loss a gain.
"""

import numpy as np
from scipy.linalg import eigh

from natac.episodes import Log, Rows

SLOW_STEPS = 20
FLAGGED_ACTIONS = 4
MOST_ROWS = 20_000
FAR = 3.0
"""In standard deviations of the logged states. Pumping a pendulum gives 4 to 6. CartPole and the
benchmark's slow effect, whose verdicts hold, stay under 2."""
FAR_FOR_AMOUNTS = 1.0
"""Their models have not been tried on such effects."""


def drifts_far(log: Log, rows: Rows, probabilities: np.ndarray, gamma: float) -> bool:
    return slow_drift(log, rows, probabilities, gamma) > (
        FAR if log.amounts is None else FAR_FOR_AMOUNTS
    )


def slow_drift(log: Log, rows: Rows, probabilities: np.ndarray, gamma: float) -> float:
    """How far the policy could push a slow part of the state before that fades, or time runs out.

    The parts are the mixtures of the quantities and their squares that change least from step to
    step, as an energy does (slow feature analysis).
    """
    horizon = log.horizon(gamma)
    here = np.flatnonzero(rows.linked[:-1] & (np.diff(rows.step) == 1))[:MOST_ROWS]
    if horizon < SLOW_STEPS or not rows.quantities[here].size:
        return 0.0
    plain = _standardised(rows.quantities)
    features = np.hstack([plain, _standardised(plain**2)])
    changes = features[here + 1] - features[here]
    spread = features.T @ features / len(features) + 1e-4 * np.eye(features.shape[1])
    speeds, parts = eigh(changes.T @ changes / len(here), spread)
    memory = np.minimum(2 / np.maximum(speeds, 1e-12), horizon)
    changes = changes @ parts[:, memory >= SLOW_STEPS]

    state = np.column_stack([np.ones(len(here)), plain[here]])
    coding = _coding(log, rows)
    logged = coding[rows.action[here]]
    usual = state @ np.linalg.lstsq(state, logged)[0]

    def pushes(codes: np.ndarray) -> np.ndarray:
        return ((codes - usual)[:, :, None] * state[:, None]).reshape(len(here), -1)

    logged_pushes = pushes(logged)
    effects = np.linalg.lstsq(logged_pushes, changes)[0]
    explained, terms = ((logged_pushes @ effects) ** 2).sum(axis=0), len(effects)
    is_moved = explained > changes.var(axis=0) * (terms + 5 * np.sqrt(2 * terms))
    each_step = pushes(probabilities[here] @ coding) @ effects
    reach = abs(each_step.mean(axis=0)) * memory[memory >= SLOW_STEPS]
    return float(reach[is_moved].max(initial=0))


def _coding(log: Log, rows: Rows) -> np.ndarray:
    """(actions, codes): the amount, or a flag for each of the next commonest labels."""
    if log.amounts is not None:
        return log.amounts[:, None]
    by_count = np.argsort(-np.bincount(rows.action, minlength=log.actions), stable=True)
    return np.eye(log.actions)[:, by_count[1 : 1 + FLAGGED_ACTIONS]]


def _standardised(values: np.ndarray) -> np.ndarray:
    known = np.maximum((~np.isnan(values)).sum(axis=0), 1)
    centred = np.nan_to_num(values - np.nansum(values, axis=0) / known)
    return (centred / (centred.std(axis=0) + 1e-300)).clip(-5, 5)
