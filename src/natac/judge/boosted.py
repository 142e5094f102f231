"""The judge's models where states are many: boosted trees, fitted on the other folds.

Each sweep of fitted Q evaluation looks one step further, and a long episode would need hundreds.
Here the trees of a few sweeps join the features of a Bellman equation, which is solved outright.
"""

from typing import NamedTuple

import numpy as np

from natac.episodes import Log, Rows
from natac.judge import parts
from natac.judge.basis import Basis
from natac.judge.bellman import Bellman, Solution
from natac.judge.design import Design, inner_folds
from natac.judge.linear import Examples
from natac.judge.models import Policy, Prediction, Predictions, always, of_taken, td_errors
from natac.judge.regression import ByAction, Logger

SWEEPS = 2
CONTRASTED_ACTIONS = 4


def smallest_propensity(actions: int) -> float:
    """An estimate below this is not trusted: the action counts as barely tried there."""
    return min(0.01, 0.1 / actions)


def with_step(log: Log, features: np.ndarray, rows: Rows) -> np.ndarray:
    if log.one_step:
        return features
    return np.column_stack([features, np.log1p(rows.step) * (not log.continuing)])


class Seen(NamedTuple):
    """Some rows, with all that the models say of them whichever policy is judged."""

    rows: Rows
    features: np.ndarray
    propensity: np.ndarray
    covered: np.ndarray
    basis: np.ndarray
    sweeps: list[np.ndarray]
    """Each sweep's TD errors as (rows, actions), scaled."""

    def ratio(self, shares: np.ndarray | None) -> np.ndarray:
        """No shares stand for the logged policy."""
        own = 1.0 if shares is None else of_taken(shares, self.rows) / self.propensity
        return self.rows.complete * own

    def basis_for(self, shares: np.ndarray | None) -> np.ndarray:
        swept = [x.mean(axis=1) if shares is None else np.vecdot(shares, x) for x in self.sweeps]
        return np.column_stack([self.basis, *swept])


class Valuation(NamedTuple):
    policy: Policy
    solution: Solution
    advantages: ByAction


class BoostedModel:
    converged = True  # Its solves are direct.
    still_learning = False

    def __init__(
        self, log: Log, rows: Rows, policy: Policy, gamma: float, barred: np.ndarray
    ) -> None:
        self._log, self._gamma, self._design = log, gamma, Design(rows)
        self._basis: Basis | None = None
        self._sweeps: list[tuple[ByAction, float]] = []
        features, known = with_step(log, self._design.training, rows), rows.complete
        examples = Examples(features, inner_folds(rows)).take(known)
        action, shares = rows.action[known], policy(rows)
        logged_shares = np.bincount(action, minlength=log.actions) / len(rows)
        priority = shares.mean(axis=0) + 0.1 * logged_shares

        def evaluate(shares: np.ndarray, priority: np.ndarray) -> tuple[Solution, ByAction]:
            solution, errors = self._solve(seen, shares)
            return solution, ByAction(examples, errors[known], action, priority)

        self._logger = None if rows.propensity.shape[1] else Logger(examples, action, priority)
        seen = self._see(rows, features)
        if not log.one_step:
            commonest = np.argsort(-logged_shares, stable=True)[:CONTRASTED_ACTIONS]
            ratios = [
                seen.ratio(x) for x in (shares, *(always(a, log.actions)(rows) for a in commonest))
            ]
            self._basis = Basis(rows, features, examples, np.column_stack(ratios) - 1, gamma)
            seen = seen._replace(basis=self._basis(rows, features))
            for _ in range(SWEEPS):
                table = (sweep := evaluate(shares, priority)[1])(features)
                if table.std() > 1e-9 * max(map(abs, log.reward_range)):
                    self._sweeps.append((sweep, table.std()))
                    seen.sweeps.append(table / table.std())
        self._policy = Valuation(policy, *evaluate(shares, priority))

        self.action_values = np.where(barred, -np.inf, self._rank_actions(seen, shares))
        is_best = np.arange(log.actions) == self.action_values.argmax()
        single = always(int(is_best.argmax()), log.actions)
        # With no future, Q is the same under every policy.
        own = self._policy[1:] if log.one_step else evaluate(single(rows), 1.0 * is_best)
        self._single_action, self._logged = Valuation(single, *own), self._solve(seen, None)[0]

    def _see(self, rows: Rows, features: np.ndarray) -> Seen:
        if self._logger:
            logger, floor = (
                self._logger(features, rows.allowed),
                smallest_propensity(self._log.actions),
            )
            propensity, covered = of_taken(logger, rows).clip(floor), (logger / floor).clip(0, 1)
        else:
            propensity, covered = rows.propensity[:, 0], np.ones((len(rows), 1))
        basis = self._basis(rows, features) if self._basis else np.zeros((len(rows), 0))
        sweeps = [sweep(features) / spread for sweep, spread in self._sweeps]
        return Seen(rows, features, propensity, covered, basis, sweeps)

    def _solve(self, seen: Seen, shares: np.ndarray | None) -> tuple[Solution, np.ndarray]:
        """The solution, and its TD errors."""
        rows, basis = seen.rows, seen.basis_for(shares)
        ratio = seen.ratio(shares).clip(0, 1 / smallest_propensity(self._log.actions))
        solution = Bellman(basis, rows, ratio, self._gamma).solve(
            parts.starts(self._log, rows), parts.logged_visits(self._log, rows, self._gamma)
        )
        return solution, td_errors(rows, basis @ solution.value, self._gamma)

    def _rank_actions(self, seen: Seen, shares: np.ndarray) -> np.ndarray:
        """Each action's mean advantage, doubly robust, less its standard error."""
        rows, size = seen.rows, self._log.actions
        table, known = self._policy.advantages(seen.features), rows.complete
        errors = td_errors(rows, seen.basis_for(shares) @ self._policy.solution.value, self._gamma)
        misses = (errors - of_taken(table, rows))[known]
        action, weights = rows.action[known], 1 / seen.propensity[known]
        total = np.bincount(action, weights, size) + 1e-100
        effective_rows = total**2 / (np.bincount(action, weights**2, size) + 1e-100)
        doubt = np.sqrt(misses @ misses / max(len(misses), 1) / effective_rows)
        return table.mean(axis=0) + np.bincount(action, weights * misses, size) / total - doubt

    def predict(self, rows: Rows) -> Predictions:
        seen = self._see(rows, with_step(self._log, self._design(rows), rows))
        logged_visits = parts.logged_visits(self._log, rows, self._gamma)
        valuations = self._policy, self._single_action
        tables = {model: model(seen.features) for model in {x.advantages for x in valuations}}

        def predict(policy: Policy, solution: Solution, advantages: ByAction) -> Prediction:
            shares, table = policy(rows), tables[advantages]
            found = solution.predict(seen.basis_for(shares), logged_visits, seen.ratio(shares))
            return found._replace(
                taken=of_taken(table, rows),
                expected=np.vecdot(shares, table),
                thin=(shares * (seen.covered < 1)).sum(axis=1),
                unseen=(shares * (1 - seen.covered)).sum(axis=1),
            )

        logged = self._logged.predict(seen.basis_for(None), logged_visits, seen.ratio(None))
        return Predictions(
            predict(*self._policy),
            predict(*self._single_action),
            logged._replace(lifetime=None),
            seen.propensity,
            seen.covered,
            tables[self._policy.advantages],
        )
