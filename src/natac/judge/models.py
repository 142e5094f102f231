"""What the judge asks of a policy, and of its models of a log."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from natac.episodes import Rows
from natac.logs.amounts import Grid

Policy = Callable[[Rows], np.ndarray]
"""From rows to probabilities (rows, actions). It may look only at what was known before acting."""
STILL_MISSED = 1 / (4**0.25 - 1)
"""A squared error, as a multiple of what four times the rows took off it, if it falls as their
fourth root. That is the rate for a function of six columns that is known only to be Lipschitz."""


@dataclass(frozen=True)
class Exact:
    """A policy that gives each row an amount, on a level or not. The nearest has probability 1.
    Without a grid it gives several, as (rows, amounts)."""

    amounts: Callable[[Rows], np.ndarray]
    grid: Grid | None

    def __call__(self, rows: Rows) -> np.ndarray:
        if not self.grid:
            return np.ones((len(rows), 1))
        return np.eye(len(self.grid.levels))[self.grid.codes(self.amounts(rows))]


class Prediction(NamedTuple):
    """What the models say of one policy on some rows. The arrays have an entry for each row."""

    value: np.ndarray
    """V(s)"""
    visits: np.ndarray
    """The policy's discounted visits to s, for each logged row at s."""
    ratio: np.ndarray
    """ρ = π(a|s)/π_b(a|s), and 0 where the row's outcome is not known."""
    taken: np.ndarray | float = 0.0
    """Q(s, a) − V(s)"""
    expected: np.ndarray | float = 0.0
    """Σπ·Q(s, ·) − V(s)"""
    own_share: np.ndarray | float = 0.0
    """The share of Q(s, a) that came from this very row."""
    thin: np.ndarray | float = 0.0
    """The policy's probability of actions that the log barely has in such a state."""
    unseen: np.ndarray | float = 0.0
    """The part of its probability that no ratio accounts for."""
    restart: float = 0.0
    """The share of all visits that follow a cut, and so have no logged row before them."""
    lifetime: "Lifetime | None" = None
    smoothing: np.ndarray | float = 0.0
    """Where nearby amounts stand in for the policy's: how far a sharper kernel moves the score."""
    jump: np.ndarray | float = 0.0
    """On average, how far Q jumps at the policy's amount."""
    lean: "Lean | None" = None

    def take(self, rows: np.ndarray) -> "Prediction":
        """Of rows that stand alone."""
        return self._replace(
            **{key: x[rows] for key, x in self._asdict().items() if isinstance(x, np.ndarray)}
        )


class Lean(NamedTuple):
    """With several amounts, ρ ≈ 1 + slope·(a − centre). Both are (rows, amounts)."""

    slope: np.ndarray
    centre: np.ndarray
    outcome: np.ndarray | float = 0.0
    """r + γ·V(s') as the state foretells it, whatever the amounts."""

    def confounding(self, poorer: "Lean") -> np.ndarray:
        """What passes for an effect where both regressions on the state miss the same thing, going
        by what more rows taught them. Poorer ratios would not show it: they take the misfit for
        noise, and so flatten the slope."""
        moved = np.vecdot(self.slope, self.centre - poorer.centre)
        return STILL_MISSED * moved * (self.outcome - poorer.outcome)


class Lifetime(NamedTuple):
    """The policy's value if every step paid the same, scaled to be 1 at the start."""

    value: np.ndarray
    pay: float
    start_value: float
    """The model's own V at the start, which the lifetime rescales."""


class Predictions(NamedTuple):
    policy: Prediction
    single_action: Prediction
    logged: Prediction
    propensity: np.ndarray
    """Of the logged action: given, or estimated."""
    covered: np.ndarray
    """(rows, actions): 1 where the log has tried the action in such a state, down to 0."""
    advantages: np.ndarray
    """(rows, actions): the judged policy's Q(s, ·) − V(s)"""
    always: Callable[[int], Prediction]
    """Of always taking one action."""


class FoldModel(Protocol):
    """Speaks of the rows of one fold."""

    action_values: np.ndarray
    """How good it is always to take each action, as the other folds see it. −∞ if barred."""
    converged: bool

    def predict(self, rows: Rows) -> Predictions: ...


def always(action: int, actions: int) -> Policy:
    """Where the action is closed, any open one is as likely as another."""

    def probabilities(rows: Rows) -> np.ndarray:
        chosen = np.tile(np.arange(actions) == action, (len(rows), 1))
        if rows.allowed.shape[1]:
            chosen = np.where(rows.allowed[:, [action]], chosen, rows.allowed)
        return chosen / chosen.sum(axis=1, keepdims=True)

    return probabilities


def td_errors(
    rows: Rows, value: np.ndarray, gamma: float, reward: float | None = None
) -> np.ndarray:
    """δ = r + γ·V(s') − V(s), and 0 where the outcome is not known."""
    paid = rows.reward if reward is None else reward
    return rows.complete * (paid + gamma * rows.linked * np.roll(value, -1) - value)


def of_taken(table: np.ndarray, rows: Rows) -> np.ndarray:
    """From (rows, actions), the entry of each row's logged action."""
    return table[np.arange(len(rows)), rows.action]


class WithRegressionsOf:
    """A model's V and visits, with another's ratios and advantages."""

    def __init__(self, model: FoldModel, other: FoldModel) -> None:
        self._model, self._other = model, other
        self.action_values, self.converged = model.action_values, model.converged

    def predict(self, rows: Rows) -> Predictions:
        own, theirs = self._model.predict(rows), self._other.predict(rows)

        def mixed(first: Prediction, second: Prediction) -> Prediction:
            if first.lean and second.lean:
                return first._replace(expected=first.expected + first.lean.confounding(second.lean))
            return first._replace(ratio=second.ratio, taken=second.taken, expected=second.expected)

        return own._replace(
            policy=mixed(own.policy, theirs.policy),
            single_action=mixed(own.single_action, theirs.single_action),
            always=lambda action: mixed(own.always(action), theirs.always(action)),
        )
