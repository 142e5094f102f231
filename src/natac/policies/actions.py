"""From a policy's samples to the actions that an environment takes."""

from typing import Any, NamedTuple, TypeGuard

import numpy as np
from gymnasium import spaces

from natac.errors import NatacError
from natac.policies import masks
from natac.policies.sampling import Factored
from natac.spaces import Leaf, leaves, nest

MAX_OUTPUTS = 10_000
# Wider bounds, such as float32's largest number, stand for "unbounded".
WIDEST_BOUND = 1e9
NEARLY_ONE = 0.99
MAX_WIDENING = 1.5
"""How far a state may move the logarithm of a squashed policy's noise, either way."""


class BoxPart(NamedTuple):
    """Maps samples in ±1 onto a Box's bounds."""

    columns: slice
    centre: np.ndarray
    half_range: np.ndarray
    low: np.ndarray
    high: np.ndarray
    squashed: np.ndarray | None
    """The entries that go through tanh first, if any may."""
    is_bounded: np.ndarray

    def decode(self, samples: np.ndarray) -> np.ndarray:
        values = samples[:, self.columns]
        if self.squashed is not None:
            values = np.where(self.squashed, np.tanh(values), values)
        values = values * self.half_range + self.centre
        if self.low.dtype.kind != "f":
            values = np.clip(np.rint(values), self.low, self.high)
        # Clipped last and in the space's own type, so that rounding can't cross a bound.
        return np.minimum(np.maximum(values.astype(self.low.dtype), self.low), self.high)

    def encode(self, values: np.ndarray) -> np.ndarray:
        samples = (values - self.centre) / np.where(self.half_range, self.half_range, 1)
        if self.squashed is None:
            return samples
        return np.where(self.squashed, np.arctanh(samples.clip(-NEARLY_ONE, NEARLY_ONE)), samples)


class ChoicePart(NamedTuple):
    columns: slice
    first: np.ndarray

    def decode(self, samples: np.ndarray) -> np.ndarray:
        return samples[:, self.columns].astype(self.first.dtype) + self.first

    def encode(self, values: np.ndarray) -> np.ndarray:
        return values - self.first


class Actions:
    """A sample is a float32 row: the Box entries, then the index of each discrete choice.

    A network's output is the Box entries' means, then each choice's logits.

    With `squash`, as in SAC, tanh takes the place of clipping for entries with two bounds. The
    noise must then suit the mean, so the network ends with an output that widens each entry's.
    """

    def __init__(self, space: spaces.Space, squash: bool = False) -> None:
        self.space, self.leaves = space, list(leaves(space, "action"))
        self.continuous = sum(x.size for x in self.leaves if isinstance(x.space, spaces.Box))
        self.squash = squash and self.continuous > 0
        self.parts: list[BoxPart | ChoicePart] = []
        self.logit_blocks: list[slice] = []
        self.logits = 0
        box_column = 0
        for leaf in self.leaves:
            if isinstance(leaf.space, spaces.Box):
                self.parts.append(_box_part(leaf, box_column, squash))
                box_column += leaf.size
            else:
                self._add_choices(leaf)
        self.sample_size = self.continuous + len(self.logit_blocks)
        self.outputs = self.continuous + self.logits
        self.network_outputs = self.outputs + squash * self.continuous
        self.squashed = np.zeros(self.continuous, bool)
        for part in self.parts:
            if isinstance(part, BoxPart) and part.squashed is not None:
                self.squashed[part.columns] = part.squashed
        if not 0 < self.outputs <= MAX_OUTPUTS:
            raise NatacError(
                f"An action takes {self.outputs:,} network outputs, and natac needs 1 to "
                f"{MAX_OUTPUTS:,}: split a large Discrete into a MultiDiscrete."
            )

    def _add_choices(self, leaf: Leaf) -> None:
        counts, first = leaf.choices()
        column = self.continuous + len(self.logit_blocks)
        columns = slice(column, column + leaf.size)
        self.parts.append(ChoicePart(columns, first.astype(leaf.space.dtype)))
        for count in counts.tolist():
            self.logit_blocks.append(slice(self.logits, self.logits + count))
            self.logits += count

    def _by_leaf(self, samples: np.ndarray) -> list[np.ndarray]:
        return [
            part.decode(samples).reshape(len(samples), *leaf.space.shape)
            for leaf, part in zip(self.leaves, self.parts, strict=True)
        ]

    def stacked(self, samples: np.ndarray) -> Any:
        """A batch of actions, stacked leaf by leaf."""
        return nest(self.space, iter(self._by_leaf(samples)))

    def each(self, samples: np.ndarray) -> Any:
        """A sequence of actions, one per row."""
        columns = [
            values.tolist() if isinstance(leaf.space, spaces.Discrete) else values
            for leaf, values in zip(self.leaves, self._by_leaf(samples), strict=True)
        ]
        if not self.leaves[0].path:
            return columns[0]
        return [nest(self.space, iter(row)) for row in zip(*columns, strict=True)]

    def sample_of(self, action: Any) -> np.ndarray:
        """A sample that gives this action."""
        return self.samples_of(np.hstack([np.ravel(x.pick(action)) for x in self.leaves])[None])[0]

    def samples_of(self, entries: np.ndarray) -> np.ndarray:
        """From (rows, entries), with each action flattened in the order of its space."""
        samples, start = np.zeros((len(entries), self.sample_size), np.float32), 0
        for leaf, part in zip(self.leaves, self.parts, strict=True):
            samples[:, part.columns] = part.encode(entries[:, start : (start := start + leaf.size)])
        return samples

    def plain(self, mask: np.ndarray) -> Factored:
        """For each of the mask's rows, a distribution that has learned nothing."""
        outputs = np.zeros((len(mask), self.outputs), np.float32)
        return Factored(outputs, mask, np.ones(self.continuous, np.float32), self.logit_blocks)

    def read_mask(self, mask: Any, rows: int = 1) -> np.ndarray:
        """To (rows, logits). Takes one flag per logit, flat or nested like the space."""
        try:
            flags = masks.flatten(self.space, mask, rows)
            if flags.shape[1] != self.logits:
                raise ValueError(f"it has {flags.shape[1]} entries")
        except (ValueError, TypeError) as error:
            raise NatacError(
                f"The action mask does not fit ({error}): for each observation, give a 0 or 1 "
                f"for each of the {self.logits} discrete choices in {self.space}."
            ) from error
        if not all(flags[:, block].any(axis=1).all() for block in self.logit_blocks):
            raise NatacError("An action mask rules out every choice: leave at least one open.")
        return flags

    def read_given_mask(self, mask: Any, rows: int) -> np.ndarray:
        """The same, with no columns if there is no mask."""
        return np.zeros((rows, 0), bool) if mask is None else self.read_mask(mask, rows)


def is_one_amount(space: spaces.Space) -> TypeGuard[spaces.Box]:
    return isinstance(space, spaces.Box) and space.low.size == 1


def discrete_actions(space: spaces.Space, purpose: str) -> range:
    if not isinstance(space, spaces.Discrete):
        raise NatacError(
            f"{purpose} needs one Discrete action or a Box of one number, not {space}: "
            "use natac train, and run.policy.act in Python."
        )
    return range(int(space.start), int(space.start + space.n))


def _box_part(leaf: Leaf, column: int, squash: bool) -> BoxPart:
    low, high = leaf.space.low.ravel(), leaf.space.high.ravel()
    has_low, has_high = (abs(bound.astype(float)) <= WIDEST_BOUND for bound in (low, high))
    bottom = np.where(has_low, low, np.where(has_high, high - 2.0, -1.0)).astype(float)
    top = np.where(has_high, high, bottom + 2.0).astype(float)
    centre, half_range = np.array([(top + bottom) / 2, (top - bottom) / 2], np.float32)
    columns, bounded = slice(column, column + leaf.size), has_low & has_high
    return BoxPart(columns, centre, half_range, low, high, bounded if squash else None, bounded)
