"""How large a buffer is, and whether it fits. A refusal need not wait for JAX to load."""

import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from natac.errors import NatacError
from natac.online.settings import NacReplay
from natac.policies.neural.network import Inputs
from natac.policies.neural.policy import NeuralPolicy
from natac.simulators.batch import Batch, named

AUTO_STEPS, AUTO_BYTES = 1_000_000, 2e9
MAX_ROWS = 2**24
"""Draws are made in float32, which tells no more rows apart."""
SPARE_FRAMES = 0.05
MEMORY_FRACTION = 0.75
CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


def step_of(policy: NeuralPolicy, signals: Sequence[str]) -> Batch:
    """One step as it is kept. An observation with no quantities takes a byte for each entry, and
    one with pictures is a frame's number. The next memory is computed when it is drawn."""
    observations, number, flag = policy.observations, np.zeros((), np.float32), np.zeros((), bool)
    row = np.zeros(observations.size, np.float32 if observations.is_quantity.any() else bool)
    row = np.zeros(1, np.int32) if observations.pictures else row
    memory, mask = policy.blank_memory(1)[0], np.zeros(policy.actions.logits * policy.masked, bool)
    action = np.zeros(policy.actions.sample_size, np.float32)
    values = dict.fromkeys(signals, number)
    sides = Inputs(row, memory, mask), Inputs(row, memory[:0], mask)
    return Batch(sides[0], action, number, values, sides[1], flag, flag, flag)


def frames_per_step(settings: NacReplay) -> float:
    """The room for them. Each batch has its last ones too, and so has each truncated episode."""
    return 1 + 1 / settings.kept_per_env + SPARE_FRAMES


def batches_kept(settings: Any, policy: NeuralPolicy, total_steps: int) -> int:
    """The buffer's size in whole batches: as asked, and no more than the run will fill."""
    step_bytes = sum(field.nbytes for _, field in named(step_of(policy, ())))
    if policy.observations.pictures:
        step_bytes += frames_per_step(settings) * policy.observations.size
    asked = settings.buffer_size
    if asked == "auto":
        asked = min(AUTO_STEPS, int(AUTO_BYTES / step_bytes))
    batch_steps = settings.batch_steps
    batches = -(-min(asked, total_steps) // batch_steps)
    steps = batches * batch_steps
    most = min(MEMORY_FRACTION * _memory() / step_bytes, MAX_ROWS * settings.envs)
    if steps > most:
        raise NatacError(
            f"A buffer of {steps:,} steps takes {steps * step_bytes / 1e9:,.1f} GB, and this "
            f"machine can hold {int(most):,} steps: lower --buffer-size."
        )
    return batches


def _memory() -> float:
    """In bytes. Where the system won't say, a failed allocation is explained later."""
    limits = [np.inf]
    with suppress(AttributeError, ValueError, OSError):
        limits.append(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"))
    for path in CONTAINER_LIMITS:
        with suppress(ValueError, OSError):
            limits.append(int(Path(path).read_text()))
    return min(limits)
