"""Each batch is sampled, learned from once, and dropped."""

import math
import time
from typing import Any

import jax
import numpy as np

from natac.online.compiling import CompiledUpdate
from natac.online.sources.source import Request, Round, Steps
from natac.simulators.batch import Collected, absent_signals
from natac.simulators.collector import Collector

USUAL_FRAMES = 1.25
"""For each step. They are padded to this or a whole number, since each size compiles again."""


class OnPolicy:
    def __init__(self, collector: Collector) -> None:
        self._collector = collector

    def round(self, request: Request, update: CompiledUpdate, *arguments: Any) -> Round:
        (batch, _, frames), sampled = sample(self._collector, request)
        if frames is not None:
            steps = batch.rewards.size
            room = int(USUAL_FRAMES * steps)
            room = room if len(frames) <= room else steps * math.ceil(len(frames) / steps)
            frames = jax.device_put(padded(frames, room))  # The update's halves share one copy.
        outcome = update(Steps(batch, request.policy.scalings, frames), *arguments)
        return sampled._replace(outcome=outcome)


def sample(collector: Collector, request: Request) -> tuple[Collected, Round]:
    """The round lacks its outcome."""
    began = time.perf_counter()
    batch, episodes, frames = collected = collector.collect(*request)
    seconds = time.perf_counter() - began
    normaliser = request.policy.normaliser_after(batch.inputs, batch.next_inputs.memory, frames)
    reward, absent = float(batch.rewards.mean()), absent_signals(batch.signals)
    return collected, Round(None, normaliser, episodes, reward, seconds, absent)


def padded(frames: np.ndarray, count: int) -> np.ndarray:
    return np.pad(frames, [(0, count - len(frames)), (0, 0)])
