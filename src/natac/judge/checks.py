"""What no interval can allow for. Each of these holds the verdict back, and says what to do."""

from collections.abc import Sequence

import numpy as np

from natac.episodes import Log
from natac.errors import typed
from natac.judge.assessment import Assessment
from natac.judge.balance import binned_columns, imbalances
from natac.judge.drift import drifts_far
from natac.judge.models import FoldModel
from natac.judge.sample import Weighted

MIN_GROUPS = 20
MIN_EFFECTIVE_ROWS = 20
IMBALANCED = 0.2
NOWHERE = 0.95
SURE_Z = 6.0
"""The statistic is a skewed sum of squares, and is taken for every column."""


def reason_to_hold_back(
    policy: Assessment, sample: Weighted, models: Sequence[FoldModel], decisive: bool
) -> str | None:
    setting, log = policy.setting, policy.setting.log
    if not all(model.converged for model in models):
        return "the solve for the policy's value did not converge: lower --gamma"
    if setting.is_past_reach:
        return (
            "no log can show what changes to several amounts add up to over "
            f"{log.horizon(setting.gamma):,.0f} steps, so try the policy in a simulator or on a "
            "few real episodes (or, if their effects fade within ten steps, say --gamma 0.9)"
        )
    if policy.overlap_is_poor:
        reason = f"the log barely has {policy.thin_share:.0%} of the policy's choices"
        if log.has_several_amounts or (log.amounts is not None and policy.thin_share > NOWHERE):
            reason += ", since no logged amounts in such states are near them"
        elif column := _cause(log, sample, covered=1.0):
            reason += f", since its actions follow {column!r} closely"
        return f"{reason}: try those choices on a random share of such rows, and log them"
    given = not setting.estimated_behaviour
    if given and (column := _least_balanced(log, sample, sample.probabilities, sample.covered)):
        column = _cause(log, sample, sample.covered) or column
        if log.randomised:
            return (
                f"{column!r} predicts the action, so the odds were not fixed: leave out "
                f"--randomised, or {typed('--ignore', column)} if it followed the action"
            )
        return (
            f"{column!r} still predicts the action under the given propensities: log the ones that "
            f"the actions were really drawn with, or {typed('--ignore', column)} if it followed "
            "the action"
        )
    if not policy.settled:
        return (
            "the estimate does not settle as the window grows: log what carries an action's effect "
            "to later steps, as a column of the state"
        )
    extrapolates = not setting.counted or log.amounts is not None
    if extrapolates and drifts_far(log, sample.rows, sample.probabilities, setting.gamma):
        return (
            "the policy's changes add up over dozens of steps, and may lead to states that the "
            "log lacks: try it in a simulator, or on a few real episodes"
        )
    if decisive and (log.groups < MIN_GROUPS or policy.effective_rows < MIN_EFFECTIVE_ROWS):
        return (
            f"too few episodes bear on it for the interval to be trusted: log {MIN_GROUPS} or more "
            "episodes or units that make the policy's choices"
        )
    return None


def _least_balanced(
    log: Log, sample: Weighted, probabilities: np.ndarray, covered: np.ndarray | float
) -> str | None:
    """The column that most predicts the action, with rows weighted for this policy, if any does."""
    columns = binned_columns(sample.rows, log.names)
    found = imbalances(
        columns, sample.rows, probabilities * covered, probabilities * sample.weights
    )
    return next((x.column for x in found if x.size > IMBALANCED and x.z > SURE_Z), None)


def _cause(log: Log, sample: Weighted, covered: np.ndarray | float) -> str | None:
    """The same with one distribution for all rows, so the policy's own columns get no blame."""
    is_open = (
        sample.rows.allowed if sample.rows.allowed.size else np.ones_like(sample.probabilities)
    )
    return _least_balanced(log, sample, sample.probabilities.mean(axis=0) * is_open, covered)
