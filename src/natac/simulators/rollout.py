"""The rollout in NumPy: a policy, and any environments that can be stepped as one batch."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np

from natac.errors import SimulatorError
from natac.policies.neural.network import Inputs
from natac.policies.neural.policy import NeuralPolicy
from natac.simulators.batch import Batch, Collected, Finished
from natac.simulators.environment import blame_simulator
from natac.simulators.exploration import Draws
from natac.simulators.frames import Frames
from natac.simulators.mujoco_hooks import without_profiler
from natac.simulators.sampling import Sampling


class Step(NamedTuple):
    """Every array starts with the environment."""

    observations: np.ndarray
    """Where the step really led, even if a reset followed."""
    masks: np.ndarray
    rewards: np.ndarray
    signals: np.ndarray
    terminated: np.ndarray
    truncated: np.ndarray
    restarted: np.ndarray
    fresh: np.ndarray | None
    """Those that have no episode under way after it, if there are any."""
    by_team: tuple[np.ndarray, ...] | None = None
    """Where the arrays have a row for each agent: each team's rewards and signals, and whether its
    episode finished, and whether a new one began."""


class Adapter(Protocol):
    indices: Sequence[int]
    observations: np.ndarray
    """Where each environment stands, as encoded rows. A step leaves old arrays as they are."""
    masks: np.ndarray
    resetting: np.ndarray | None
    """Those that will spend the next call on a reset, if any ever do."""

    def step(self, samples: np.ndarray, restart: np.ndarray, signals: Sequence[str]) -> Step:
        """Then it resets those whose episode has ended, and at least those to `restart`."""


class Rollout:
    def __init__(self, envs: Adapter, policy: NeuralPolicy) -> None:
        self.envs, size = envs, len(envs.indices)
        self.memory = policy.blank_memory(len(envs.observations))
        self.totals = np.zeros((size, 0))
        self.returns, self.lengths = np.zeros(size), np.zeros(size, int)
        """Of the episodes so far."""

    def collect(self, policy: NeuralPolicy, sampling: Sampling, draws: Draws) -> Collected:
        """A call that an environment spends on a reset is no step, so that one falls behind. The
        others step on until it has its part of the batch, and their extra steps are dropped.
        Thinning is left to the caller."""
        envs, size, length = self.envs, len(self.memory), sampling.length
        if self.totals.shape[1] != len(sampling.signals):
            self.totals = np.zeros((len(self.totals), len(sampling.signals)))
        frames = Frames(policy.observations, size)
        are_real: list[np.ndarray] = []
        rows: list[tuple[Any, ...]] = []
        real: Any
        episodes: list[list[Finished]] = [[] for _ in range(size)]
        taken, columns = np.zeros(size, int), np.arange(size)
        self._check_finite(envs.observations)
        with blame_simulator(), without_profiler():
            while len(rows) < length or (are_real and taken.min() < length):
                if envs.resetting is None:
                    real, noise, restart = True, draws.noise[len(rows)], draws.restarts[len(rows)]
                else:
                    real, places = ~envs.resetting, (taken % length, columns)
                    noise, restart = draws.noise[places], draws.restarts[places]
                    restart &= real & (taken < length)
                    are_real.append(real)
                    taken += real
                before = frames.keep(envs.observations), self.memory, envs.masks
                distribution, memory = policy.forward(Inputs(envs.observations, *before[1:]))
                step = envs.step(samples := distribution.mode(noise), restart, sampling.signals)
                rows.append((*before, samples, frames.keep(step.observations), memory, *step[1:-2]))
                self._count(step, real, memory, episodes)

        fields = list(map(np.array, zip(*rows, strict=True)))
        if are_real:
            times = np.argsort(np.logical_not(are_real), axis=0, kind="stable")[:length]
            fields = [field[times, columns] for field in fields]
        *fields, rewards, signals, terminated, truncated, restarted = fields
        restarted[-1] |= (taken > length) & ~terminated[-1] & ~truncated[-1]
        by_name = dict(zip(sampling.signals, np.moveaxis(signals.astype("f"), 2, 0), strict=True))
        inputs, actions, next_inputs = Inputs(*fields[:3]), fields[3], Inputs(*fields[4:])
        ends = terminated, truncated, restarted
        batch = Batch(inputs, actions, rewards.astype("f"), by_name, next_inputs, *ends)
        finished = [episode for own in episodes for episode in own]
        return Collected(batch, finished, frames.stacked())

    def _count(
        self, step: Step, real: np.ndarray | bool, memory: np.ndarray, episodes: list
    ) -> None:
        rewards, signals, *ends = step.by_team or step[2:4]
        self.returns += rewards
        if signals.size:
            self.totals = self.totals + np.where(
                np.isnan(signals) | ~np.reshape(real, (-1, 1)), 0, signals
            )
        self.lengths += real
        self.memory = memory
        # A product is the quickest way to see that there is no need to look closer.
        if not math.isfinite(
            np.vdot(step.observations, step.observations) + sum(self.returns.tolist())
        ):
            self._check_finite(step.observations)
        if step.fresh is not None:
            finished, fresh = ends or (step.terminated | step.truncated, step.fresh)
            for row in np.flatnonzero(finished).tolist():
                counts = self.returns.item(row), self.lengths.item(row), self.envs.indices[row]
                tracked = (tuple(x[row].tolist()) for x in (signals, self.totals))
                episodes[row].append(Finished(*counts, *tracked))
            self.returns[fresh] = self.lengths[fresh] = self.totals[fresh] = 0
            self.memory = memory * ~step.fresh[:, None]
            self._check_finite(self.envs.observations)

    def _check_finite(self, observations: np.ndarray) -> None:
        for name, values in (("observation", observations), ("reward", self.returns)):
            if values.dtype.kind == "f" and not np.isfinite(values).all():
                row = np.argwhere(~np.isfinite(values))[0, 0] * len(self.lengths) // len(values)
                raise SimulatorError(
                    f"The {name} holds NaN or infinity at step {self.lengths[row]} of an episode "
                    f"in environment copy {self.envs.indices[row]}: fix the environment."
                )
