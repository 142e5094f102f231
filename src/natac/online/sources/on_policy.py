"""Each batch is sampled, learned from once, and dropped."""

import math
import time
from typing import Any

import jax
import numpy as np

from natac.online.compiling import CompiledUpdate
from natac.online.sources.source import Round, Steps
from natac.policies.neural.policy import NeuralPolicy
from natac.simulators.batch import Collected
from natac.simulators.collector import Collector
from natac.simulators.sampling import Sampling

USUAL_FRAMES = 1.25
"""For each step. They are padded to this or a whole number, since each size compiles again."""


class OnPolicy:
    def __init__(self, collector: Collector) -> None:
        self._collector = collector

    def round(
        self,
        update: CompiledUpdate,
        arguments: tuple[Any, ...],
        policy: NeuralPolicy,
        sampling: Sampling,
        number: int,
    ) -> Round:
        (batch, _, frames), sampled = sample(self._collector, policy, sampling, number)
        if frames is not None:
            steps = batch.rewards.size
            room = int(USUAL_FRAMES * steps)
            room = room if len(frames) <= room else steps * math.ceil(len(frames) / steps)
            frames = jax.device_put(padded(frames, room))  # The update's halves share one copy.
        return sampled._replace(outcome=update(Steps(batch, policy.scalings, frames), *arguments))


def sample(
    collector: Collector, policy: NeuralPolicy, sampling: Sampling, number: int
) -> tuple[Collected, Round]:
    """The round lacks its outcome."""
    began = time.perf_counter()
    batch, episodes, frames = collected = collector.collect(policy, sampling, number)
    seconds = time.perf_counter() - began
    normaliser = policy.normaliser_after(batch.inputs, batch.next_inputs.memory, frames)
    return collected, Round(None, normaliser, episodes, float(batch.rewards.mean()), seconds)


def padded(frames: np.ndarray, count: int) -> np.ndarray:
    return np.pad(frames, [(0, count - len(frames)), (0, 0)])
