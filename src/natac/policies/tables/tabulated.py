"""Any policy on Gymnasium's spaces, seen as a policy on the columns that `collect` writes."""

from collections.abc import Callable
from typing import Any

import numpy as np
import polars as pl
from gymnasium import spaces

from natac.episodes import States
from natac.errors import NatacError
from natac.logs.amounts import Grid, without_float_noise
from natac.logs.cells import Numbers, Spelling
from natac.logs.labels import FLAGS, Labels, label_column
from natac.logs.observations import ObservationColumns, action_columns
from natac.logs.schema import Schema
from natac.logs.tables import Table, require
from natac.policies.actions import discrete_actions, is_one_amount
from natac.policies.contract import Policy
from natac.policies.sampling import Categorical
from natac.policies.tables.policy import NEEDED, TablePolicy


class OnTables(TablePolicy):
    def __init__(self, policy: Policy, observed: spaces.Space, acted: spaces.Space) -> None:
        self.policy, self.layout = policy, ObservationColumns(observed)
        self.greedy_by_default = policy.greedy_by_default
        self._agents = {x.lower(): n for n, x in enumerate(getattr(policy, "agents", ()))}
        quantities, ids = self.layout.names, {}
        if isinstance(observed, spaces.Discrete):
            quantities, ids = [], {quantities[0]: Labels(discrete_actions(observed, "An id"))}
        grid = Grid() if is_one_amount(acted) else None
        amounts = {}
        if isinstance(acted, spaces.Box) and not grid:
            ranges = np.c_[acted.low.ravel(), acted.high.ravel()].tolist()
            amounts = dict(zip(action_columns(acted), ranges, strict=True))
        actions = Labels(() if grid or amounts else discrete_actions(acted, "A table"))
        spelling = Spelling("point", ",")
        self.schema = Schema(quantities, ids, actions, False, spelling, grid, amounts=amounts)

    def step(self, memory: Any, states: States, mask: np.ndarray) -> tuple[Categorical, Any]:
        if self.schema.grid or self.schema.amounts:
            raise NatacError(
                "The policy gives any amount, not one of a few labels: judge it on a log whose "
                "amounts vary freely."
            )
        flags = mask if mask.shape[1] else None
        distribution, memory, _ = self.policy.decide(self._observations(states), flags, memory)
        return Categorical(distribution.probabilities()), memory

    def exact_amounts(
        self, greedy: bool | None, rng: Any = None
    ) -> Callable[[States], np.ndarray] | None:
        def amounts(states: States) -> np.ndarray:
            given = self.policy.act(self._observations(states), greedy=greedy, rng=rng)
            flat = without_float_noise(label_column(pl.Series(given.ravel())).to_numpy() + 0.0)
            return flat.reshape(len(given), -1) if self.schema.amounts else flat

        return amounts if self.schema.grid or self.schema.amounts else None

    def _observations(self, states: States) -> Any:
        if (states.categories >= [len(known) for known in self.schema.categories.values()]).any():
            raise NatacError(
                f"A state does not fit the space {self.layout.space}: "
                "give rows from the environment that the policy was trained on."
            )
        return self.layout.observations(self.schema.by_name(states))

    def read_states(self, table: Table, numbers: Numbers) -> States:
        """An observation is numbers, and has no empty cells."""
        columns = []
        for name in (require(table, x, NEEDED) for x in self.state_columns):
            columns.append(numbers.read(table, name, words=FLAGS | self._agents))
            table.refuse(np.isnan(columns[-1]), name, "{} is no observation; fill it in")
        split = len(self.schema.quantities)
        ids = [pl.Series(column) for column in columns[split:]]
        return self.schema.states(columns[:split], ids, len(table.frame))


class InOrder(OnTables):
    """A policy with memory, which goes through each episode's rows from its first."""

    def step(self, memory: Any, states: States, mask: np.ndarray) -> tuple[Categorical, Any]:
        raise NatacError("A log's verdict takes no policy with memory: use eval in a simulator.")

    def exact_amounts(self, greedy: bool | None, rng: Any = None) -> None:
        return None

    def step_table(
        self, memory: Any, table: Table, states: States, mask: np.ndarray
    ) -> tuple[Categorical, Any]:
        """The memory holds each episode's last step, and the policy's own memory after it."""
        if self.schema.grid or self.schema.amounts:
            raise NatacError(
                "A policy with memory gives its amounts in Python: use run.policy.act."
            )
        episode, step = (require(table, x, "the policy remembers") for x in ("episode", "step"))
        steps = Numbers(table, None, self.schema.spelling).read(table, step)
        memory, probabilities = memory or {}, np.zeros((len(mask), len(self.actions)))
        for row, name in enumerate(table.frame[episode].cast(pl.String)):
            whose = name, states.quantities[row, 0] if self._agents else None
            last, own = memory.get(whose, (-np.inf, None))
            if name is None or not steps[row] > last:
                problem = "an episode's rows need its id and rising steps; fill them in and sort"
                table.refuse(np.arange(len(mask)) == row, None, problem)
            one = States(*(array[row : row + 1] for array in states))
            distribution, own = super().step(own, one, mask[row : row + 1])
            probabilities[row], memory[whose] = distribution.table[0], (steps[row], own)
        return Categorical(probabilities), memory
