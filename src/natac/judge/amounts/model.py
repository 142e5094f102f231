"""As the boosted model, with Q at the policy's exact amounts and ratios from a kernel."""

from typing import NamedTuple

import numpy as np

from natac.episodes import Log, Rows
from natac.judge import parts
from natac.judge.amounts.cells import CELLS, Cells
from natac.judge.amounts.logger import AmountLogger, Usual
from natac.judge.amounts.outcome import ByAmount
from natac.judge.amounts.weights import Aim, Weigher
from natac.judge.basis import Basis
from natac.judge.bellman import Bellman, Solution
from natac.judge.boosted import SWEEPS, smallest_propensity, with_step
from natac.judge.design import Design, inner_folds
from natac.judge.linear import Examples
from natac.judge.models import Exact, Policy, Prediction, Predictions, of_taken, td_errors

RANKING_ROWS = 3000


class Seen(NamedTuple):
    """Some rows, with all that the models say of them whichever policy is judged."""

    rows: Rows
    features: np.ndarray
    usual: Usual
    chances: np.ndarray
    weigh: Weigher
    basis: np.ndarray

    @property
    def amounts(self) -> np.ndarray:
        return np.nan_to_num(self.rows.amount)


class Valuation(NamedTuple):
    solution: Solution
    advantages: ByAmount


class AmountModel:
    converged = True  # Its solves are direct.

    def __init__(
        self, log: Log, rows: Rows, policy: Policy, gamma: float, barred: np.ndarray
    ) -> None:
        assert log.amounts is not None
        self._log, self._levels, self._gamma, self._policy = log, log.amounts, gamma, policy
        self._design, known = Design(rows), rows.complete
        self._basis: Basis | None = None
        self._sweeps: list[tuple[ByAmount, float]] = []
        amounts, aim = rows.amount[known, 0], self._aim(rows)
        self._cells = Cells(amounts)
        features = self._features(self._design.training, rows, aim)
        examples = Examples(features, inner_folds(rows)).take(known)
        self._logger = AmountLogger(examples, amounts, self._cells)
        self.still_learning = self._logger.still_learning
        in_levels = np.zeros((len(self._cells), log.actions))
        np.add.at(in_levels, (self._cells.of(amounts), rows.action[known]), 1)
        self._in_levels = in_levels / np.maximum(in_levels.sum(axis=1, keepdims=True), 1)

        seen = self._see(rows, features)
        usual, ratio = seen.usual.take(known), seen.weigh.steady(aim)

        def evaluate(aim: Aim, ratio: np.ndarray) -> tuple[Valuation, np.ndarray]:
            solution, errors = self._solve(seen, aim, ratio)
            advantages = ByAmount(examples, errors[known], amounts, usual, self._cells)
            return Valuation(solution, advantages), errors

        if not log.one_step:
            away = (self._cells.place(seen.amounts[:, 0]) - seen.usual.centre) / seen.usual.reach
            contrasts = np.column_stack([ratio - 1, away.clip(-3, 3)])
            self._basis = Basis(rows, features, examples, contrasts, gamma)
            seen = seen._replace(basis=self._basis(rows, features))
            for _ in range(SWEEPS):
                sweep = evaluate(aim, ratio)[0].advantages
                spread = sweep(features, seen.usual, aim.mean).std()
                if spread > 1e-9 * max(map(abs, log.reward_range)):
                    self._sweeps.append((sweep, spread))
        self._valued, errors = evaluate(aim, ratio)

        self.action_values = np.where(barred, -np.inf, self._rank_levels(seen, errors))
        single = self._always_the_best(rows)
        # With no future, Q is the same under every policy.
        self._single = (
            self._valued if log.one_step else evaluate(single, seen.weigh.steady(single))[0]
        )
        self._logged = self._solve(seen, None, np.ones(len(rows)))[0]

    def _aim(self, rows: Rows) -> Aim:
        if isinstance(self._policy, Exact):
            return Aim(np.ones((len(rows), 1)), self._policy.amounts(rows)[:, None])
        return Aim(self._policy(rows), self._levels)

    def _features(self, design: np.ndarray, rows: Rows, aim: Aim) -> np.ndarray:
        """A user's rule may know the logger better than trees can learn it, so its amount is a
        column. A fitted policy's is not: it has seen the rows that these models learn from."""
        if isinstance(self._policy, Exact):
            own = self._cells.place(aim.amounts[:, 0]) * (6 / CELLS) - 3
            design = np.column_stack([design, own])
        return with_step(self._log, design, rows)

    def _always_the_best(self, rows: Rows) -> Aim:
        return Aim(np.ones((len(rows), 1)), self._levels[[self.action_values.argmax()]])

    def _see(self, rows: Rows, features: np.ndarray) -> Seen:
        usual, cell = self._logger.usual(features), self._cells.of(np.nan_to_num(rows.amount[:, 0]))
        chances = self._logger(features, usual)
        weigh = Weigher(self._cells, chances, cell, usual.reach, self._log.rows)
        basis = self._basis(rows, features) if self._basis else np.zeros((len(rows), 0))
        return Seen(rows, features, usual, chances, weigh, basis)

    def _basis_for(self, seen: Seen, aim: Aim | None) -> np.ndarray:
        """No aim stands for the logged policy."""
        features = seen.features
        swept = [
            (sweep(features, seen.usual, aim.mean) if aim else sweep.shared(features)) / spread
            for sweep, spread in self._sweeps
        ]
        return np.column_stack([seen.basis, *swept])

    def _solve(self, seen: Seen, aim: Aim | None, ratio: np.ndarray) -> tuple[Solution, np.ndarray]:
        """The solution, and its TD errors."""
        rows, basis = seen.rows, self._basis_for(seen, aim)
        solution = Bellman(basis, rows, rows.complete * ratio, self._gamma).solve(
            parts.starts(self._log, rows), parts.logged_visits(self._log, rows, self._gamma)
        )
        return solution, td_errors(rows, basis @ solution.value, self._gamma)

    def _rank_levels(self, seen: Seen, errors: np.ndarray) -> np.ndarray:
        """Each level's mean advantage, doubly robust, less its standard error."""
        advantages, known = self._valued.advantages, seen.rows.complete
        misses = (errors - advantages(seen.features, seen.usual, seen.amounts)[:, 0])[known]
        weights = seen.weigh.always(self._levels)[known]
        total = weights.sum(axis=0) + 1e-100
        effective_rows = total**2 / ((weights**2).sum(axis=0) + 1e-100)
        doubt = np.sqrt(misses @ misses / max(len(misses), 1) / effective_rows)
        some = slice(None, None, len(known) // RANKING_ROWS + 1)
        table = advantages(seen.features[some], seen.usual.take(some), self._levels)
        return table.mean(axis=0) + misses @ weights / total - doubt

    def predict(self, rows: Rows) -> Predictions:
        aim = self._aim(rows)
        seen = self._see(rows, self._features(self._design(rows), rows, aim))
        logged_visits = parts.logged_visits(self._log, rows, self._gamma)
        by_level = self._valued.advantages(seen.features, seen.usual, self._levels)

        def predict(aim: Aim, solution: Solution, advantages: ByAmount) -> Prediction:
            ratio, thin, unseen = seen.weigh(aim)
            basis, on_levels = self._basis_for(seen, aim), aim.amounts is self._levels
            table = by_level if on_levels else advantages(seen.features, seen.usual, aim.amounts)
            taken = advantages(seen.features, seen.usual, seen.amounts)[:, 0]
            errors = td_errors(rows, basis @ solution.value, self._gamma)
            excess = ratio - seen.weigh.by(self._cells.sharper_kernel, aim)
            across = seen.weigh.by(self._cells.jump, aim)
            return solution.predict(basis, logged_visits, rows.complete * ratio)._replace(
                taken=taken,
                expected=np.vecdot(aim.shares, table),
                thin=thin,
                unseen=unseen,
                smoothing=excess * (errors - taken),
                jump=across * (errors - advantages.shared(seen.features)),
            )

        basis = self._basis_for(seen, None)
        logged = self._logged.predict(basis, logged_visits, 1.0 * rows.complete)
        # The checks of balance go by levels, as they do for labels.
        chances, floor = seen.chances @ self._in_levels, smallest_propensity(self._log.actions)
        return Predictions(
            predict(aim, *self._valued),
            predict(self._always_the_best(rows), *self._single),
            logged._replace(lifetime=None),
            of_taken(chances, rows).clip(floor),
            (chances / floor).clip(0, 1),
            by_level,
        )
