"""Any policy on a table's columns, seen as a policy on one simulator's spaces."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from copy import copy
from typing import Any

import gymnasium as gym
import numpy as np
import polars as pl

from natac.errors import NatacError, warn
from natac.logs.labels import Labels
from natac.logs.observations import ObservationColumns
from natac.logs.tables import find_column
from natac.policies.actions import Actions, discrete_actions, is_one_amount
from natac.policies.contract import Observed, Policy
from natac.policies.sampling import Categorical


class InSimulator(Policy):
    """It reads one observation at a time."""

    def __init__(self, table_policy: Any, note: Callable[..., None], env: gym.Env) -> None:
        self.policy, self.note = table_policy, note
        self.greedy_by_default = table_policy.greedy_by_default
        self.actions = Actions(env.action_space)
        self._match_actions(env.action_space)
        self.layout = ObservationColumns(env.observation_space)
        self.columns = match_columns(self.policy.state_columns, self.layout.names)

    @abstractmethod
    def _match_actions(self, space: gym.Space) -> None: ...

    def read(self, given: Any, mask: Any) -> Observed:
        values = np.concatenate(self.layout.flatten(given))[None, self.columns]
        states, flags = self.policy.schema.states_of(values), self.actions.read_given_mask(mask, 1)
        self.note(states, flags)
        return Observed(states, flags, single=True)

    def on_tables(self) -> Any:
        return self.policy

    def in_simulator(self, env: gym.Env) -> Any:
        return self.policy.in_simulator(env)


class Choosing(InSimulator):
    """Among all the environment's actions, or for a Box among the policy's own levels."""

    def _match_actions(self, space: gym.Space) -> None:
        labels = self.policy.actions
        self.choices: Sequence[Any]
        if is_one_amount(space):
            self.choices, self.places = _in_box(labels, space), list(range(len(labels)))
        else:
            self.choices = discrete_actions(space, "A policy from fit")
            self.places = [Labels(self.choices).code(label) for label in labels]
        if len(self.choices) <= max(self.places):
            raise NatacError(
                f"The policy's actions {self.policy.actions[:10]} are not this environment's "
                f"{space}: give the environment that the log came from."
            )

    def step(self, memory: Any, observations: Any, mask: np.ndarray) -> tuple[Categorical, Any]:
        return self.policy.among(len(self.choices), self.places, memory, observations, mask)

    def decode(self, samples: np.ndarray, single: bool) -> Any:
        return copy(self.choices[samples[0]])  # An environment may change its array in place.


class Dosing(InSimulator):
    """Several amounts, as the entries of a Box in their order."""

    def _match_actions(self, space: gym.Space) -> None:
        count = len(self.policy.actions)
        if not self.actions.continuous == self.actions.sample_size == count:
            raise NatacError(
                f"The policy gives {count} amounts, and this environment takes {space}: give the "
                "environment that the log came from."
            )

    def step(self, memory: Any, observations: Any, mask: np.ndarray) -> tuple[Any, Any]:
        return self.policy.step(memory, observations, mask)

    def decode(self, samples: np.ndarray, single: bool) -> Any:
        return self.actions.each(self.actions.samples_of(samples))[0]


def _in_box(labels: list[Any], space: gym.spaces.Box) -> list[np.ndarray]:
    """The labels as the space's actions, without those that are no amounts within its bounds."""
    amounts = pl.Series(labels, strict=False).cast(pl.Float64, strict=False).to_numpy()
    low, high = float(space.low.item()), float(space.high.item())
    slack = 1e-6 * abs(amounts)
    fit = (amounts + slack >= low) & (amounts - slack <= high)
    fit &= (amounts == amounts.round()) | (space.low.dtype.kind == "f")
    return [np.full(space.shape, x, space.dtype) for x in amounts[fit].clip(low, high)]


def match_columns(wanted: list[str], offered: list[str]) -> list[int]:
    found = [find_column(offered, name) for name in wanted]
    if all(found):
        return [offered.index(str(name)) for name in found]
    if len(wanted) != len(offered) or any(found):
        raise NatacError(
            f"The policy acts on {', '.join(wanted)}, but the environment gives "
            f"{', '.join(offered)}: fit on columns with those names."
        )
    if len(wanted) > 1:
        warn(f"The observation's entries are taken to be {', '.join(wanted)}, in that order.")
    return list(range(len(wanted)))
