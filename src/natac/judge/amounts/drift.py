"""Whether a policy's changes of amount add up, over many steps, to states that the log lacks.

A little more push on each step takes a pendulum, in a hundred steps, to speeds that the log never
had. No window is that long, and the models then call a loss a gain.
"""

import numpy as np
from scipy.linalg import eigh

from natac.episodes import Log, Rows

SLOW_STEPS = 20
FAR = 1.0
"""In standard deviations of the logged states. Neither is tuned: on Pendulum it is 4 to 7."""


def slow_drift(log: Log, rows: Rows, shares: np.ndarray, gamma: float) -> float:
    """How far the policy could push a slow part of the state before that fades, or time runs out.

    The parts are the mixtures of the quantities and their squares that change least from step to
    step, as an energy does (slow feature analysis).
    """
    horizon = min(1 / max(1 - gamma, 1e-9), log.rows / log.episodes)
    here = np.flatnonzero(rows.linked[:-1] & (np.diff(rows.step) == 1))
    if log.amounts is None or horizon < SLOW_STEPS or not rows.quantities[here].size:
        return 0.0
    plain = _standardised(rows.quantities)
    features = np.hstack([plain, _standardised(plain**2)])
    changes = features[here + 1] - features[here]
    spread = features.T @ features / len(features) + 1e-4 * np.eye(features.shape[1])
    speeds, parts = eigh(changes.T @ changes / len(here), spread)
    memory = np.minimum(2 / np.maximum(speeds, 1e-12), horizon)
    changes = changes @ parts[:, memory >= SLOW_STEPS]

    state = np.column_stack([np.ones(len(here)), plain[here]])
    logged = log.amounts[rows.action[here]]
    usual = state @ np.linalg.lstsq(state, logged)[0]
    pushes = (logged - usual)[:, None] * state
    effects = np.linalg.lstsq(pushes, changes)[0]
    explained, terms = ((pushes @ effects) ** 2).sum(axis=0), state.shape[1]
    is_moved = explained > changes.var(axis=0) * (terms + 5 * np.sqrt(2 * terms))
    each_step = (shares[here] @ log.amounts - usual)[:, None] * (state @ effects)
    reach = np.sqrt(np.mean(each_step**2, axis=0)) * memory[memory >= SLOW_STEPS]
    return float(reach[is_moved].max(initial=0))


def _standardised(values: np.ndarray) -> np.ndarray:
    known = np.maximum((~np.isnan(values)).sum(axis=0), 1)
    centred = np.nan_to_num(values - np.nansum(values, axis=0) / known)
    return (centred / (centred.std(axis=0) + 1e-300)).clip(-5, 5)
