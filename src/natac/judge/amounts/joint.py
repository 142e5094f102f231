"""Importance ratios for a policy that gives several amounts at once.

The behaviour policy is a location-scale model, a = μ(s) + σ(s)·z, and the log's own residuals z
stand for its noise, whatever their shape. Rows stand in for the policy's z* by the weights of a
local linear regression (Fan and Gijbels, *Local Polynomial Modelling and Its Applications*):

    ρ = K(z − z*) / E[K] · (1 + (z* − m)ᵀ C⁻¹ (z − m)),

where m and C are the mean and covariance of z under the kernel. So E[ρ] = 1 and E[ρ·z] = z*: an
error of Q that is linear in the amounts leaves no bias, however wide the kernel.
"""

from typing import NamedTuple

import numpy as np

from natac.episodes import Log, Rows
from natac.judge.amounts.decisions import LARGEST_RATIO, STEADY_RATIO
from natac.judge.amounts.surface import Surface
from natac.judge.covariates import Covariates, Features
from natac.judge.decisions import ActionValues, Ratios, Target
from natac.judge.models import Lean
from natac.models.stack import Examples, Regression

BANDWIDTH = 3.0
"""In standard deviations of z, times rows^(−1/(amounts + 4))."""
NEAR = 2 / 3
"""In bandwidths. With no z so near z*, the weights would only bridge a gap."""
REFERENCE_ROWS, SLICE_ROWS = 1500, 1000
LEAST_SPREAD = 0.2
"""Of a row's σ, as a share of the mean one."""


class JointBehaviour:
    def __init__(
        self, log: Log, covariates: Covariates, examples: Examples, rows: Rows, features: Features
    ) -> None:
        amounts, matrix = rows.amount, examples.matrix
        self.bandwidth = BANDWIDTH * log.rows ** (-1 / (amounts.shape[1] + 4))
        self._centres = [Regression(examples, x) for x in amounts.T]
        residuals = amounts - self.centres(matrix)
        self._spreads = [Regression(examples, abs(x)) for x in residuals.T]
        self._least = (
            LEAST_SPREAD * abs(residuals).mean(axis=0) + 1e-9 * abs(amounts).max() + 1e-100
        )
        scaled = residuals / self._spreads_in(matrix)
        variances, axes = np.linalg.eigh(scaled.T @ scaled / len(scaled))
        self._whitening = axes / np.sqrt(variances + 1e-6)
        drawn = np.random.default_rng(0).choice(
            len(rows), REFERENCE_ROWS, p=rows.mass / rows.mass.sum()
        )
        self.reference = (scaled @ self._whitening)[drawn]

    def centres(self, matrix: np.ndarray) -> np.ndarray:
        return np.column_stack([model(matrix) for model in self._centres])

    def _spreads_in(self, matrix: np.ndarray) -> np.ndarray:
        return np.maximum(np.column_stack([model(matrix) for model in self._spreads]), self._least)

    def __call__(self, rows: Rows, features: Features) -> "JointDecisions":
        usual = Usual(
            self.centres(features.matrix), self._spreads_in(features.matrix), self._whitening
        )
        return JointDecisions(self, usual, rows, features.matrix)


class Usual(NamedTuple):
    centre: np.ndarray
    spread: np.ndarray
    whitening: np.ndarray

    def residuals(self, amounts: np.ndarray) -> np.ndarray:
        return ((amounts - self.centre) / self.spread @ self.whitening).clip(-100, 100)


class JointDecisions:
    def __init__(
        self, behaviour: JointBehaviour, usual: Usual, rows: Rows, matrix: np.ndarray
    ) -> None:
        self.rows = rows
        self.matrix = matrix
        self.propensity: np.ndarray = np.ones(len(rows))
        self.covered: np.ndarray = np.ones((len(rows), 1))
        self.centre, self._usual, self._behaviour = usual.centre, usual, behaviour
        self.amounts = np.where(np.isnan(rows.amount), usual.centre, rows.amount)
        self._logged = usual.residuals(self.amounts)
        self._known: dict[tuple[bytes, float], tuple[np.ndarray, np.ndarray]] = {}

    def ratios(self, target: Target) -> Ratios:
        ratio, is_thin = self._weights(target, 1)
        assert target.amounts is not None
        wanted = self._usual.residuals(target.amounts) * ~is_thin[:, None]
        lean = Lean(wanted @ self._usual.whitening.T / self._usual.spread, self.centre)
        return Ratios(ratio * ~is_thin, 1.0 * is_thin, 1.0 * is_thin, lean)

    def steady_ratios(self, target: Target) -> np.ndarray:
        return self._weights(target, 2)[0].clip(-STEADY_RATIO, STEADY_RATIO)

    def single_action_ratios(self) -> np.ndarray:
        return self.covered

    def contrasts(self) -> np.ndarray:
        return self._logged.clip(-3, 3)

    def kernel_errors(
        self, target: Target, values: ActionValues, errors: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The bias goes with the bandwidth's square, so this much sharper a kernel halves it."""
        (ratio, is_thin), sharper = self._weights(target, 1), self._weights(target, 0.5**0.5)[0]
        return (ratio - sharper) * ~is_thin * (errors - values.taken), 0 * errors

    def fit(self, examples: Examples, errors: np.ndarray, target: Target) -> Surface:
        known = self.rows.complete
        return Surface(examples, errors[known], self.amounts[known], self.centre[known])

    def _weights(self, target: Target, widening: float) -> tuple[np.ndarray, np.ndarray]:
        assert target.amounts is not None
        if (key := (target.amounts.tobytes(), widening)) not in self._known:
            wanted, behaviour = self._usual.residuals(target.amounts), self._behaviour
            parts = (
                local_linear(
                    self._logged[x], wanted[x], behaviour.reference, widening * behaviour.bandwidth
                )
                for x in (slice(n, n + SLICE_ROWS) for n in range(0, len(wanted), SLICE_ROWS))
            )
            ratio, is_thin = map(np.concatenate, zip(*parts, strict=True))
            self._known[key] = ratio, is_thin
        return self._known[key]


def local_linear(
    logged: np.ndarray, wanted: np.ndarray, reference: np.ndarray, bandwidth: float
) -> tuple[np.ndarray, np.ndarray]:
    """Each row's ρ; and whether it is thin, with no z near z*, or with too large an E[ρ²]."""
    size = wanted.shape[1]
    distances = (reference**2).sum(axis=1) - 2 * wanted @ reference.T
    nearest = distances.min(axis=1, keepdims=True)
    kernel = np.exp(((nearest - distances) / (2 * bandwidth**2)).clip(-30).astype(np.float32))
    products = (reference[:, :, None] * reference[:, None]).reshape(len(reference), -1)
    total = kernel.sum(axis=1, keepdims=True, dtype=float)
    mean, second = np.hsplit(kernel @ np.hstack([reference, products]) / total, [size])
    covariance = second.reshape(-1, size, size) - mean[:, :, None] * mean[:, None]
    ridge = 0.01 * bandwidth**2 * np.eye(size)
    slope = np.linalg.solve(covariance + ridge, (wanted - mean)[..., None])[..., 0]

    gap, mean_kernel = nearest[:, 0] + np.vecdot(wanted, wanted), total[:, 0] / len(reference)
    own = np.exp(((gap - ((logged - wanted) ** 2).sum(axis=1)) / (2 * bandwidth**2)).clip(max=30))
    ratio = own / mean_kernel * (1 + np.vecdot(slope, logged - mean))
    square = (kernel**2).mean(axis=1) / mean_kernel**2 * (1 + np.vecdot(slope, wanted - mean))
    return ratio.clip(-LARGEST_RATIO, LARGEST_RATIO), (gap > (NEAR * bandwidth) ** 2) | (
        square > LARGEST_RATIO
    )
