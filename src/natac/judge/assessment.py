"""One policy's value and gains, with their widened intervals."""

from typing import NamedTuple

import numpy as np

from natac.episodes import Log
from natac.judge import widening
from natac.judge.counted import LARGEST_GAMMA
from natac.judge.intervals import Estimate
from natac.judge.scores import Tally
from natac.judge.widening import EXTRAPOLATION, MODEL_ERROR, Terms

POOR_OVERLAP = 0.2
MOSTLY_THIN = 0.5
"""Counts of one or two rows are noisy, but the interval knows that, so more may be borne."""


class Setting(NamedTuple):
    log: Log
    gamma: float
    counted: bool
    estimated_logger: bool
    sampled_share: float
    """Of the log's rows, those that trees were fitted on."""

    @property
    def possible_values(self) -> tuple[float, float]:
        """What the logged rewards could add up to."""
        low, high = self.log.reward_range
        horizon = 1.0 if self.log.one_step else 1 / max(1 - self.gamma, 1e-6)
        return min(low, low * horizon), max(high, high * horizon)

    def precision(self, steps: float) -> float:
        """Of a value. A solve loses digits with each step, and counts take γ = 1 as just less."""
        return 1e-12 if self.log.one_step else steps * (1e-8 + max(self.gamma - LARGEST_GAMMA, 0))

    @property
    def weights_from_trees(self) -> bool:
        return not self.counted and (self.estimated_logger or not self.log.one_step)


class Assessment:
    def __init__(
        self,
        setting: Setting,
        tally: Tally,
        cross_fitted: bool = False,
        logged: "Assessment | None" = None,
    ) -> None:
        """Without `logged`, this is the logged policy, whose own returns need no allowances."""
        self.setting, self.tally, self.cross_fitted = setting, tally, cross_fitted
        first = tally.estimate()
        rounding = setting.precision(tally.mean("visits", "starts")) * abs(first.value)
        # Where outcomes have no noise, a window can differ surely, and yet by next to nothing.
        noise = first.minus(logged.tally.estimate()).standard_error if logged else 0.0
        self.window, self.settled, drift = widening.choose_window(tally, noise + rounding)
        self.value = float(np.clip(self._estimate().value, *setting.possible_values))
        self.effective_rows = tally.effective_rows(self.window)

        never_logged = 0.0 if setting.counted else widening.shortfall(tally)
        self.thin_share = min(max(tally.mean("thin_visits", "visits"), never_logged), 1.0)
        unseen_share = max(tally.mean("unseen_visits", "visits"), never_logged)
        most_thin = MOSTLY_THIN if setting.counted else POOR_OVERLAP
        self.overlap_is_poor = unseen_share > POOR_OVERLAP or self.thin_share > most_thin
        by_noise = not setting.counted or self.overlap_is_poor
        self._modelled = logged is not None and setting.weights_from_trees
        self._logged_value = logged.value if logged else self.value
        self._biases = Terms(
            sampling=0.0,
            window=drift if self._modelled else 0.0,
            unseen=widening.unseen_risk(tally, unseen_share, by_noise),
            logged_miss=widening.logged_miss(logged.tally) if logged and setting.counted else 0.0,
            rounding=rounding,
            smoothing=widening.smoothing(tally),
        )

    def _estimate(self, other: "Assessment | None" = None, grouping: int = 0) -> Estimate:
        own = self.tally.estimate(self.window, grouping)
        return own.minus(other._estimate(None, grouping)) if other else own

    def id_excess(self, other: "Assessment | None") -> dict[str, float]:
        return {
            name: widening.id_excess(self._estimate(other), self._estimate(other, grouping))
            for grouping, name in enumerate(self.setting.log.names.ids, 1)
        }

    def terms(self, other: "Assessment | None" = None) -> Terms:
        """Of the value, or of the gain over `other`."""
        both, margin = [self, other] if other else [self], self._estimate(other).margin
        model_error = MODEL_ERROR * margin * self._modelled
        gain = self.value - (other.value if other else self._logged_value)
        drifts = self._modelled and not self.setting.log.one_step
        return Terms(*np.linalg.norm([x._biases for x in both], axis=0).tolist())._replace(
            sampling=margin,
            # Each fold's policy learned from the rows that score the others. At worst that doubles
            # the variance, and the worst case is the one that matters: when nothing can be gained.
            cross_fitting=margin * any(x.cross_fitted for x in both),
            model_error=model_error,
            # More rows shrink the noise, but not the errors of models that never saw them.
            bounded_sample=model_error * float(np.sqrt(1 / self.setting.sampled_share - 1)),
            extrapolation=EXTRAPOLATION * abs(gain) * drifts,
            repeated_id=max(self.id_excess(other).values(), default=0.0),
        )

    def interval(self) -> dict[str, float]:
        return self._interval(None, self.value, *self.setting.possible_values)

    def gain_over(self, other: "Assessment") -> dict[str, float]:
        lowest, highest = self.setting.possible_values
        return self._interval(other, self.value - other.value, lowest - highest, highest - lowest)

    def _interval(
        self, other: "Assessment | None", value: float, lowest: float, highest: float
    ) -> dict[str, float]:
        """An estimate past what is possible is moved back, and keeps its whole reach."""
        below, above = self.terms(other).reach(self._estimate(other))
        return {
            "value": value,
            "low": float(max(value - below, lowest)),
            "high": float(min(value + above, highest)),
        }
