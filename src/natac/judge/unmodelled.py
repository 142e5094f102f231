"""Where a log can't judge a policy at all, so that only the logged policy's value is estimated."""

import numpy as np

from natac.episodes import Log, Rows
from natac.judge import parts
from natac.judge.drift import SLOW_STEPS
from natac.judge.models import Prediction, Predictions


def is_past_reach(log: Log, gamma: float) -> bool:
    """Several amounts are changed at every step, so after a few steps no logged episode is like the
    policy's. All the rest would be the models' word, which nothing could check."""
    return log.has_several_amounts and log.horizon(gamma) >= SLOW_STEPS


class Unmodelled:
    """It gives any policy the logged returns, which get an interval of all that is possible."""

    action_values, converged = np.zeros(1), True

    def __init__(self, log: Log, gamma: float) -> None:
        self._log, self._gamma = log, gamma

    def predict(self, rows: Rows) -> Predictions:
        visits, ones = parts.logged_visits(self._log, rows, self._gamma), np.ones((len(rows), 1))
        logged = Prediction(np.zeros(len(rows)), visits, 1.0 * rows.complete)
        policy = logged._replace(thin=1.0)
        return Predictions(policy, policy, logged, ones[:, 0], ones, 0 * ones, lambda _: policy)
