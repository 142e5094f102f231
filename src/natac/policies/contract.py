"""What each kind of policy provides, and the ways of acting that are built on that."""

from abc import ABC, abstractmethod
from contextlib import AbstractContextManager
from typing import Any, NamedTuple, Protocol

import numpy as np

from natac.errors import NatacError, warn
from natac.policies.sampling import Distribution


class Observed(NamedTuple):
    """What a caller gave, as the batch that `step` takes."""

    observations: Any
    mask: np.ndarray
    """(rows, discrete choices), or no columns where all are open."""
    single: bool


class Policy(ABC):
    """tests/policies/test_contract.py holds every kind to this."""

    greedy_by_default: bool = False
    observes_mask: bool = True
    """A simulator's `observation["action_mask"]` counts as its mask."""
    _kept_memory: Any = None
    """From one call of `act` to the next."""

    def initial_memory(self, rows: int) -> Any:
        return None

    @abstractmethod
    def step(self, memory: Any, observations: Any, mask: np.ndarray) -> tuple[Distribution, Any]:
        """Each row's distribution, whatever rows come with it, and the memory after them."""

    @abstractmethod
    def read(self, given: Any, mask: Any) -> Observed: ...

    @abstractmethod
    def decode(self, samples: np.ndarray, single: bool) -> Any:
        """From the distribution's samples to the user's own actions."""

    @abstractmethod
    def on_tables(self) -> Any:
        """This policy as a `TablePolicy`."""

    @abstractmethod
    def in_simulator(self, env: Any) -> AbstractContextManager["Policy"]:
        """This policy on the environment's observations and actions. Notes come at the end."""

    def is_greedy(self, asked: bool | None) -> bool:
        return self.greedy_by_default if asked is None else asked

    def act(
        self,
        observation: Any,
        *,
        mask: Any = None,
        greedy: bool | None = None,
        rng: np.random.Generator | None = None,
        episode_start: Any = None,
    ) -> Any:
        """The action for one observation, or the actions for a batch.

        By default a policy acts as it was scored: one from `train` is usually greedy, and one from
        `fit` samples. Draws are fresh unless `rng` is given. A policy with memory keeps it between
        calls, and clears it where `episode_start` is true.
        """
        distribution, memory, single = self.decide(
            observation, mask, self._kept_memory, episode_start
        )
        if memory is not None:
            self._keep(memory, episode_start)
        return self.decode(distribution.sample(_drawing(rng), self.is_greedy(greedy)), single)

    def _keep(self, memory: Any, episode_start: Any) -> None:
        if episode_start is None and self._kept_memory is None:
            warn("This policy remembers its episode: give act episode_start=True at each reset.")
        object.__setattr__(self, "_kept_memory", memory)  # The rest of a policy may be frozen.

    def predict(
        self,
        observation: Any,
        state: Any = None,
        episode_start: Any = None,
        deterministic: bool | None = None,
        action_masks: Any = None,
    ) -> tuple[Any, Any]:
        """`act`, with Stable-Baselines3's signature."""
        distribution, memory, single = self.decide(observation, action_masks, state, episode_start)
        action = self.decode(distribution.sample(_drawing(), self.is_greedy(deterministic)), single)
        return (action if isinstance(action, dict | tuple) else np.asarray(action)), memory

    def probabilities(
        self, observation: Any, *, mask: Any = None, episode_start: Any = None
    ) -> np.ndarray:
        """Each discrete choice's probability when sampling, in the order of a flat mask.
        It reads the memory that `act` keeps, and leaves it as it is."""
        distribution, _, single = self.decide(observation, mask, self._kept_memory, episode_start)
        return distribution.probabilities()[0] if single else distribution.probabilities()

    def decide(
        self, given: Any, mask: Any, memory: Any = None, episode_start: Any = None
    ) -> tuple[Distribution, Any, bool]:
        """`step` on what a caller gave, and whether that was a single observation."""
        observations, flags, single = self.read(given, mask)
        fresh = self.initial_memory(len(flags))
        memory = None if fresh is None else _carried(memory, fresh, episode_start)
        return *self.step(memory, observations, flags), single


def _carried(memory: Any, fresh: np.ndarray, episode_start: Any) -> np.ndarray:
    starts = np.ravel(False if episode_start is None else episode_start).astype(bool)
    if memory is None or starts.all():
        memory = fresh
    if np.shape(memory) != fresh.shape or starts.size not in (1, len(fresh)):
        raise NatacError(
            f"The memory or episode_start is not for {len(fresh)} environments: give the same "
            "ones at each step, or episode_start=True to begin again."
        )
    return np.where(starts[:, None], fresh, np.asarray(memory, np.float32))


def _drawing(rng: np.random.Generator | None = None) -> np.random.Generator:
    """A generator kept by the policy would repeat its draws in each forked worker of a service."""
    return rng or np.random.default_rng()


class Storable(Protocol):
    """A kind that a run can hold. Its class method `from_arrays` undoes the first two."""

    def arrays(self) -> dict[str, np.ndarray]: ...

    def details(self) -> dict[str, Any]:
        """The JSON that explains the arrays."""

    def to_onnx(self) -> bytes: ...
