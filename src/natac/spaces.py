"""Gymnasium spaces as flat lists of leaves, and as JSON."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from gymnasium import spaces

from natac.errors import NatacError

NUMBERS = spaces.Box | spaces.Discrete | spaces.MultiDiscrete | spaces.MultiBinary


@dataclass(frozen=True)
class Leaf:
    """One space that holds no others, and the keys that lead to it."""

    path: tuple[str | int, ...]
    space: Any

    @property
    def size(self) -> int:
        return math.prod(self.space.shape)

    def choices(self) -> tuple[np.ndarray, np.ndarray]:
        """How many values each entry takes, and the first of them. Not for a Box."""
        if isinstance(self.space, spaces.MultiBinary):
            return np.full(self.size, 2), np.zeros(self.size, int)
        counts = self.space.n if isinstance(self.space, spaces.Discrete) else self.space.nvec
        return np.ravel(counts).astype(int), np.ravel(self.space.start).astype(int)

    def pick(self, value: Any) -> Any:
        for key in self.path:
            value = value[key]
        return value

    def name(self, root: str) -> str:
        return "_".join(map(str, (root, *self.path)))


def leaves(space: spaces.Space, role: str, path: tuple[str | int, ...] = ()) -> Iterator[Leaf]:
    """An observation's parts that are not numbers are left out."""
    if isinstance(space, spaces.Dict):
        for key, part in space.spaces.items():
            yield from leaves(part, role, (*path, key))
    elif isinstance(space, spaces.Tuple):
        for index, part in enumerate(space.spaces):
            yield from leaves(part, role, (*path, index))
    elif isinstance(space, NUMBERS):
        yield Leaf(path, space)
    elif role == "action" or not path:
        where = "".join(f"[{key!r}]" for key in path)
        raise NatacError(
            f"The {role} space{where} is a {type(space).__name__}, which natac can't use: wrap "
            "the environment so that it has Box, Discrete, MultiDiscrete or MultiBinary spaces, "
            "alone or in a Dict or Tuple."
        )


def unusable(space: spaces.Space, name: str = "observation") -> list[str]:
    """The parts that `leaves` leaves out, each with its kind."""
    if isinstance(space, spaces.Dict | spaces.Tuple):
        parts = space.items() if isinstance(space, spaces.Dict) else enumerate(space.spaces)
        return [x for key, part in parts for x in unusable(part, f"{name}[{key!r}]")]
    return [] if isinstance(space, NUMBERS) else [f"{name} (a {type(space).__name__})"]


def nest(space: spaces.Space, values: Iterator[Any]) -> Any:
    """Put one value per leaf back into the space's own structure."""
    if isinstance(space, spaces.Dict):
        return {key: nest(part, values) for key, part in space.spaces.items()}
    if isinstance(space, spaces.Tuple):
        return tuple(nest(part, values) for part in space.spaces)
    return next(values) if isinstance(space, NUMBERS) else None


def describe(space: Any) -> dict[str, Any]:
    if isinstance(space, spaces.Dict):
        return {"type": "Dict", "parts": [[key, describe(part)] for key, part in space.items()]}
    if isinstance(space, spaces.Tuple):
        return {"type": "Tuple", "parts": [describe(part) for part in space.spaces]}
    if not isinstance(space, NUMBERS):
        return {"type": "Unused"}
    if isinstance(space, spaces.MultiBinary):
        return {"type": "MultiBinary", "n": np.asarray(space.n).tolist()}
    dtype = str(space.dtype)
    if isinstance(space, spaces.Discrete):
        return {"type": "Discrete", "n": int(space.n), "start": int(space.start), "dtype": dtype}
    if isinstance(space, spaces.MultiDiscrete):
        counts, start = space.nvec.tolist(), space.start.tolist()
        return {"type": "MultiDiscrete", "n": counts, "start": start, "dtype": dtype}
    # As text, since JSON has no infinity.
    low, high = (" ".join(map(str, bound.ravel())) for bound in (space.low, space.high))
    return {"type": "Box", "shape": list(space.shape), "low": low, "high": high, "dtype": dtype}


def rebuild(stored: dict[str, Any]) -> spaces.Space:
    match stored["type"]:
        case "Dict":
            return spaces.Dict([(key, rebuild(part)) for key, part in stored["parts"]])
        case "Tuple":
            return spaces.Tuple([rebuild(part) for part in stored["parts"]])
        case "Unused":
            return spaces.Space()
        case "MultiBinary":
            return spaces.MultiBinary(stored["n"])
        case "Discrete":
            return spaces.Discrete(stored["n"], start=stored["start"], dtype=stored["dtype"])
        case "MultiDiscrete":
            return spaces.MultiDiscrete(stored["n"], start=stored["start"], dtype=stored["dtype"])
    low, high = (_read_bound(stored, side) for side in ("low", "high"))
    return spaces.Box(low, high, tuple(stored["shape"]), stored["dtype"])


def _read_bound(box: dict[str, Any], side: str) -> np.ndarray:
    words = np.array(box[side].split())
    bound = words == "True" if box["dtype"] == "bool" else words.astype(box["dtype"])
    return bound.reshape(box["shape"])
