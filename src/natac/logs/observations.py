"""How a simulator's observations are laid out as a log's columns."""

from typing import Any

import numpy as np
from gymnasium import spaces

from natac.errors import NatacError
from natac.logs.tables import ROLES, same_name
from natac.spaces import Leaf, leaves, nest

RESERVED = ("p", "allowed", "next", "done", "terminal", "timeout", "date")


class ObservationColumns:
    """`state` for a Discrete, `obs_0`, `obs_1`, … for a vector, and a Dict's own keys."""

    def __init__(self, space: spaces.Space) -> None:
        self.space = space
        self.leaves = list(leaves(space, "observation"))
        self._names = [_leaf_columns(leaf) for leaf in self.leaves]
        self.names = [name for names in self._names for name in names]
        if len(set(map(same_name, self.names))) < len(self.names):
            raise NatacError("Two of the observation's keys give the same column name: rename one.")

    def flatten(self, observation: Any) -> list[np.ndarray]:
        """A copy of one observation, as a vector per leaf."""
        return [np.array(leaf.pick(observation), leaf.space.dtype).ravel() for leaf in self.leaves]

    def columns(self, stacked: list[Any]) -> dict[str, np.ndarray]:
        """From one (rows, …) array per leaf."""
        named: dict[str, np.ndarray] = {}
        for leaf, names, values in zip(self.leaves, self._names, stacked, strict=True):
            table = np.reshape(values, (-1, leaf.size))
            named |= dict(
                zip(names, table.T.astype(int if table.dtype == bool else table.dtype), strict=True)
            )
        return named

    def observations(self, columns: dict[str, np.ndarray]) -> Any:
        """Back to a batch of observations."""
        stacked = (
            np.column_stack([columns[name] for name in names]).reshape(-1, *leaf.space.shape)
            for leaf, names in zip(self.leaves, self._names, strict=True)
        )
        return nest(self.space, stacked)


def action_columns(space: spaces.Space) -> list[str]:
    """`action` for one number, and otherwise a column for each entry."""
    stems = [(leaf.name("action"), leaf.size) for leaf in leaves(space, "action")]
    return [x if size == 1 else f"{x}_{entry}" for x, size in stems for entry in range(size)]


def _leaf_columns(leaf: Leaf) -> list[str]:
    stem = "_".join(map(str, leaf.path))
    taken = same_name(stem) in (*ROLES, *RESERVED)
    taken |= same_name(stem).startswith(("p_", "allowed_", "next_"))
    if not leaf.path and isinstance(leaf.space, spaces.Discrete):
        stem = "state"
    elif not leaf.path or isinstance(leaf.path[0], int) or taken:
        stem = leaf.name("obs")
    if leaf.space.shape == () or (leaf.path and leaf.size == 1):
        return [stem]
    return [f"{stem}_{entry}" for entry in range(leaf.size)]
