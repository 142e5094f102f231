"""The judge's models where states are many: regressions, fitted on the other folds.

Each sweep of fitted Q evaluation looks one step further, and a long episode would need hundreds.
Here the models of a few sweeps join the features of a Bellman equation, which is solved outright.
"""

from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from natac.episodes import Log, Rows
from natac.judge import parts
from natac.judge.amounts.decisions import AmountBehaviour
from natac.judge.amounts.joint import JointBehaviour
from natac.judge.basis import Basis
from natac.judge.bellman import Bellman, Solution
from natac.judge.covariates import Covariates
from natac.judge.decisions import ActionValues, Decisions, Target
from natac.judge.labels import LabelBehaviour
from natac.judge.models import Exact, Policy, Prediction, Predictions, always, td_errors
from natac.models.moments import mean_of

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


class Behaviour:
    """What one fold's models share, whichever policy and outcome they are for."""

    def __init__(self, log: Log, rows: Rows, covariates: Covariates) -> None:
        self.rows, self.covariates, features = rows, covariates, covariates(rows)
        complete = rows.take(rows.complete), features.take(rows.complete)
        self.examples = covariates.examples(*complete)
        kind: Any = AmountBehaviour if covariates.cells else LabelBehaviour
        kind = JointBehaviour if log.has_several_amounts else kind
        self._model = kind(log, covariates, self.examples, *complete)
        self.decisions = self._model(rows, features)
        some = slice(None, None, len(rows) // RANKING_ROWS + 1)
        self.some = self._model(rows.take(some), features.take(some))
        self._latest: tuple[bytes, Decisions] | None = None

    def __call__(self, rows: Rows) -> Decisions:
        """The same rows come again for each outcome, so the latest are kept."""
        key = b"".join(x.tobytes() for x in (rows.position, rows.step, rows.group, rows.action))
        if not self._latest or self._latest[0] != key:
            self._latest = key, self._model(rows, self.covariates(rows))
        return self._latest[1]


class FittedModel:
    converged = True  # Its solves are direct.

    def __init__(
        self,
        log: Log,
        behaviour: Behaviour,
        rows: Rows,
        policy: Policy,
        gamma: float,
        barred: np.ndarray | None,
    ) -> None:
        """The `rows` are the behaviour's, with the outcome in question as their reward. Without
        `barred`, no single action is sought."""
        self._log, self._behaviour, self._policy, self._gamma = log, behaviour, policy, gamma
        self._basis: Basis | None = None
        self._sweeps: list[tuple[Callable[..., ActionValues], float]] = []
        self._rows, examples, decisions = rows, behaviour.examples, behaviour.decisions
        self._seen, target = Seen(decisions, np.zeros((len(rows), 0)), []), self._target(rows)

        def evaluate(target: Target) -> tuple[Valuation, np.ndarray]:
            solution, errors = self._solve(target)
            return Valuation(solution, decisions.fit(examples, errors, target)), errors

        if not log.one_step:
            contrasts = np.column_stack(
                [decisions.steady_ratios(target) - 1, decisions.contrasts()]
            )
            columns = behaviour.covariates.columns
            self._basis = Basis(rows, decisions.matrix, columns, examples, contrasts, gamma)
            self._seen = self._seen._replace(basis=self._basis(rows, decisions.matrix))
            for _ in range(SWEEPS):
                values = (sweep := evaluate(target)[0].advantages)(decisions)
                if (spread := values.taken.std()) > 1e-6 * max(map(abs, log.reward_range)):
                    self._sweeps.append((sweep, spread))
                    self._seen.sweeps.append((values, spread))
        self._valued, errors = evaluate(target)
        self._logged = self._solve(None)[0]
        self._solve_always = cache(lambda action: self._solve(self._always(action, rows))[0])

        self._single, self.action_values = None, np.zeros(log.actions)
        if barred is not None:
            table = self._valued.advantages(behaviour.some).table
            residuals = errors - self._valued.advantages(decisions).taken
            ranked = _rank_actions(decisions, mean_of(table, behaviour.some.rows.mass), residuals)
            self.action_values = np.where(barred, -np.inf, ranked)
            best = self._always(int(self.action_values.argmax()), rows)
            # With no future, Q is the same under every policy.
            self._single = self._valued if log.one_step else evaluate(best)[0]

    def _target(self, rows: Rows) -> Target:
        amounts = self._policy.amounts(rows) if isinstance(self._policy, Exact) else None
        return Target(self._policy(rows), amounts)

    def _always(self, action: int, rows: Rows) -> Target:
        return Target(always(action, self._log.actions)(rows))

    def _solve(self, target: Target | None) -> tuple[Solution, np.ndarray]:
        """The solution, and its TD errors."""
        rows, basis, decisions = self._rows, self._seen.basis_for(target), self._seen.decisions
        ratio = rows.complete * (decisions.steady_ratios(target) if target else 1.0)
        solution = Bellman(basis, rows, ratio * rows.mass, self._gamma).solve(
            parts.starts(self._log, rows) * rows.mass,
            parts.logged_visits(self._log, rows, self._gamma),
        )
        return solution, td_errors(rows, basis @ solution.value, self._gamma)

    def predict(self, rows: Rows) -> Predictions:
        decisions = self._behaviour(rows)
        basis = self._basis(rows, decisions.matrix) if self._basis else np.zeros((len(rows), 0))
        seen = Seen(decisions, basis, [(sweep(decisions), x) for sweep, x in self._sweeps])
        logged_visits = parts.logged_visits(self._log, rows, self._gamma)
        values = cache(lambda model: model(decisions))

        def predict(target: Target, valuation: Valuation) -> Prediction:
            ratio, thin, unseen, lean = decisions.ratios(target)
            own, basis = values(valuation.advantages), seen.basis_for(target)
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
                lean=lean and lean._replace(outcome=found.value + own.shared),
            )

        def predict_always(action: int) -> Prediction:
            """With V and visits of its own, and the judged policy's advantages."""
            solution = self._valued.solution if self._log.one_step else self._solve_always(action)
            return predict(self._always(action, rows), self._valued._replace(solution=solution))

        policy, best = predict(self._target(rows), self._valued), int(self.action_values.argmax())
        logged = self._logged.predict(seen.basis_for(None), logged_visits, 1.0 * rows.complete)
        return Predictions(
            policy,
            predict(self._always(best, rows), self._single) if self._single else policy,
            logged._replace(lifetime=None),
            decisions.propensity,
            decisions.covered,
            values(self._valued.advantages).table,
            predict_always,
        )


def _rank_actions(decisions: Decisions, modelled: np.ndarray, residuals: np.ndarray) -> np.ndarray:
    """Each action's mean advantage, doubly robust, less its standard error."""
    known = decisions.rows.complete
    residuals, mass = residuals[known], decisions.rows.mass[known]
    weights = decisions.single_action_ratios()[known]
    total = mass @ weights + 1e-100
    effective_rows = total**2 / (mass @ weights**2 + 1e-100)
    error = np.sqrt(mean_of(residuals**2, mass) / effective_rows)
    return modelled + mass * residuals @ weights / total - error
