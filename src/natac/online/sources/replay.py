"""Steps go into a buffer, which the learner draws from while the next batch is sampled."""

import math
import time
from collections import deque
from collections.abc import Iterable
from typing import Any, Protocol

import jax
import numpy as np

from natac.errors import NatacError
from natac.neural.candidates import candidate_count
from natac.neural.threads import device_for
from natac.online.buffer import Buffer, empty, written
from natac.online.compiling import CompiledUpdate
from natac.online.settings import NacReplay
from natac.online.sources.buffer_size import frames_per_step
from natac.online.sources.on_policy import padded, sample
from natac.online.sources.pace import Pace
from natac.online.sources.source import Request, Round, Steps
from natac.policies.neural.policy import NeuralPolicy
from natac.simulators.batch import Batch, mapped
from natac.simulators.collector import Collector
from natac.simulators.exploration import colour_for


class Store(Protocol):
    """Keeps the buffer's batches for a later resume."""

    step: Batch
    batches_kept: int

    def add(self, number: int, batch: Batch, frames: Any) -> None: ...
    def logged(self) -> Batch | None: ...

    def load(self, number: int) -> Iterable[tuple[int, Batch, Any]]: ...


class Replay:
    """Update k sees batches 1 to k − 1, while the policy from update k − 1 samples batch k.
    Neither depends on which of the two finishes first."""

    def __init__(
        self,
        collector: Collector,
        settings: NacReplay,
        policy: NeuralPolicy,
        store: Store,
        done: int,
    ) -> None:
        """`done` batches have been sampled before."""
        self._collector, self._store, self._length = collector, store, settings.kept_per_env
        steps, self._frames, self._next_frame = store.batches_kept * settings.batch_steps, None, 0
        self._frame_counts: deque[int] = deque(maxlen=store.batches_kept)
        self._pace, observations = Pace(settings), policy.observations
        self._is_quantity = np.zeros(1, bool) if observations.pictures else observations.is_quantity
        self._device = device = device_for(_largest_product(settings, policy))
        try:
            with jax.default_device(device):
                ring = empty(store.step, steps // settings.envs, settings.envs)
                if policy.observations.pictures:
                    room = int(frames_per_step(settings) * steps) + settings.batch_steps
                    self._frames = empty(np.zeros(policy.observations.size, np.uint8), room)
        except jax.errors.JaxRuntimeError as error:
            raise NatacError(
                f"The device has no room for a buffer of {steps:,} steps "
                f"({str(error).splitlines()[0]}): lower --buffer-size."
            ) from error
        self._buffer, self._logged, newest = Buffer(ring, np.int32(0), np.int32(0)), None, None
        if logged := store.logged():
            count = np.int32(len(logged.rewards))
            with jax.default_device(device):
                self._logged = Buffer(jax.device_put(logged), count, count)
        for number, newest, frames in store.load(done):
            self._add(number, newest, frames)
        self._colour = colour_for(newest, self._is_quantity) if newest else 1.0

    def round(self, request: Request, update: CompiledUpdate, *arguments: Any) -> Round:
        began, buffer = (
            time.perf_counter(),
            self._buffer._replace(rounds=self._pace.rounds, logged=self._logged),
        )
        steps, number = Steps(buffer, request.policy.scalings, self._frames), request.number
        request = request._replace(sampling=request.sampling._replace(colour=self._colour))
        # JAX returns at once, and runs the update on threads of its own.
        with jax.default_device(self._device):
            under_way = (update if number > 1 else update.skipped)(steps, *arguments)
        (batch, _, frames), sampled = sample(self._collector, request)
        kept = self._as_kept(batch, frames)
        outcome = jax.block_until_ready(under_way)
        self._pace.adjust(sampled.sample_seconds, time.perf_counter() - began)
        self._colour = colour_for(kept[0], self._is_quantity)
        self._add(number, *kept)
        self._store.add(number, *kept)
        return sampled._replace(outcome=outcome)

    def _as_kept(self, batch: Batch, frames: Any) -> tuple[Batch, Any]:
        after = batch.next_inputs._replace(memory=batch.next_inputs.memory[..., :0])
        batch = batch._replace(next_inputs=after)
        if frames is not None:  # Nothing is learned from a terminal frame.
            used = np.union1d(batch.inputs.observations, after.observations[~batch.terminated])
            batch = batch.with_observations(lambda x: used.searchsorted(x).clip(max=len(used) - 1))
            frames = frames[used]
        return mapped(lambda array, kept: array.astype(kept.dtype), batch, self._store.step), frames

    def _add(self, number: int, batch: Batch, frames: Any) -> None:
        """A batch whose frames have been written over is no longer held."""
        counts, length = self._frame_counts, self._length
        counts.append(0 if frames is None else len(frames))
        if self._frames is not None:
            first, room = self._next_frame, len(self._frames)
            batch = batch.with_observations(lambda x: (x + first) % room)
            self._frames = written(
                self._frames, padded(frames, 2 * batch.rewards.size), first, len(frames)
            )
            self._next_frame = (first + len(frames)) % room
            while sum(counts) > room:
                counts.popleft()
        with jax.default_device(self._device):
            ring = written(self._buffer.steps, batch, (number - 1) * length, length)
        self._buffer = Buffer(ring, np.int32(number * length), np.int32(len(counts) * length))


def _largest_product(settings: NacReplay, policy: NeuralPolicy) -> float:
    """In multiply-adds, for a minibatch of the critic's."""
    if policy.observations.pictures:
        return math.inf
    first, *_ = widths = settings.critic_hidden
    weights = max(policy.observations.numbers * first, max(widths) ** 2)
    return settings.critic_minibatch * candidate_count(policy.actions) * weights
