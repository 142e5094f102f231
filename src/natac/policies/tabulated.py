"""Any policy on Gymnasium's spaces, seen as a policy on the columns that `collect` writes."""

from typing import Any

import numpy as np
import polars as pl
from gymnasium import spaces

from natac.episodes import States
from natac.errors import NatacError
from natac.logs.cells import FLAGS, Numbers, Spelling
from natac.logs.labels import Labels
from natac.logs.observations import ObservationColumns
from natac.logs.schema import Schema
from natac.logs.tables import Table, require
from natac.policies.actions import discrete_actions
from natac.policies.contract import Policy
from natac.policies.sampling import Categorical
from natac.policies.tables import NEEDED, TablePolicy


class OnTables(TablePolicy):
    def __init__(self, policy: Policy, observed: spaces.Space, acted: spaces.Space) -> None:
        self.policy, self.layout = policy, ObservationColumns(observed)
        self.greedy_by_default = policy.greedy_by_default
        quantities, ids = self.layout.names, {}
        if isinstance(observed, spaces.Discrete):
            quantities, ids = [], {quantities[0]: Labels(discrete_actions(observed, "An id"))}
        actions = Labels(discrete_actions(acted, "A table"))
        self.schema = Schema(quantities, ids, actions, False, Spelling("point", ","))

    def step(self, memory: Any, states: States, mask: np.ndarray) -> tuple[Categorical, Any]:
        if (states.categories >= [len(known) for known in self.schema.categories.values()]).any():
            raise NatacError(
                f"A state does not fit the space {self.layout.space}: "
                "give rows from the environment that the policy was trained on."
            )
        observations = self.layout.observations(self.schema.by_name(states))
        flags = mask if mask.shape[1] else None
        distribution, memory, _ = self.policy.decide(observations, flags, memory)
        return Categorical(distribution.probabilities()), memory

    def read_states(self, table: Table, numbers: Numbers) -> States:
        """An observation is numbers, and has no empty cells."""
        columns = []
        for name in (require(table, x, NEEDED) for x in self.state_columns):
            columns.append(numbers.read(table, name, words=FLAGS))
            table.refuse(np.isnan(columns[-1]), name, "{} is no observation; fill it in")
        split = len(self.schema.quantities)
        ids = [pl.Series(column) for column in columns[split:]]
        return self.schema.states(columns[:split], ids, len(table.frame))
