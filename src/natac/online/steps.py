"""From a batch in the simulator's units to what an algorithm learns from."""

import math
from dataclasses import replace
from typing import Any, NamedTuple, cast

import jax
import numpy as np

from natac.online.algorithms.common import Task
from natac.online.slices import Sliced
from natac.policies.convolutional import Convolutional
from natac.policies.normaliser import Scaling
from natac.simulators.collector import Batch, Collected

USUAL_FRAMES = 1.25
"""For each step. They are padded to this or a whole number, since each size compiles again."""


class Steps(NamedTuple):
    batch: Batch
    scaling: Scaling
    frames: Any = None

    @classmethod
    def of(cls, collected: Collected, scaling: Scaling) -> "Steps":
        """On the device, so that the halves of an update share one copy."""
        batch, _, frames = collected
        if frames is not None:
            steps = batch.rewards.size
            room = int(USUAL_FRAMES * steps)
            room = room if len(frames) <= room else steps * math.ceil(len(frames) / steps)
            frames = jax.device_put(np.pad(frames, [(0, room - len(frames)), (0, 0)]))
        return cls(batch, scaling, frames)

    def prepared(self, task: Task[Any]) -> tuple[Task[Any], Batch]:
        """Pictures stay as they are: their networks look them up and normalise them, in slices."""
        batch, scaling, frames = self
        if frames is None:
            before, after = map(scaling.applied, (batch.observations, batch.next_observations))
            return task, batch._replace(observations=before, next_observations=after)
        network = cast(Convolutional, task.actor.network)
        sliced = Sliced(network.observations, network.head, scaling, frames)
        return replace(task, actor=replace(task.actor, network=sliced)), batch
