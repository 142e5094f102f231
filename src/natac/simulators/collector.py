"""What the training loop asks of any source of steps."""

from collections.abc import Mapping, Sequence
from itertools import accumulate
from typing import Any, NamedTuple, Protocol

import numpy as np

from natac.errors import SimulatorError
from natac.policies.trained import TrainedPolicy
from natac.simulators.evaluation import Score, Trial
from natac.simulators.sampling import Sampling


class Batch(NamedTuple):
    """Transitions, in the environment's own units. Every array starts with (time, environment)."""

    observations: Any
    """Joined to the policy's memory, if it has one. With pictures, numbers of frames."""
    masks: Any
    actions: Any
    """The policy's samples, before scaling and clipping."""
    rewards: Any
    next_observations: Any
    """Where the step really led, even if a reset followed."""
    next_masks: Any
    terminated: Any
    ended: Any
    """Terminated, truncated or restarted: the next row starts another episode."""

    def thinned(self, every: int) -> "Batch":
        return Batch(*(array[::every] for array in self))


def forgetting(memory: Any, ended: Any) -> Any:
    """Cleared where an episode has ended. A policy without memory has None."""
    return None if memory is None else memory * ~ended[:, None]


def check_finite(batch: Batch) -> None:
    fields = batch.observations, batch.next_observations, batch.rewards
    for name, values in zip(("observation", "observation", "reward"), fields, strict=True):
        if not np.isfinite(values).all():
            copy = np.argwhere(~np.isfinite(values))[0, 1]
            raise SimulatorError(
                f"The {name} holds NaN or infinity in environment copy {copy}: fix the environment."
            )


class Collected(NamedTuple):
    batch: Batch
    episodes: list[tuple[float, ...]]
    """The return, length and tracked entries of each episode that ran to its own end."""
    frames: np.ndarray | None = None
    """Observations with pictures, once each."""


def side_by_side(parts: Sequence[Collected]) -> Collected:
    """The same steps of several groups of environments."""
    batches, frames = [part.batch for part in parts], None
    if stored := [part.frames for part in parts if part.frames is not None]:
        frames, firsts = np.concatenate(stored), accumulate(map(len, stored), initial=0)
        batches = [
            x._replace(observations=x.observations + n, next_observations=x.next_observations + n)
            for x, n in zip(batches, firsts, strict=False)
        ]
    batch = Batch(*(np.concatenate(arrays, axis=1) for arrays in zip(*batches, strict=True)))
    return Collected(batch, [episode for part in parts for episode in part.episodes], frames)


class Collector(Protocol):
    """tests/simulators/test_collectors.py holds every collector to this."""

    def restore(self, state: Mapping[str, np.ndarray]) -> None:
        """Open the environments where `state` left them. An empty one is the beginning."""

    def collect(self, policy: TrainedPolicy, sampling: Sampling, number: int) -> Collected:
        """The next steps of every environment. The seed and `number` decide the policy's noise."""

    def state(self) -> dict[str, np.ndarray]:
        """Arrays that later steps do not change."""

    def score(self, policy: TrainedPolicy, trial: Trial) -> list[Score]:
        """Play whole episodes, which leaves the next batch as it would have been."""

    def stop(self) -> None:
        """Close the environments that are being sampled. `score` still works."""

    def close(self) -> None: ...
