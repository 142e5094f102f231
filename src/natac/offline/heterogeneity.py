"""Whether rows differ in their best action. Where the log does not show it, all get the same."""

import numpy as np
from scipy.special import expit

PRIOR_ODDS = 8.0
"""Against a difference. Set on trials with one best arm, and the tuning tasks of tables.py."""


def credence(z: float) -> float:
    """The weight that the differences get, from a statistic that is standard normal without any.
    It is their posterior probability, with exp(z²/2) as the Bayes factor."""
    return float(expit(max(z, 0) ** 2 / 2 - np.log(PRIOR_ODDS)))
