"""What the spread between groups cannot see. Each term has a name, and widens the interval."""

from typing import NamedTuple

import numpy as np

from natac.judge.intervals import Estimate
from natac.judge.scores import Tally

REFIT = 0.2
"""A learner's regret is about c/n. On the log's own rows the saved policy then seems 2.5·c/n better
than the folds' policies do on held-out rows, and it is 0.5·c/n better."""
Z = 1.96
SETTLED_Z = 3.0
WINDOW_ROWS = 100
"""A window whose weights are worth fewer equal rows than this can't tell its own noise."""


class Terms(NamedTuple):
    """Half-widths. They add in squares, but for the last three, which move one end each."""

    sampling: float = 0.0
    cross_fitting: float = 0.0
    rare_outcomes: float = 0.0
    unseen: float = 0.0
    smoothing: float = 0.0
    rounding: float = 0.0
    bias: float = 0.0
    """Positive if the estimate may be too high."""
    imbalance: float = 0.0
    """Likewise."""
    refit: float = 0.0

    def reach(self, estimate: Estimate) -> np.ndarray:
        """Below and above. The first two terms grow with the noise, so they share its skew."""
        doubling = np.hypot(1, self.cross_fitting / estimate.margin) if estimate.margin else 1.0
        # An id only stretches the interval: its values' uneven sizes are no noise in the divisor.
        by_id = max(self.sampling**2 - estimate.margin**2, 0) ** 0.5
        others = np.linalg.norm([by_id, *self[2:-3]])
        noise = np.hypot(estimate.reach(float(doubling)), others)
        biases = np.array([self.bias, self.imbalance, -self.refit])
        return noise + np.array([biases.clip(0).sum(), -biases.clip(max=0).sum()])


class Window(NamedTuple):
    steps: int
    settled: bool


def choose_window(tally: Tally, negligible: float) -> Window:
    """Lepski's rule: the shortest window that no longer one contradicts. It tends to stop too soon,
    so once a window has been contradicted it goes one further, if there is one to go to."""
    windows = [x for x in tally.windows if x == 1 or tally.effective_rows(x) >= WINDOW_ROWS]
    estimates = list(map(tally.estimate, windows))

    def is_contradicted(place: int) -> bool:
        gaps = map(estimates[place].objection_of, estimates[place + 1 :])
        return any(_beyond_noise(gap, SETTLED_Z) and abs(gap.value) > negligible for gap in gaps)

    place = next(place for place in range(len(windows)) if not is_contradicted(place))
    settled = place == 0 or place + 1 < len(windows)
    return Window(windows[place + (settled and place > 0)], settled)


def bias(whole: Estimate, quarter: Estimate) -> float:
    """How far the estimate rises when the models learn from a quarter of their rows. If their bias
    falls as the root of the rows, or faster, no more than that is left. A quarter can also give
    wild weights, so the shift is a posterior mean, under a prior as wide as the interval."""
    shift, prior = whole.objection_of(quarter), (2 * whole.margin) ** 2
    return shift.value * prior / (prior + shift.standard_error**2 + 1e-300)


def imbalance(tally: Tally, window: int) -> float:
    """No action can sway an earlier reward. So if the ratios go with an episode's earlier
    residuals, a lasting cause is left in both. Each ratio in the window adds that covariance."""
    found = Estimate.mean(tally.by_group("placebo"), tally.by_group("starts"))
    return window * _shrunk(found) / (tally.mean("later_visits", "visits") or 1)


def shortfall(tally: Tally) -> float:
    """Ratios average 1. What they surely lack is the policy's share of choices never logged."""
    rows = tally.by_group("rows")
    missing = Estimate.mean(rows - tally.by_group("ratios"), rows)
    return _beyond_noise(missing, 2) if missing.value > 0 else 0.0


def unseen_risk(tally: Tally, share: float, by_noise: bool) -> float:
    """A share of the policy's visits has no rows. Each could be off by as much as outcomes vary, or
    without `by_noise` by as much as actions differ where they can be compared."""
    noise = tally.mean("squared_errors", "rows") - tally.mean("errors", "rows") ** 2
    spread = noise if by_noise else tally.mean("squared_advantages", "rows")
    return share * tally.mean("visits", "starts") * float(np.sqrt(max(spread, 0)))


def smoothing(tally: Tally) -> float:
    """The bias from letting nearby amounts stand in for the policy's. Halving the kernel's width
    takes away half of it or more. But at a jump, as at a round price, every kernel is on both
    sides, and the log can't say which of them the amount itself is on."""
    starts = tally.by_group("starts")
    moved, jump = (Estimate.mean(tally.by_group(x), starts) for x in ("smoothing", "jump"))
    return max(2 * _beyond_noise(moved, 1), _beyond_noise(jump, 2))


def rare_outcomes(tally: Tally) -> float:
    """The rows that stand for the policy may by luck lack a rare outcome that the others show, and
    then seem to have little noise. So their variance is raised towards that of all rows, by no more
    than Wilson's interval allows an outcome that was never seen."""
    weights, squares = (tally.mean(x, "starts") for x in ("weights", "squared_weights"))
    pooled = squares * tally.mean("squared_residuals", "rows")
    starts = max(tally.by_group("starts").sum(), 1)
    lacking = (pooled - tally.mean("weighted_squares", "starts")) / starts
    one_row = tally.largest_residual * squares / max(weights, 1e-300) / starts
    return Z * min(max(lacking, 0) ** 0.5, Z * one_row)


def _shrunk(estimate: Estimate) -> float:
    """By James and Stein's rule, so that noise alone adds little."""
    value, error = estimate.value, estimate.standard_error
    return value - error**2 / value if abs(value) > error else 0.0


def _beyond_noise(estimate: Estimate, z: float) -> float:
    return max(abs(estimate.value) - z * estimate.standard_error, 0.0)
