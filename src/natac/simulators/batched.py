"""The collector for a `VectorEnv`, which steps all its environments in one call."""

from collections.abc import Callable, Mapping
from contextlib import nullcontext

import gymnasium as gym
import numpy as np
from gymnasium.vector import VectorEnv

from natac import seeds
from natac.errors import warn
from natac.policies.trained import TrainedPolicy
from natac.seeds import Stream
from natac.simulators import evaluation
from natac.simulators.collector import Batch, Collected, check_finite, forgetting
from natac.simulators.environment import blame_simulator, close_env, noting_global_draws
from natac.simulators.frames import Frames
from natac.simulators.sampling import Sampling
from natac.simulators.tracking import last_info, tracked
from natac.simulators.vector import FirstOfBatch, Seen, Vector


class Batched:
    """A call that an environment spends on a reset is no step, so that environment falls behind.
    The others step on until it has its share, and what they took past theirs is dropped."""

    def __init__(
        self,
        make: Callable[[], VectorEnv],
        open_one: Callable[[], gym.Env],
        policy: TrainedPolicy,
        seed: int,
    ) -> None:
        self._make, self._open_one, self._seed = make, open_one, seed
        self._policy = policy
        self._vector: Vector | None = None
        self._encoded: tuple[Seen, np.ndarray] | None = None

    def restore(self, state: Mapping[str, np.ndarray]) -> None:
        self.stop()
        self._vector, self._resets = Vector(self._make()), int(state.get("resets", 0))
        self._reset(self._vector)
        if state:
            warn(
                "A VectorEnv's state can't be stored, so its environments start new episodes: "
                "this run will differ from an unbroken one."
            )

    def state(self) -> dict[str, np.ndarray]:
        return {"resets": np.asarray(self._resets)}

    def _reset(self, vector: Vector) -> None:
        with blame_simulator():
            vector.reset(seeds.integer(self._seed, Stream.RESET, self._resets) >> 1)
        self._resets += 1
        self._totals, self._lengths = np.zeros(vector.size), np.zeros(vector.size, int)
        self._memory = self._policy.initial_memory(vector.size)

    def collect(self, policy: TrainedPolicy, sampling: Sampling, number: int) -> Collected:
        vector, rng = self._vector, seeds.generator(self._seed, Stream.ACTIONS, number)
        assert vector
        self._track = sampling.track
        rows: list[Batch] = []
        real, taken = [], np.zeros(vector.size, int)
        episodes: list[tuple[float, ...]] = []
        frames = Frames(policy.observations, vector.size)
        while taken.min() < sampling.length:
            noise = policy.noise(rng, vector.size)
            with noting_global_draws() if number == 1 and not rows else nullcontext():
                row, is_real = self._step(vector, policy, frames, noise, episodes)
            taken += is_real
            # Not every VectorEnv can reset one alone. A shared coin gives each the same chain.
            if rng.random() < sampling.restart_probability and taken.min() > sampling.length // 2:
                row.ended[:] = True
                self._reset(vector)
            rows.append(row)
            real.append(is_real)

        times = np.argsort(np.logical_not(real), axis=0, kind="stable")[: sampling.length]
        kept = times[:: sampling.send_every], np.arange(vector.size)
        batch = Batch(*(np.stack(field)[kept] for field in zip(*rows, strict=True)))
        if sampling.joined:
            batch.ended[-1] |= taken > sampling.length
        check_finite(batch)
        return Collected(batch, episodes, frames.stacked())

    def _observe(
        self, vector: Vector, seen: Seen, idle: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Rows and masks. A finished episode's mask may close everything, so `idle` opens it."""
        policy, mask = self._policy, seen.mask[:, :0]
        if policy.masked:
            mask = policy.actions.read_mask(seen.mask | idle[:, None], vector.size)
        if not self._encoded or self._encoded[0] is not seen:  # Most ends are the next start.
            self._encoded = seen, policy.observations.encode(vector.nested(seen))
        return self._encoded[1], mask

    def _step(
        self,
        vector: Vector,
        policy: TrainedPolicy,
        frames: Frames,
        noise: np.ndarray,
        episodes: list[tuple[float, ...]],
    ) -> tuple[Batch, np.ndarray]:
        rows, mask = self._observe(vector, vector.seen, vector.resetting)
        distribution, memory = policy.step(self._memory, rows, mask)
        before = frames.keep(policy.joined(self._memory, rows)), mask
        samples = distribution.mode(noise)
        with blame_simulator():
            step = vector.step(policy.actions.stacked(samples))
        self._totals += np.where(step.real, step.rewards, 0)
        self._lengths += step.real
        if step.ended.any():
            for row in np.flatnonzero(step.ended).tolist():
                entries = self._track and tracked(last_info(step.info, row), self._track)
                episodes.append((self._totals.item(row), self._lengths.item(row), *entries))
            self._totals[step.ended] = self._lengths[step.ended] = 0
        rows, mask = self._observe(vector, step.after, step.terminated)
        after, rewards = (frames.keep(policy.joined(memory, rows)), mask), np.float32(step.rewards)
        self._memory = forgetting(memory, step.ended | ~step.real)
        return Batch(*before, samples, rewards, *after, step.terminated, step.ended), step.real

    def score(self, policy: TrainedPolicy, trial: evaluation.Trial) -> list[evaluation.Score]:
        env = self._open_one()
        scores = evaluation.score(env, policy, self._seed, trial)
        assert isinstance(env, FirstOfBatch)
        if self._vector and env.vector.env.unwrapped is self._vector.env.unwrapped:
            self._reset(self._vector)  # The user lent the only one.
        return scores

    def stop(self) -> None:
        if self._vector:
            close_env(self._vector.env)
        self._vector = None

    close = stop
