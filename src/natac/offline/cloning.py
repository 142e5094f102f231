"""The logging policy, estimated: regress the action, then turn the answers into logits."""

from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize

from natac.episodes import Rows
from natac.models.moments import mean_of
from natac.models.stack import Examples, Model, regress
from natac.offline.statistics import logged_choices
from natac.policies.sampling import softmax
from natac.policies.tables.features.base import Linear

SLOPE_RIDGE = 2.0
BIAS_RIDGE = 0.1
WEIGHT_RIDGE = 0.5
SHARPENING_ROWS = 6000


class Clone(NamedTuple):
    scores: Model
    to_logits: Linear
    """On the scores."""
    logits: np.ndarray
    """Of the rows that it was fitted on, held out as far as possible."""

    def __call__(self, matrix: np.ndarray) -> np.ndarray:
        return self.to_logits.logits(self.scores(matrix))


def clone_behaviour(examples: Examples, rows: Rows, coding: np.ndarray) -> Clone:
    """`coding` is (actions, scores): the numbers that stand for each action."""
    chosen, bias = logged_choices(rows, len(coding))
    if rows.propensity.size and np.ptp(rows.propensity) == 0:  # Every action was as likely.
        nothing = np.zeros((examples.members, examples.matrix.shape[1], coding.shape[1]))
        flat = Linear(bias, np.zeros_like(coding.T))
        return Clone(examples.linear(nothing).mean(), flat, np.tile(bias, (len(rows), 1)))
    ensemble = regress(examples, chosen @ coding)
    scores, own = ensemble(examples.matrix, examples.folds), examples.held_out
    frequencies, chosen = mean_of(chosen, rows.mass), chosen * rows.mass[:, None]
    usual = frequencies @ coding
    spread = np.sqrt(frequencies @ (coding - usual) ** 2) + 1e-6
    directions = (coding - usual).T / spread[:, None] ** 2
    slope = _slope((scores[own] - usual) @ directions, bias, chosen[own], rows.allowed[own])
    weights = directions * slope
    if 1 < coding.shape[1] < len(coding):  # Overlapping codes would blur where the amounts end.
        start = Linear(bias, weights * spread[:, None])
        first = slice(SHARPENING_ROWS)
        standard = (scores[first] - usual) / spread
        bias, weights = _sharpened(start, standard, chosen[first], rows.allowed[first])
        weights = weights / spread[:, None]
    bias = _matching_bias((scores - usual) @ weights, bias, chosen, rows.allowed)
    to_logits = Linear(bias - usual @ weights, weights)
    return Clone(ensemble.mean(), to_logits, to_logits.logits(scores))


def _expected(probabilities: np.ndarray, chosen: np.ndarray) -> np.ndarray:
    """From here on, a row of `chosen` adds up to that row's mass."""
    return probabilities * chosen.sum(axis=1, keepdims=True)


def _slope(
    leanings: np.ndarray, bias: np.ndarray, chosen: np.ndarray, allowed: np.ndarray
) -> float:
    """The likeliest factor on the `leanings`, when each action's bias is free to follow."""

    def loss(free: np.ndarray) -> tuple[float, np.ndarray]:
        slope, shift = free[0], free[1:]
        probabilities = softmax(bias + shift + slope * leanings, allowed)
        pulls = np.append(SLOPE_RIDGE * slope, BIAS_RIDGE * shift)
        excess = _expected(probabilities, chosen) - chosen
        gradient = np.append(np.vdot(excess, leanings), excess.sum(axis=0))
        return pulls @ free / 2 - np.vdot(chosen, np.log(probabilities + 1e-300)), gradient + pulls

    start = np.zeros(1 + len(bias))
    fitted = minimize(loss, start, jac=True, method="L-BFGS-B", options={"maxiter": 40})
    return max(float(fitted.x[0]), 0.0)


def _sharpened(
    start: Linear, scores: np.ndarray, chosen: np.ndarray, allowed: np.ndarray
) -> Linear:
    """Multinomial logistic regression on the scores, with a ridge towards the `start`."""
    inputs = np.pad(scores, ((0, 0), (1, 0)), constant_values=1)
    first = np.vstack(start)

    def loss(flat: np.ndarray) -> tuple[float, np.ndarray]:
        change = flat.reshape(first.shape)
        probabilities = softmax(inputs @ (first + change), allowed)
        value = WEIGHT_RIDGE * flat @ flat / 2 - np.vdot(chosen, np.log(probabilities + 1e-300))
        return value, (
            inputs.T @ (_expected(probabilities, chosen) - chosen) + WEIGHT_RIDGE * change
        ).ravel()

    fitted = minimize(loss, 0 * first.ravel(), jac=True, method="L-BFGS-B", options={"maxiter": 40})
    table = first + fitted.x.reshape(first.shape)
    return Linear(table[0], table[1:])


def _matching_bias(
    logits: np.ndarray, bias: np.ndarray, chosen: np.ndarray, allowed: np.ndarray
) -> np.ndarray:
    """By iterative scaling, so that each action comes up as often as in the log."""
    counts = chosen.sum(axis=0) + BIAS_RIDGE
    for _ in range(30):
        expected = _expected(softmax(bias + logits, allowed), chosen)
        change = np.log(counts / (expected.sum(axis=0) + BIAS_RIDGE))
        bias = bias + change
        if abs(change).max() < 0.003:
            break
    return bias
