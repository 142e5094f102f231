"""The clone of the logging policy: its logged distribution, or how often each action occurs."""

from typing import Any

import numpy as np
from scipy.optimize import minimize

from natac.episodes import Rows
from natac.offline.moments import Moments
from natac.policies.features.base import Linear
from natac.policies.sampling import softmax

PRIOR_COUNT = 0.1
NEVER = 1e-12


def _choices(sample: Rows, actions: int) -> tuple[np.ndarray, np.ndarray]:
    """Each row's distribution over the actions, and the logits of their mean."""
    chosen = sample.distribution if sample.distribution.shape[1] else np.eye(actions)[sample.action]
    return chosen, np.log((chosen.sum(axis=0) + PRIOR_COUNT) / (len(chosen) + PRIOR_COUNT))


def by_counts(moments: Moments, sample: Rows, actions: int) -> Linear:
    _, bias = _choices(sample, actions)
    counts, offered = moments.gram.T, moments.offered
    shares = (counts + PRIOR_COUNT) / (offered + PRIOR_COUNT * actions)
    if sample.distribution.shape[1]:
        shares = np.where(offered > 0, moments.distribution / np.maximum(offered, 1), shares)
    elif sample.propensity.shape[1]:
        shares = _from_propensities(moments, shares)
    seen = counts.any(axis=1, keepdims=True)
    return Linear(bias, np.where(seen, np.log(np.maximum(shares, NEVER)) - bias, 0))


def _from_propensities(moments: Moments, estimated: np.ndarray) -> np.ndarray:
    """Where each action always had the same propensity, take it. Untried ones share the rest."""
    counts = moments.gram.T
    mean, square = (moments.propensity_powers / np.maximum(moments.gram, 1)).transpose(0, 2, 1)
    untried = counts == 0
    rest = (1 - mean.sum(axis=1, keepdims=True)) / np.maximum(untried.sum(axis=1), 1)[:, None]
    steady = (square - mean**2 < 1e-9).all(axis=1, keepdims=True) & (rest > -1e-3)
    return np.where(steady, np.where(untried, rest, mean), estimated)


def by_regression(encoded: Any, sample: Rows, actions: int) -> Linear:
    """Multinomial logistic regression with a light ridge, whitened so that it converges quickly."""
    (chosen, bias), ridge = _choices(sample, actions), 0.05
    spreads, axes = np.linalg.eigh(encoded.T @ encoded / actions + ridge * np.eye(encoded.shape[1]))
    whiten = axes / np.sqrt(spreads)
    white = encoded @ whiten

    def loss(flat: np.ndarray) -> tuple[float, np.ndarray]:
        weights = flat.reshape(-1, actions)
        shares = softmax(bias + white @ weights, sample.allowed)
        pull = ridge * weights / spreads[:, None]
        value = (pull * weights).sum() / 2 - (chosen * np.log(shares + 1e-300)).sum()
        return value, (white.T @ (shares - chosen) + pull).ravel()

    start = np.zeros(len(whiten) * actions)
    fitted = minimize(
        loss, start, jac=True, method="L-BFGS-B", options={"maxiter": 40, "ftol": 1e-6}
    )
    return Linear(bias, whiten @ fitted.x.reshape(-1, actions))
