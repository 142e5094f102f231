"""The adapter and the collector for a `VectorEnv`, which steps all its environments in one call."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext
from functools import partial
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.vector import VectorEnv

from natac import seeds
from natac.errors import warn
from natac.policies.neural.policy import NeuralPolicy
from natac.seeds import Stream
from natac.simulators import evaluation
from natac.simulators.batch import Collected
from natac.simulators.environment import blame_simulator, close_env, noting_global_draws
from natac.simulators.exploration import draws, one_for_all
from natac.simulators.rollout import Rollout, Step
from natac.simulators.sampling import Sampling
from natac.simulators.tracking import tracked_in_batch
from natac.simulators.vector import FirstOfBatch, Observed, Vector, resets_singly


class Vectorised:
    def __init__(self, env: VectorEnv, policy: NeuralPolicy, seed: int, resets: int) -> None:
        self.vector, self._policy, self._seed, self.resets = Vector(env), policy, seed, resets
        self.indices: Sequence[int] = range(env.num_envs)
        self.resets_singly = resets_singly(env)

    def reset(self) -> None:
        self.vector.reset(seeds.integer(self._seed, Stream.RESET, self.resets) >> 1)
        self.resets += 1
        self._look(self._encoded(self.vector.seen))

    def _look(self, observations: np.ndarray) -> None:
        self.resetting: Any = self.vector.resetting
        self.observations, self.masks = observations, self._masks(self.vector.seen, self.resetting)

    def _encoded(self, seen: Observed) -> np.ndarray:
        return self._policy.observations.encode(self.vector.nested(seen))

    def _masks(self, seen: Observed, over: np.ndarray) -> np.ndarray:
        """A finished episode's mask may close everything, so it is opened."""
        if not self._policy.masked:
            return seen.mask[:, :0]
        return self._policy.actions.read_mask(seen.mask | over[:, None], len(over))

    def step(self, samples: np.ndarray, restart: np.ndarray, signals: Sequence[str]) -> Step:
        vector, was_resetting = self.vector, self.vector.resetting
        after, rewards, terminated, ended, info = vector.step(self._policy.actions.stacked(samples))
        rows, masks = self._encoded(after), self._masks(after, terminated)
        values = tracked_in_batch(info, signals, ended)
        # Where one can't be reset alone, the first one's restarts are everyone's.
        restart = restart > ended if self.resets_singly else restart[0] > ended
        fresh = ended | restart | was_resetting
        if restart.any() and not self.resets_singly:
            self.reset()
        else:
            vector.reset_only(restart)
            self._look(rows if vector.seen is after else self._encoded(vector.seen))
        return Step(
            rows,
            masks,
            rewards,
            values,
            terminated,
            ended > terminated,
            restart,
            fresh if fresh.any() else None,
        )


class Batched:
    def __init__(
        self,
        make: Callable[[], VectorEnv],
        open_one: Callable[[], gym.Env],
        policy: NeuralPolicy,
        seed: int,
    ) -> None:
        self._make, self._open_one, self._policy, self._seed = make, open_one, policy, seed
        self._open: VectorEnv | None = None

    def restore(self, state: Mapping[str, np.ndarray]) -> None:
        self.stop()
        self._open = self._make()
        self._envs = Vectorised(self._open, self._policy, self._seed, int(state.get("resets", 0)))
        self._reset()
        if state:
            warn(
                "A VectorEnv's state can't be stored, so its environments start new episodes: "
                "this run will differ from an unbroken one."
            )

    def state(self) -> dict[str, np.ndarray]:
        return {"resets": np.asarray(self._envs.resets)}

    def _reset(self) -> None:
        with blame_simulator():
            self._envs.reset()
        self._rollout = Rollout(self._envs, self._policy)

    def collect(self, policy: NeuralPolicy, sampling: Sampling, number: int) -> Collected:
        generators = partial(one_for_all, self._seed)
        sampling = sampling._replace(staggered=sampling.staggered and self._envs.resets_singly)
        drawn = draws(policy.actions, generators, self._envs.indices, sampling, number)
        with noting_global_draws() if number == 1 else nullcontext():
            whole = self._rollout.collect(policy, sampling, drawn)
        return whole._replace(batch=whole.batch.thinned(sampling.send_every))

    def score(self, policy: NeuralPolicy, trial: evaluation.Trial) -> list[evaluation.Score]:
        env = self._open_one()
        scores = evaluation.score(env, policy, self._seed, trial)
        assert isinstance(env, FirstOfBatch)
        if self._open and env.vector.env.unwrapped is self._open.unwrapped:
            self._reset()  # The user lent the only one.
        return scores

    def stop(self) -> None:
        if self._open:
            close_env(self._open)
        self._open = None

    close = stop
