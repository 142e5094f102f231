"""Any policy on a table's columns, seen as a policy on one simulator's spaces."""

from collections.abc import Callable
from typing import Any

import gymnasium as gym
import numpy as np

from natac.errors import NatacError, warn
from natac.logs.labels import Labels
from natac.logs.observations import ObservationColumns
from natac.logs.tables import find_column
from natac.policies.actions import Actions, discrete_actions
from natac.policies.contract import Observed, Policy
from natac.policies.sampling import Categorical


class InSimulator(Policy):
    """It reads one observation at a time, and chooses among all the environment's actions."""

    def __init__(self, table_policy: Any, note: Callable[..., None], env: gym.Env) -> None:
        self.policy, self.note = table_policy, note
        self.choices = discrete_actions(env.action_space, "A policy from fit")
        self.actions = Actions(env.action_space)
        self.places = [Labels(self.choices).code(label) for label in self.policy.actions]
        if len(self.choices) in self.places:
            raise NatacError(
                f"The policy's actions {self.policy.actions[:10]} are not this environment's "
                f"{env.action_space}: give the environment that the log came from."
            )
        self.layout = ObservationColumns(env.observation_space)
        self.columns = _match_columns(self.policy.state_columns, self.layout.names)

    def step(self, memory: Any, observations: Any, mask: np.ndarray) -> tuple[Categorical, Any]:
        return self.policy.among(len(self.choices), self.places, memory, observations, mask)

    def read(self, given: Any, mask: Any) -> Observed:
        values = np.concatenate(self.layout.flatten(given))[None, self.columns]
        states, flags = self.policy.schema.states_of(values), self.actions.read_given_mask(mask, 1)
        self.note(states, flags)
        return Observed(states, flags, single=True)

    def decode(self, samples: np.ndarray, single: bool) -> int:
        return self.choices[samples[0]]

    def on_tables(self) -> Any:
        return self.policy

    def in_simulator(self, env: gym.Env) -> Any:
        return self.policy.in_simulator(env)


def _match_columns(wanted: list[str], offered: list[str]) -> list[int]:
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
