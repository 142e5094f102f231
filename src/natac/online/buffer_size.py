"""How large a buffer is, and whether it fits. A refusal need not wait for JAX to load."""

import os
from contextlib import suppress
from pathlib import Path

import numpy as np

from natac.errors import NatacError
from natac.online.settings import NacReplay
from natac.policies.trained import TrainedPolicy
from natac.simulators.collector import Batch

AUTO_STEPS, AUTO_BYTES = 1_000_000, 2e9
MAX_ROWS = 2**24
"""Draws are made in float32, which tells no more rows apart."""
MEMORY_SHARE = 0.75
CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


def step_of(policy: TrainedPolicy) -> Batch:
    """One step as it is kept. An observation with no quantities takes a byte for each entry."""
    kind = np.float32 if policy.observations.is_quantity.any() else bool
    observation = np.zeros(policy.observations.size, kind)
    mask = np.zeros(policy.actions.logits if policy.masked else 0, bool)
    action, flag = np.zeros(policy.actions.sample_size, np.float32), np.zeros((), bool)
    return Batch(observation, mask, action, np.zeros((), np.float32), observation, mask, flag, flag)


def batches_kept(settings: NacReplay, policy: TrainedPolicy, total_steps: int) -> int:
    """The buffer's size in whole batches: as asked, and no more than the run will fill."""
    step_bytes = sum(field.nbytes for field in step_of(policy))
    asked = settings.buffer_size
    if asked == "auto":
        asked = min(AUTO_STEPS, int(AUTO_BYTES / step_bytes))
    batch_steps = settings.batch_steps
    batches = -(-min(asked, total_steps) // batch_steps)
    steps = batches * batch_steps
    most = min(MEMORY_SHARE * _memory() / step_bytes, MAX_ROWS * settings.envs)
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
