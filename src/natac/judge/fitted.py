"""The judge's models where states are many: regressions, fitted on the other folds.

Each sweep of fitted Q evaluation looks one step further, and a long episode would need hundreds.
Here the models of a few sweeps join the features of a Bellman equation, which is solved outright.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from natac.episodes import Log, Rows
from natac.judge import parts
from natac.judge.amounts.decisions import AmountBehaviour
from natac.judge.basis import Basis
from natac.judge.bellman import Bellman, Solution
from natac.judge.covariates import Covariates
from natac.judge.decisions import ActionValues, Decisions, Target
from natac.judge.labels import LabelBehaviour
from natac.judge.models import Exact, Policy, Prediction, Predictions, always, td_errors

SWEEPS = 2
RANKING_ROWS = 3000


class Seen(NamedTuple):
    """Some rows, with all that the models say of them whichever policy is judged."""

    decisions: Decisions
    basis: np.ndarray
    sweeps: list[tuple[ActionValues, float]]
    """Each sweep's TD errors, and their spread."""

    def basis_for(self, target: Target | None) -> np.ndarray:
        """No target stands for the logged policy."""
        swept = [
            (values.under(target, roughly=True) if target else values.shared) / spread
            for values, spread in self.sweeps
        ]
        return np.column_stack([self.basis, *swept])


class Valuation(NamedTuple):
    solution: Solution
    advantages: Callable[..., ActionValues]


class FittedModel:
    converged = True  # Its solves are direct.

    def __init__(
        self,
        log: Log,
        rows: Rows,
        covariates: Covariates,
        policy: Policy,
        gamma: float,
        barred: np.ndarray,
    ) -> None:
        self._log, self._covariates, self._policy, self._gamma = log, covariates, policy, gamma
        self._basis: Basis | None = None
        self._sweeps: list[tuple[Callable[..., ActionValues], float]] = []
        features, known = covariates(rows), rows.complete
        complete = rows.take(known), features.take(known)
        examples = covariates.examples(*complete)
        kind = AmountBehaviour if covariates.cells else LabelBehaviour
        self._behaviour = kind(log, covariates, examples, *complete)
        decisions, target = self._behaviour(rows, features), self._target(rows)
        seen = Seen(decisions, np.zeros((len(rows), 0)), [])

        def evaluate(target: Target) -> tuple[Valuation, np.ndarray]:
            solution, errors = self._solve(seen, target)
            return Valuation(solution, decisions.fit(examples, errors, target)), errors

        if not log.one_step:
            contrasts = np.column_stack(
                [decisions.steady_ratios(target) - 1, decisions.contrasts()]
            )
            self._basis = Basis(
                rows, features.matrix, covariates.columns, examples, contrasts, gamma
            )
            seen = seen._replace(basis=self._basis(rows, features.matrix))
            for _ in range(SWEEPS):
                values = (sweep := evaluate(target)[0].advantages)(decisions)
                if (spread := values.taken.std()) > 1e-6 * max(map(abs, log.reward_range)):
                    self._sweeps.append((sweep, spread))
                    seen.sweeps.append((values, spread))
        self._valued, errors = evaluate(target)

        some = slice(None, None, len(rows) // RANKING_ROWS + 1)
        table = self._valued.advantages(self._behaviour(rows.take(some), features.take(some))).table
        residuals = errors - self._valued.advantages(decisions).taken
        self.action_values = np.where(barred, -np.inf, _rank_actions(decisions, table, residuals))
        # With no future, Q is the same under every policy.
        self._single = self._valued if log.one_step else evaluate(self._always_the_best(rows))[0]
        self._logged = self._solve(seen, None)[0]

    def _target(self, rows: Rows) -> Target:
        amounts = self._policy.amounts(rows) if isinstance(self._policy, Exact) else None
        return Target(self._policy(rows), amounts)

    def _always_the_best(self, rows: Rows) -> Target:
        best, levels = int(self.action_values.argmax()), self._log.amounts
        amounts = None if levels is None else np.full(len(rows), levels[best])
        return Target(always(best, self._log.actions)(rows), amounts)

    def _solve(self, seen: Seen, target: Target | None) -> tuple[Solution, np.ndarray]:
        """The solution, and its TD errors."""
        rows, basis = seen.decisions.rows, seen.basis_for(target)
        ratio = rows.complete * (seen.decisions.steady_ratios(target) if target else 1.0)
        solution = Bellman(basis, rows, ratio, self._gamma).solve(
            parts.starts(self._log, rows), parts.logged_visits(self._log, rows, self._gamma)
        )
        return solution, td_errors(rows, basis @ solution.value, self._gamma)

    def predict(self, rows: Rows) -> Predictions:
        features = self._covariates(rows)
        decisions = self._behaviour(rows, features)
        basis = self._basis(rows, features.matrix) if self._basis else np.zeros((len(rows), 0))
        seen = Seen(decisions, basis, [(sweep(decisions), x) for sweep, x in self._sweeps])
        logged_visits = parts.logged_visits(self._log, rows, self._gamma)
        models = {self._valued.advantages, self._single.advantages}
        values = {model: model(decisions) for model in models}

        def predict(target: Target, valuation: Valuation) -> Prediction:
            ratio, thin, unseen = decisions.ratios(target)
            own, basis = values[valuation.advantages], seen.basis_for(target)
            found = valuation.solution.predict(basis, logged_visits, rows.complete * ratio)
            errors = td_errors(rows, found.value, self._gamma)
            smoothing, jump = decisions.kernel_errors(target, own, errors)
            return found._replace(
                taken=own.taken,
                expected=own.under(target),
                thin=thin,
                unseen=unseen,
                smoothing=smoothing,
                jump=jump,
            )

        logged = self._logged.predict(seen.basis_for(None), logged_visits, 1.0 * rows.complete)
        return Predictions(
            predict(self._target(rows), self._valued),
            predict(self._always_the_best(rows), self._single),
            logged._replace(lifetime=None),
            decisions.propensity,
            decisions.covered,
            values[self._valued.advantages].table,
        )


def _rank_actions(decisions: Decisions, table: np.ndarray, residuals: np.ndarray) -> np.ndarray:
    """Each action's mean advantage, doubly robust, less its standard error."""
    known = decisions.rows.complete
    residuals, weights = residuals[known], decisions.single_action_ratios()[known]
    total = weights.sum(axis=0) + 1e-100
    effective_rows = total**2 / ((weights**2).sum(axis=0) + 1e-100)
    error = np.sqrt(residuals @ residuals / max(len(residuals), 1) / effective_rows)
    return table.mean(axis=0) + residuals @ weights / total - error
