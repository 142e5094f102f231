"""A softmax-linear policy, and the clone of the logging policy that it starts from."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import minimize

from natac.episodes import Rows, States
from natac.offline.features import Features, OneHot
from natac.offline.moments import Moments

PRIOR_COUNT = 0.1
NEVER = 1e-12


def softmax(logits: np.ndarray, allowed: np.ndarray) -> np.ndarray:
    if allowed.shape[1]:
        logits = np.where(allowed, logits, -np.inf)
    odds = np.exp(logits - logits.max(axis=1, keepdims=True))
    return odds / odds.sum(axis=1, keepdims=True)


class Linear(NamedTuple):
    """Logits bias + ψᵀweights, with weights of shape (features, actions)."""

    bias: np.ndarray
    weights: np.ndarray

    def logits(self, encoded: Any) -> np.ndarray:
        return self.bias + encoded @ self.weights


class Gaps(NamedTuple):
    """What a policy needs in order to act around a cell that its log never had."""

    missing_codes: np.ndarray
    """For each category column, the code of an empty cell."""
    frequencies: np.ndarray


@dataclass(frozen=True)
class SoftmaxPolicy:
    """Acts as `learned`, taking unknown cells as missing, and as `logger` where that leaves
    nothing to go on. Without `gaps`, one unknown cell is enough to fall back on `logger`."""

    features: Features
    logger: Linear
    learned: Linear
    gaps: Gaps | None = None

    def __call__(self, states: States, allowed: np.ndarray) -> np.ndarray:
        encoded = self.features(states)
        logits = self.learned.logits(encoded)
        strange = np.flatnonzero(~self.features.familiar(states))
        if len(strange):
            partial = self.logits_with_gaps(states.take(strange))
            logged = self.logger.logits(encoded[strange])
            logits[strange] = np.where(np.isnan(partial), logged, partial)
        return softmax(logits, allowed)

    def logits_with_gaps(self, states: States) -> np.ndarray:
        """For unfamiliar states. NaN in the rows that are left to `logger`."""
        if self.gaps is None:
            return np.full((len(states.quantities), len(self.learned.bias)), np.nan)
        amounts, labels = np.hsplit(self.features.unknown(states), [states.quantities.shape[1]])
        states = States(
            np.where(amounts, np.nan, states.quantities),
            np.where(labels, self.gaps.missing_codes, states.categories),
        )
        gaps = np.hstack(
            [np.isnan(states.quantities), states.categories == self.gaps.missing_codes]
        )
        average = self.features.average(states, gaps, self.gaps.frequencies, self.learned.weights)
        return np.where(gaps.all(axis=1, keepdims=True), np.nan, self.learned.bias + average)

    def with_gaps(self, missing_codes: list[int], sample: States) -> "SoftmaxPolicy":
        gaps = Gaps(np.array(missing_codes, np.int32), self.features.frequencies(sample))
        return replace(self, gaps=gaps)


def clone_logger(features: Features, moments: Moments, sample: Rows) -> Linear:
    """The logged distribution if the log gives it, or else how often each action occurs."""
    chosen = sample.distribution
    if not chosen.shape[1]:
        chosen = np.eye(moments.rewards.shape[0])[sample.action]
    bias = np.log((chosen.sum(axis=0) + PRIOR_COUNT) / (len(chosen) + PRIOR_COUNT))
    if isinstance(features, OneHot):
        weights = _tabulate(moments, sample, bias)
    else:
        weights = _regress(features(sample.states), chosen, sample.allowed, bias)
    return Linear(bias, weights)


def _tabulate(moments: Moments, sample: Rows, bias: np.ndarray) -> np.ndarray:
    counts, offered = moments.gram.T, moments.offered
    shares = (counts + PRIOR_COUNT) / (offered + PRIOR_COUNT * len(bias))
    if sample.distribution.shape[1]:
        shares = np.where(offered > 0, moments.distribution / np.maximum(offered, 1), shares)
    elif sample.propensity.shape[1]:
        shares = _from_propensities(moments, shares)
    seen = counts.any(axis=1, keepdims=True)
    return np.where(seen, np.log(np.maximum(shares, NEVER)) - bias, 0)


def _from_propensities(moments: Moments, estimated: np.ndarray) -> np.ndarray:
    """Where each action always had the same propensity, take it. Untried ones share the rest."""
    counts = moments.gram.T
    mean, square = (moments.propensity_powers / np.maximum(moments.gram, 1)).transpose(0, 2, 1)
    untried = counts == 0
    rest = (1 - mean.sum(axis=1, keepdims=True)) / np.maximum(untried.sum(axis=1), 1)[:, None]
    steady = (square - mean**2 < 1e-9).all(axis=1, keepdims=True) & (rest > -1e-3)
    return np.where(steady, np.where(untried, rest, mean), estimated)


def _regress(encoded: Any, chosen: np.ndarray, allowed: np.ndarray, bias: np.ndarray) -> np.ndarray:
    """Multinomial logistic regression with a light ridge, whitened so that it converges quickly."""
    ridge = 0.05
    spreads, axes = np.linalg.eigh(
        encoded.T @ encoded / len(bias) + ridge * np.eye(encoded.shape[1])
    )
    whiten = axes / np.sqrt(spreads)
    white = encoded @ whiten

    def loss(flat: np.ndarray) -> tuple[float, np.ndarray]:
        weights = flat.reshape(-1, len(bias))
        shares = softmax(bias + white @ weights, allowed)
        pull = ridge * weights / spreads[:, None]
        value = (pull * weights).sum() / 2 - (chosen * np.log(shares + 1e-300)).sum()
        return value, (white.T @ (shares - chosen) + pull).ravel()

    start = np.zeros(len(whiten) * len(bias))
    fitted = minimize(
        loss, start, jac=True, method="L-BFGS-B", options={"maxiter": 40, "ftol": 1e-6}
    )
    return whiten @ fitted.x.reshape(-1, len(bias))
