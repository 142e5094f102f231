"""One policy's value and gains, with their intervals."""

from typing import NamedTuple

import numpy as np

from natac.episodes import Log
from natac.judge import widening
from natac.judge.counted import LARGEST_GAMMA
from natac.judge.intervals import Estimate
from natac.judge.scores import Tally
from natac.judge.unmodelled import is_past_reach
from natac.judge.widening import Terms

POOR_OVERLAP = 0.2
MOSTLY_THIN = 0.5
"""Counts of one or two rows are noisy, but the interval knows that, so more may be borne."""


class Setting(NamedTuple):
    log: Log
    gamma: float
    counted: bool
    estimated_behaviour: bool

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
    def weights_are_fitted(self) -> bool:
        is_modelled = not (self.counted or self.is_past_reach)
        return is_modelled and (self.estimated_behaviour or not self.log.one_step)

    @property
    def is_past_reach(self) -> bool:
        return is_past_reach(self.log, self.gamma)


class Refit(NamedTuple):
    """How the saved policy stands to the folds' policies, which are the ones that are scored."""

    cross_fitted: bool = False
    gain: float = 0.0
    thin_share: float = 0.0


class Assessment:
    def __init__(
        self,
        setting: Setting,
        tally: Tally,
        curve: tuple[Tally, Tally] | None,
        refit: Refit = Refit(),  # noqa: B008
        logged: "Assessment | None" = None,
    ) -> None:
        """`curve` is a sample's scores by the models, and by models of a quarter of their rows.
        Without `logged`, this is the logged policy, whose own returns need no allowances."""
        self.setting, self.tally, self._refit = setting, tally, refit
        first = tally.estimate()
        rounding = setting.precision(tally.mean("visits", "starts")) * abs(first.value)
        # Where outcomes have no noise, a window can differ surely, and yet by next to nothing.
        noise = first.minus(logged.tally.estimate()).standard_error if logged else 0.0
        self.window, self.settled = widening.choose_window(tally, noise + rounding)
        self.value = float(np.clip(self._estimate().value, *setting.possible_values))
        self.effective_rows = tally.effective_rows(self.window)
        self._curve = [x.estimate(self.window) for x in curve or ()]
        self._imbalance = widening.imbalance(tally, self.window) * setting.estimated_behaviour

        never_logged = 0.0 if setting.counted else widening.shortfall(tally)
        thin, unseen = (
            max(tally.mean(x, "visits") + refit.thin_share, never_logged)
            for x in ("thin_visits", "unseen_visits")
        )
        self.thin_share = min(thin, 1.0)
        most_thin = MOSTLY_THIN if setting.counted else POOR_OVERLAP
        self.overlap_is_poor = unseen > POOR_OVERLAP or thin > most_thin
        by_noise = not setting.counted or self.overlap_is_poor
        self._own = Terms(
            rare_outcomes=widening.rare_outcomes(tally) if logged else 0.0,
            unseen=widening.unseen_risk(tally, unseen, by_noise),
            smoothing=widening.smoothing(tally),
            rounding=rounding,
        )
        if logged and setting.is_past_reach:
            self._own = Terms(unseen=float(np.ptp(setting.possible_values)) * 2)

    def _estimate(self, other: "Assessment | None" = None, grouping: int = 0) -> Estimate:
        own = self.tally.estimate(self.window, grouping)
        return own.minus(other._estimate(None, grouping)) if other else own

    def _widest(self, other: "Assessment | None") -> Estimate:
        """Among the log's own groups, and those by each id that matters."""
        groupings = range(1 + len(self.setting.log.names.ids))
        return max((self._estimate(other, x) for x in groupings), key=lambda x: x.margin)

    def terms(self, other: "Assessment | None" = None) -> Terms:
        """Of the value, or of the gain over `other`."""
        both = [self, other] if other else [self]
        curve = list(map(Estimate.minus, self._curve, other._curve)) if other else self._curve
        return Terms(*np.linalg.norm([x._own for x in both], axis=0).tolist())._replace(
            sampling=self._widest(other).margin,
            # Each fold's policy learned from the rows that score the others. At worst that doubles
            # the variance, and the worst case is the one that matters: when nothing can be gained.
            cross_fitting=self._estimate(other).margin * any(x._refit.cross_fitted for x in both),
            bias=widening.bias(*curve) if curve else 0.0,
            imbalance=self._imbalance - (other._imbalance if other else 0),
            refit=self._refit.gain,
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
