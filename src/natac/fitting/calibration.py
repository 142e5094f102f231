"""Setting the budgets that the learner's critics go by, so that the bounds hold by the judge's.

A critic says well where an action costs most, and poorly what a policy costs in all: it is shrunk,
and the policy seeks out its errors. So the level comes from the judge's cross-fitted estimate of
the folds' policies, and the budgets are moved until that is one standard error inside each bound.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from natac import progress
from natac.errors import NatacError
from natac.fitting.bounds import LOGGED, Bound, actions_out_of_bounds
from natac.fitting.constraints import Constraints, Learned
from natac.fitting.hearing import Hearing
from natac.judge.bench import Answer
from natac.policies.tables.fitted import FittedPolicy

STEPS = 6
CLOSE = 0.25
"""In standard errors."""
CLEAR_Z = 2.0


class Trial(NamedTuple):
    """Some policies under some budgets. The arrays have an entry for each bound."""

    caps: np.ndarray
    policies: list[FittedPolicy]
    excess: np.ndarray
    """Over the bound, by the judge."""
    used: np.ndarray
    """Of the budget, by the learner."""
    worth: float


class Calibrated(NamedTuple):
    saved: Constraints
    by_fold: Constraints
    barred: set[int]
    """The actions that would break a bound if everyone got them."""


class Calibration:
    def __init__(
        self, hearing: Hearing, bounds: Sequence[Bound], saved: Learned, by_fold: Sequence[Learned]
    ) -> None:
        self._hearing, self._bounds, self._saved, self._by_fold = hearing, bounds, saved, by_fold
        self._windows: list[int] = []
        self._factors = hearing.outcome_scale * np.array([bound.sign for bound in bounds])

    def __call__(self, asked: Constraints) -> Calibrated:
        """It refuses bounds that can't be met."""
        free, full = np.full(len(self._bounds), np.inf), replace(asked, depth=None)
        progress.report("setting prices")
        self._judge([x.under(replace(full, caps=free)) for x in self._by_fold])
        aims, slopes = self._aims(full, self._try(full, free))
        trial = self._solve(partial(self._try, full), free, aims, slopes)
        if asked.depth:
            trial = self._solve(partial(self._try, asked), trial.caps, aims, slopes)
        if not self._hearing.log.one_step and (asked.depth or np.isfinite(trial.caps).any()):
            # In episodes a change is known only to first order, and this one was large.
            self._judge(trial.policies)
            trial = self._solve(partial(self._try, asked), trial.caps, aims, slopes)
        if np.any(trial.excess > CLEAR_Z * self._noise):
            self._refuse(asked, trial, aims)

        # The saved policy has seen every row's noise, so it is set beside the folds' by Q alone.
        offset = trial.excess - self._modelled(self._probabilities(trial.policies))

        def try_saved(caps: np.ndarray) -> Trial:
            policy = self._saved.under(replace(asked, caps=caps))
            table = self._hearing.on_rows(policy)(self._answers[0].weighted.rows)
            return Trial(
                caps, [policy], offset + self._modelled(table), *self._saved.account(policy)
            )

        saved = self._solve(try_saved, trial.caps, aims, slopes)
        barred = (
            actions_out_of_bounds(bound, answer, self._hearing.outcome_scale)
            for bound, answer in zip(self._bounds, self._answers, strict=True)
        )
        return Calibrated(
            replace(asked, caps=saved.caps), replace(asked, caps=trial.caps), set().union(*barred)
        )

    def _judge(self, policies: Sequence[FittedPolicy]) -> None:
        hearing = self._hearing
        on_rows = list(map(hearing.on_rows, policies))
        questions = [hearing.about_outcome(x.place(hearing.log), on_rows) for x in self._bounds]
        self._answers: list[Answer] = hearing.bench.answers(questions, rough=True)
        # The first policies stray furthest, so their windows serve all. A change would be a jump.
        self._windows = self._windows or [answer.policy.window for answer in self._answers]
        pairs = zip(self._bounds, self._answers, self._windows, strict=True)
        self._excess, self._noise = np.transpose(
            [x.excess(y, hearing.outcome_scale, n) for x, y, n in pairs]
        )

    def _probabilities(self, policies: Sequence[FittedPolicy]) -> np.ndarray:
        rows = self._answers[0].weighted.rows
        table = np.zeros((len(rows), self._hearing.log.actions))
        for fold, policy in enumerate(policies):
            table[rows.fold == fold] = self._hearing.on_rows(policy)(rows.take(rows.fold == fold))
        return table

    def _changes(self, policies: Sequence[FittedPolicy]) -> tuple[np.ndarray, np.ndarray]:
        """In the excess, from that of the policies last judged; and their standard errors."""
        table = self._probabilities(policies)
        changes, errors = np.transpose([x.weighted.gain_of(table) for x in self._answers])
        return self._factors * changes, abs(self._factors) * errors

    def _modelled(self, table: np.ndarray) -> np.ndarray:
        return self._factors * [x.weighted.modelled_gain_of(table) for x in self._answers]

    def _try(self, asked: Constraints, caps: np.ndarray) -> Trial:
        policies = [x.under(replace(asked, caps=caps)) for x in self._by_fold]
        used, worth = zip(*map(Learned.account, self._by_fold, policies), strict=True)
        excess = self._excess + self._changes(policies)[0]
        return Trial(caps, policies, excess, np.mean(used, axis=0), float(np.mean(worth)))

    def _aims(self, full: Constraints, free: Trial) -> tuple[np.ndarray, np.ndarray]:
        """The excess to aim for, and how fast it moves with the budget. Where no price is seen to
        move an outcome, a price would give up the gain for noise, so the aim is ∞."""
        aims, slopes = np.full(len(free.caps), np.inf), np.ones(len(free.caps))
        for n, noise in enumerate(self._noise):
            thrifty = self._try(full, np.where(np.arange(len(aims)) == n, -np.inf, np.inf))
            reach, saving = free.excess[n] - thrifty.excess[n], free.used[n] - thrifty.used[n]
            least = thrifty.excess[n]
            if saving > 0 and reach > CLEAR_Z * self._changes(thrifty.policies)[1][n]:
                # Where the margin is out of reach, half of what is within it.
                aims[n], slopes[n] = max(-noise, least / 2, least), reach / saving
            else:  # It is as low as it gets, and other prices must not raise it.
                aims[n] = max(free.excess[n], 0) + CLEAR_Z * noise
        return aims, slopes

    def _solve(
        self,
        attempt: Callable[[np.ndarray], Trial],
        caps: np.ndarray,
        aims: np.ndarray,
        slopes: np.ndarray,
    ) -> Trial:
        """By secant steps. Of the trials within the aims, the one that the learner values most."""
        close, trials = CLOSE * self._noise, [attempt(caps)]
        for _ in range(STEPS - 1):
            last = trials[-1]
            gaps = last.excess - aims
            is_over, has_room = gaps > close, np.isfinite(last.caps) & (gaps < -close)
            is_stuck = len(trials) > 1 and np.allclose(last.used, trials[-2].used, 1e-3, 0)
            if not is_over.any() and (is_stuck or not has_room.any()):
                break
            if len(trials) > 1:
                moved, rise = last.used - trials[-2].used, last.excess - trials[-2].excess
                secants = np.divide(rise, moved, out=slopes.copy(), where=moved != 0)
                slopes = secants.clip(slopes / 2, 2 * slopes)
            start = np.where(is_over, np.minimum(last.caps, last.used), last.caps)
            trials.append(attempt(start - np.where(is_over | has_room, gaps / slopes, 0)))
        return min(
            trials, key=lambda x: (np.sum(((x.excess - aims) / close - 1).clip(0)), -x.worth)
        )

    def _refuse(self, asked: Constraints, trial: Trial, aims: np.ndarray) -> None:
        n = int(np.argmax(trial.excess / self._noise))
        bound, logged = self._bounds[n], self._hearing.outcome_scale * self._answers[n].logged.value
        best = (logged if bound.level == LOGGED else bound.level) + bound.sign * trial.excess[n]
        digits = max(-int(np.floor(np.log10(max(self._noise[n], abs(best) / 1000)))), 0)
        others = ["the other bounds"] * (len(aims) > 1) + ["--limit"] * bool(asked.limits)
        others += ["--depth"] * bool(asked.depth)
        raise NatacError(
            f"{bound} can't be met: the {'lowest' if bound.sign > 0 else 'highest'} mean that this "
            f"log supports{' under ' * bool(others)}{' and '.join(others)} is about "
            f"{best:z.{digits}f}, and the logged policy's is {logged:z.{digits}f}; ease the bound."
        )
