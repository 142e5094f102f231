"""The judge's models where states are few: the counted MDP, solved exactly.

Counts can't overfit beyond a row's share of its own cell, and that share is known. So they come
from the very rows that they score, and each row's spread is taken as if it had been left out.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.linalg import lu_factor, lu_solve
from scipy.sparse.linalg import gmres

from natac.episodes import Log, Rows
from natac.judge import parts
from natac.judge.counts import States, Sums, row_weights
from natac.judge.models import Policy, Prediction, Predictions, always

RIDGE = 0.5
"""The pull of each Q to its state's logged mean, in rows. With none, a pair whose only row returns
to its own state would trap the policy."""
LARGEST_GAMMA = 1 - 1e-6
"""At 1, a policy that never ends has no value."""
THIN_ROWS = 3
DIRECT_STATES = 1500
RANKED_ACTIONS = 30


class Solved(NamedTuple):
    """For one policy. The tables are (states, actions)."""

    probabilities: np.ndarray
    value: np.ndarray
    advantages: np.ndarray
    visits: np.ndarray


class Counted:
    """An MDP. A state with no rows goes on as the average row does."""

    def __init__(self, sums: Sums, gamma: float) -> None:
        self.sums, self.given_gamma, self.converged = sums, gamma, True
        self.gamma = min(gamma, LARGEST_GAMMA)
        self.by_state = sums.mass.sum(axis=1)
        self.divisor = np.where(self.by_state > 0, self.by_state, 1)
        self.logged = sums.mass / self.divisor[:, None]
        self.trust = sums.rows / (sums.rows + RIDGE)
        per_weight = 1 / np.maximum(sums.weight, 1e-300)
        self.reward = sums.reward * per_weight
        self.flow = sparse.csr_array(sums.flow * per_weight.reshape(-1, 1))

    def solve(self, probabilities: np.ndarray, starts: np.ndarray) -> Solved:
        system, rewards = self._system(probabilities)
        value, visits = (x[:-1] for x in self._solve(system, rewards, np.append(starts, 0)))
        q = self.reward + self.gamma * (self.flow @ value).reshape(probabilities.shape)
        q = self.trust * q + (1 - self.trust) * np.vecdot(self.logged, q)[:, None]
        return Solved(probabilities, value, q - value[:, None], visits)

    def _system(self, probabilities: np.ndarray) -> tuple[Any, np.ndarray]:
        """I − γP and r, with one more state that stands for the average row."""
        trusted, (size, actions) = probabilities * self.trust, probabilities.shape
        mix = trusted + (1 - trusted.sum(axis=1, keepdims=True)) * self.logged
        average = self.sums.mass / max(self.by_state.sum(), 1)
        entries = mix.ravel(), np.arange(mix.size), np.arange(size + 1) * actions
        mixing = sparse.vstack(
            [sparse.csr_array(entries), sparse.csr_array(average.reshape(1, -1))]
        )
        to_average = sparse.csr_array(np.append(self.by_state == 0, False)[:, None])
        onward = sparse.hstack([self.gamma * mixing @ self.flow, to_average])
        return sparse.csc_array(sparse.eye_array(size + 1) - onward), mixing @ self.reward.ravel()

    def _solve(self, system: Any, rewards: np.ndarray, starts: np.ndarray) -> list[np.ndarray]:
        """The values, and from the transpose the visits."""
        if not self.flow.nnz:  # With no future, only the states without rows lead anywhere.
            onward = sparse.eye_array(len(rewards)) - system
            return [rewards + onward @ rewards, starts + onward.T @ starts]
        if len(rewards) <= DIRECT_STATES:
            factors = lu_factor(system.toarray())
            return [lu_solve(factors, rewards), lu_solve(factors, starts, trans=1)]
        solved = [
            gmres(matrix, target, rtol=1e-8, restart=50, maxiter=100)
            for matrix, target in ((system, rewards), (system.T, starts))
        ]
        self.converged &= not any(unconverged for _, unconverged in solved)
        return [solution for solution, _ in solved]


def rank_actions(log: Log, states: States, sums: Sums, gamma: float) -> np.ndarray:
    """The value of always taking each action, less its standard error, by the spread of Q."""
    mdp, values = Counted(sums, gamma), np.full(log.actions, -np.inf)
    counts, starts = sums.rows.sum(axis=0), sums.starts / max(sums.starts.sum(), 1)
    for action in np.argsort(-counts, stable=True)[: None if log.one_step else RANKED_ACTIONS]:
        solved = mdp.solve(always(action, log.actions)(states.examples), starts)
        weights = solved.visits[:, None] * solved.probabilities
        noise = np.sum(sums.rows * solved.advantages**2) / max(counts.sum(), 1)
        standard_error = np.sqrt(noise * np.sum(weights**2 / (sums.rows + RIDGE)))
        values[action] = starts @ solved.value - standard_error
    return values


class Valued:
    """One policy in the MDP that was counted on some folds."""

    def __init__(self, states: States, mdp: Counted, policy: Policy) -> None:
        self.mdp, self.solved = mdp, mdp.solve(policy(states.examples), mdp.sums.starts)
        probabilities, visits = self.solved.probabilities, self.solved.visits
        seen = mdp.by_state > 0
        # Visits to a state with no rows can't be charged to any row there, so all share them.
        lost = visits[~seen].sum() / max(visits[seen].sum(), 1e-300)
        self._thin = np.vecdot(probabilities, mdp.sums.rows < THIN_ROWS) + lost
        self._unseen = np.vecdot(probabilities, mdp.sums.rows == 0) + lost
        self._restart = mdp.sums.cut_rows / max(mdp.by_state.sum(), 1)

    def propensity(self, rows: Rows, state: np.ndarray) -> np.ndarray:
        """Given propensities are rescaled to agree with the counts in each state and action."""
        cell = state, rows.action
        weight = self.mdp.sums.weight[cell] / self.mdp.divisor[state]
        return np.where(rows.complete, weight / np.maximum(row_weights(rows), 1e-300), 1)

    def predict(self, rows: Rows, state: np.ndarray) -> Prediction:
        mdp, solved, cell = self.mdp, self.solved, (state, rows.action)
        by_state = mdp.divisor[state]
        own_share = rows.complete * mdp.trust[cell] / (by_state * self.propensity(rows, state))
        return Prediction(
            value=solved.value[state],
            visits=solved.visits[state] / by_state,
            ratio=solved.probabilities[cell] * own_share * by_state,
            taken=solved.advantages[cell],
            own_share=(own_share * rows.weight.prod(axis=1)).clip(0, 0.9),
            thin=self._thin[state],
            unseen=self._unseen[state],
            restart=self._restart,
        )


class CountedModel:
    def __init__(
        self,
        log: Log,
        states: States,
        policy: Valued,
        single_action: Valued,
        values: np.ndarray,
        each_action: Callable[[int], Valued],
    ) -> None:
        self._log, self._states, self.action_values = log, states, values
        self._each_action = each_action
        self._policy, self._single_action, mdp = policy, single_action, policy.mdp
        self._after_cuts = mdp.solve(mdp.logged, mdp.sums.cuts)
        self.converged = mdp.converged and single_action.mdp.converged

    def predict(self, rows: Rows) -> Predictions:
        state, mdp = self._states.index(rows), self._policy.mdp
        # The logged policy gets its own returns. The model only finishes those that were cut.
        visits = parts.logged_visits(self._log, rows, mdp.given_gamma)
        visits = visits + self._after_cuts.visits[state] / mdp.divisor[state]
        return Predictions(
            self._policy.predict(rows, state),
            self._single_action.predict(rows, state),
            Prediction(self._after_cuts.value[state], visits, 1.0 * rows.complete),
            self._policy.propensity(rows, state),
            1.0 * (mdp.sums.rows[state] > 0),
            self._policy.solved.advantages[state],
            lambda action: self._each_action(action).predict(rows, state),
        )
