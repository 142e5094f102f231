"""What the spread between groups cannot see. Each term has a name, and widens the interval."""

from typing import NamedTuple

import numpy as np

from natac.judge.intervals import Estimate
from natac.judge.scores import Tally

MODEL_ERROR = 0.75
"""Where both Q and the weights come from trees, their errors multiply into a bias. It reached 0.9
standard errors on the families that benchmarks/confounded_logs.py does not mark as held out."""
EXTRAPOLATION = 0.15
"""Over many steps a policy drifts to states that the log has few of, where V is extended in a
straight line. That overstated the gain by this share on the benchmark's slow effect."""
SETTLED_Z = 3.0
WINDOW_ROWS = 100
"""A window whose weights are worth fewer equal rows than this can't tell its own noise."""
DEPENDENT = 1.3
"""An id matters if grouping by it widens the interval by more than this factor."""


class Terms(NamedTuple):
    """Each is a half-width. They add in squares."""

    sampling: float
    cross_fitting: float = 0.0
    model_error: float = 0.0
    bounded_sample: float = 0.0
    extrapolation: float = 0.0
    window: float = 0.0
    unseen: float = 0.0
    logged_miss: float = 0.0
    repeated_id: float = 0.0
    rounding: float = 0.0
    smoothing: float = 0.0

    def reach(self, estimate: Estimate) -> np.ndarray:
        """Below and above. The first three terms grow with the noise, so they share its skew."""
        factor = np.linalg.norm(self[:3]) / self.sampling if self.sampling else 1.0
        return np.hypot(estimate.reach(float(factor)), np.linalg.norm(self[3:]))


class Window(NamedTuple):
    steps: int
    settled: bool
    drift: float
    """How far its neighbour moves the estimate beyond noise, or half of how far growing did: the
    growing may have been chance, or may not be over."""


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
    place += settled and place > 0
    neighbour = estimates[place + 1 if place + 1 < len(windows) else place - 1]
    drift = _beyond_noise(estimates[place].objection_of(neighbour), 1)
    moved = abs(estimates[place].value - estimates[0].value)
    return Window(windows[place], settled, max(drift, moved / 2))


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


def logged_miss(logged: Tally) -> float:
    """The counted model's error on the logged policy, whose return is known."""
    modelled = Estimate.mean(logged.by_group("start_values"), logged.by_group("starts"))
    return _beyond_noise(modelled.minus(logged.estimate()), 2)


def id_excess(plain: Estimate, by_id: Estimate) -> float:
    """What the margin lacks, if rows that share an id are not independent."""
    if by_id.standard_error <= DEPENDENT * plain.standard_error:
        return 0.0
    return float(np.sqrt(max(by_id.margin**2 - plain.margin**2, 0)))


def _beyond_noise(estimate: Estimate, z: float) -> float:
    return max(abs(estimate.value) - z * estimate.standard_error, 0.0)
