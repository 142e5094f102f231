"""The rollout worker: some environments and a copy of the policy. It runs in any process."""

from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import replace
from typing import NamedTuple

import gymnasium as gym
import numpy as np

from natac import seeds
from natac.errors import SimulatorError
from natac.policies.neural.normaliser import Normaliser
from natac.policies.neural.policy import NeuralPolicy
from natac.seeds import Stream
from natac.simulators import evaluation
from natac.simulators.batch import Collected
from natac.simulators.environment import (
    blame_simulator,
    check_separate,
    close_env,
    noting_global_draws,
)
from natac.simulators.exploration import draws
from natac.simulators.rollout import Rollout
from natac.simulators.sampling import Sampling
from natac.simulators.separate import Separate
from natac.simulators.teams import Teams


class EnvCheckpoint(NamedTuple):
    """Enough to bring a fresh environment to the same state, by replaying its episode. A team's
    has its agents' rows side by side."""

    episode: int
    actions: np.ndarray
    observation: np.ndarray
    memory: np.ndarray
    totals: np.ndarray

    def extended(self, later: "EnvCheckpoint") -> "EnvCheckpoint":
        if later.episode != self.episode:
            return later
        return later._replace(actions=np.concatenate([self.actions, later.actions]))


class RolloutWorker:
    def __init__(
        self,
        make_env: Callable[[], gym.Env],
        indices: Sequence[int],
        policy: NeuralPolicy,
        seed: int,
    ) -> None:
        self.make_env, self.indices, self.policy, self.seed = make_env, indices, policy, seed
        self._open: list[gym.Env] = []
        self._width = len(policy.agents) or 1

    def start(self, stored: Sequence[EnvCheckpoint]) -> tuple[list[EnvCheckpoint], int]:
        """Open the environments. Returns where each stands, and how many failed to replay."""
        self.close()
        for _ in self.indices:
            try:
                self._open.append(self.make_env())
            except SimulatorError as error:
                error.add_note("If only one copy of it can be open at a time, use --envs 1.")
                raise
        check_separate(self._open)
        self._envs = (Teams if self.policy.agents else Separate)(
            self._open, self.indices, self.policy, self.seed
        )
        self._rollout = Rollout(self._envs, self.policy)
        self._rollout.totals = np.zeros((len(self._open), len(stored[0].totals) if stored else 0))
        with blame_simulator():
            if not stored:
                for slot in range(len(self._open)):
                    self._envs.reset(slot, 0)
            repeated = {slot: x for slot, x in enumerate(stored) if self._replays(slot, x)}
        fresh = self._checkpoints(
            np.zeros((0, len(self._open) * self._width, self.policy.actions.sample_size), "f")
        )
        return [repeated.get(slot, x) for slot, x in enumerate(fresh)], len(stored) - len(repeated)

    def _replays(self, slot: int, stored: EnvCheckpoint) -> bool:
        """An environment that does not repeat starts its next episode."""
        envs, rollout = self._envs, self._rollout
        total = envs.replay(slot, int(stored.episode), stored.actions)
        own = slice(slot * self._width, (slot + 1) * self._width)
        if np.isnan(total) or not np.array_equal(
            envs.observations[own].ravel(), stored.observation
        ):
            envs.reset(slot, int(stored.episode) + 1)
            return False
        rollout.returns[slot], rollout.lengths[slot] = total, len(stored.actions)
        rollout.memory[own] = stored.memory.reshape(self._width, -1)
        rollout.totals[slot] = stored.totals
        return True

    def collect(
        self, weights: np.ndarray, normaliser: Normaliser, sampling: Sampling, number: int
    ) -> tuple[Collected, list[EnvCheckpoint]]:
        """The checkpoints have only this batch's actions: see `EnvCheckpoint.extended`."""
        policy = replace(self.policy, weights=weights, normaliser=normaliser)
        slots = np.repeat(self.indices, self._width).tolist()
        drawn = draws(policy.actions, self._generators, slots, sampling, number)
        with noting_global_draws() if number == 1 else nullcontext():
            whole = self._rollout.collect(policy, sampling, drawn)
        kept = whole._replace(batch=whole.batch.thinned(sampling.send_every))
        return kept, self._checkpoints(whole.batch.actions)

    def _generators(self, number: int) -> list[np.random.Generator]:
        return [seeds.generator(self.seed, Stream.ACTIONS, x, number) for x in self.indices]

    def _checkpoints(self, actions: np.ndarray) -> list[EnvCheckpoint]:
        envs, rollout = self._envs, self._rollout
        since = np.maximum(len(actions) - rollout.lengths, 0)
        actions = actions.reshape(len(actions), len(since), self._width * actions.shape[2])
        own = (actions[first:, slot] for slot, first in enumerate(since))
        rows = (
            x.reshape(len(since), self._width * x.shape[1])
            for x in (envs.observations, rollout.memory)
        )
        return list(map(EnvCheckpoint, envs.episodes, own, *rows, rollout.totals))

    def score(
        self, weights: np.ndarray, normaliser: Normaliser, trial: evaluation.Trial
    ) -> list[evaluation.Score]:
        policy = replace(self.policy, weights=weights, normaliser=normaliser)
        return evaluation.score(self.make_env(), policy, self.seed, trial)

    def close(self) -> None:
        while self._open:
            close_env(self._open.pop())
