"""Steps as every collector gives them, and as every learner takes them."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from natac.policies.neural.network import Inputs


class Batch(NamedTuple):
    """Transitions, in the simulator's own units. Every array starts with (time, environment)."""

    inputs: Inputs
    actions: Any
    """The policy's samples, before scaling and clipping."""
    rewards: Any
    signals: dict[str, Any]
    """The entries of `info` that were asked for. NaN where a step gave none."""
    next_inputs: Inputs
    """Where the step really led, even if a reset followed."""
    terminated: Any
    truncated: Any
    """The simulator cut the episode short."""
    restarted: Any
    """natac did, or it left out the steps that followed."""

    @property
    def ended(self) -> Any:
        """The next row does not follow from this one."""
        return self.terminated | self.truncated | self.restarted

    def thinned(self, every: int) -> "Batch":
        return mapped(lambda array: array[::every], self)

    def with_observations(self, change: Callable[[Any], Any]) -> "Batch":
        """Those before each step are changed first, and then those after."""
        before = self.inputs._replace(observations=change(self.inputs.observations))
        after = self.next_inputs._replace(observations=change(self.next_inputs.observations))
        return self._replace(inputs=before, next_inputs=after)


class Finished(NamedTuple):
    """An episode that ran to its own end."""

    total: float
    length: int
    copy: int
    tracked: tuple[float, ...]
    """The signals at its last step."""
    tracked_totals: tuple[float, ...]


class Collected(NamedTuple):
    batch: Batch
    episodes: list[Finished]
    frames: np.ndarray | None = None
    """Observations with pictures, once each. The batch then has their numbers."""


def mapped(function: Callable[..., Any], *trees: Any) -> Any:
    """`jax.tree.map` for named tuples and dicts, since workers do not load JAX."""
    first = trees[0]
    if isinstance(first, dict):
        return {key: mapped(function, *(tree[key] for tree in trees)) for key in first}
    if isinstance(first, tuple):
        return type(first)(*(mapped(function, *parts) for parts in zip(*trees, strict=True)))
    return function(*trees)


def named(tree: Any, path: str = "") -> Iterator[tuple[str, Any]]:
    """Its arrays, in the order that `mapped` meets them."""
    if not isinstance(tree, dict | tuple):
        yield path[1:], tree
        return
    for key, part in (tree if isinstance(tree, dict) else tree._asdict()).items():  # type: ignore[attr-defined]
        yield from named(part, f"{path}.{key}")


def side_by_side(parts: Sequence[Collected]) -> Collected:
    """The same steps of several groups of environments."""
    batches, frames = [part.batch for part in parts], None
    if stored := [part.frames for part in parts if part.frames is not None]:
        frames, firsts = np.concatenate(stored), np.cumsum([0, *map(len, stored)], dtype=np.int32)
        batches = [
            x.with_observations(partial(np.add, first))
            for x, first in zip(batches, firsts, strict=False)
        ]
    batch = mapped(lambda *arrays: np.concatenate(arrays, axis=1), *batches)
    return Collected(batch, [episode for part in parts for episode in part.episodes], frames)


def absent_signals(signals: dict[str, Any]) -> list[str]:
    return [name for name, values in signals.items() if np.isnan(values).all()]
