"""What the estimator needs to know of the actions, whether they are labels or amounts."""

from collections.abc import Callable
from typing import NamedTuple, Protocol

import numpy as np

from natac.episodes import Rows
from natac.judge.models import Lean
from natac.models.stack import Examples


class Target(NamedTuple):
    """What a policy does on some rows."""

    probabilities: np.ndarray
    """(rows, actions)"""
    amounts: np.ndarray | None = None
    """Each row's own, where they need not be on the actions' levels."""


class Ratios(NamedTuple):
    """As in `Prediction`."""

    ratio: np.ndarray
    thin: np.ndarray
    unseen: np.ndarray
    lean: Lean | None = None


class ActionValues(Protocol):
    """A model of Q, on some rows."""

    shared: np.ndarray
    """The part that is the same for every action."""

    @property
    def taken(self) -> np.ndarray: ...

    @property
    def table(self) -> np.ndarray:
        """(rows, actions)"""

    def under(self, target: Target, roughly: bool = False) -> np.ndarray:
        """Σπ·Q(s, ·)"""


class Decisions(Protocol):
    """Some rows, as the model of the behaviour policy sees them."""

    rows: Rows
    matrix: np.ndarray
    propensity: np.ndarray
    covered: np.ndarray

    def ratios(self, target: Target) -> Ratios: ...

    def steady_ratios(self, target: Target) -> np.ndarray:
        """Capped ones, to fit V and the visits with."""

    def single_action_ratios(self) -> np.ndarray:
        """(rows, actions): for each policy that always does one thing."""

    def contrasts(self) -> np.ndarray:
        """(rows, a few): ways in which the action departs from what is usual in its state."""

    def kernel_errors(
        self, target: Target, values: ActionValues, errors: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """`Prediction`'s `smoothing` and `jump`."""

    def fit(
        self, examples: Examples, errors: np.ndarray, target: Target
    ) -> Callable[..., ActionValues]:
        """Regress the complete rows' errors on state and action. It is called with `Decisions`."""
