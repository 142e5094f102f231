"""The adapter for separate copies of a team."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from natac import seeds
from natac.policies.neural.policy import NeuralPolicy
from natac.seeds import Stream
from natac.simulators.rollout import Step
from natac.simulators.team import Outcome, Team
from natac.simulators.tracking import tracked


class Teams:
    """Each copy has a slot for each possible agent. An absent agent's steps see only zeros, pay
    nothing and terminate at once, so nothing is learned from them."""

    resetting: np.ndarray | None = None

    def __init__(self, envs: list[Any], indices: Sequence[int], policy: NeuralPolicy, seed: int):
        self.envs: list[Team] = envs
        self.indices, self._policy, self._seed = indices, policy, seed
        self._width, self.episodes = len(policy.agents), [0] * len(envs)
        self.observations, self.masks = self._blank()

    def _blank(self) -> tuple[np.ndarray, np.ndarray]:
        slots, observations = len(self.envs) * self._width, self._policy.observations
        masks = np.ones((slots, self._policy.actions.logits * self._policy.masked), bool)
        return np.zeros((slots, observations.size), observations.dtype), masks

    def _write(self, arrays: Any, slot: int, observation: Any, mask: Any) -> None:
        self._policy.observations.write(arrays[0][slot], observation)
        if self._policy.masked:
            arrays[1][slot] = self._policy.actions.read_mask(mask)[0]

    def _place(self, copy: int) -> None:
        first = copy * self._width
        self.observations[first : first + self._width] = 0
        self.masks[first : first + self._width] = True
        for number, seen in self.envs[copy].present.items():
            self._write((self.observations, self.masks), first + number, *seen)

    def reset(self, copy: int, episode: int) -> None:
        self.episodes[copy] = episode
        self.envs[copy].reset(
            seed=seeds.integer(self._seed, Stream.RESET, self.indices[copy], episode)
        )
        self._place(copy)

    def _played(self, copy: int, actions: Any) -> dict[int, Outcome]:
        return self.envs[copy].step_all({n: actions[n] for n in self.envs[copy].present})

    def replay(self, copy: int, episode: int, samples: np.ndarray) -> float:
        """Play an episode again. Gives its return so far, or NaN if it ended."""
        self.reset(copy, episode)
        total = 0.0
        for row in samples:
            outcomes = self._played(copy, self._policy.actions.each(row.reshape(self._width, -1)))
            if not self.envs[copy].present:
                return np.nan
            total += sum(x.reward for x in outcomes.values())
        self._place(copy)
        return total

    def step(self, samples: np.ndarray, restart: np.ndarray, signals: Sequence[str]) -> Step:
        """A team restarts when its first slot does."""
        width, actions, slots = self._width, self._policy.actions.each(samples), len(samples)
        after, (self.observations, self.masks) = self._blank(), self._blank()
        rewards, values = np.zeros(slots), np.full((slots, len(signals)), np.nan)
        terminated, truncated = np.ones(slots, bool), np.zeros(slots, bool)
        finished = np.zeros(len(self.envs), bool)
        for copy, env in enumerate(self.envs):
            for number, own in self._played(copy, actions[copy * width :]).items():
                slot = copy * width + number
                self._write(
                    after, slot, own.observation, None if number not in env.present else own.mask
                )
                rewards[slot], values[slot] = own.reward, tracked(own.info, signals)
                terminated[slot], truncated[slot] = own.terminated, own.truncated
            finished[copy] = not env.present
            if finished[copy] or restart[copy * width]:
                self.reset(copy, self.episodes[copy] + 1)
            else:
                self._place(copy)
        ended, restarts = terminated | truncated, restart[::width].repeat(width)
        by_copy = values.reshape(len(self.envs), width, len(signals))
        sums = np.where(np.isnan(by_copy).all(axis=1), np.nan, np.nansum(by_copy, axis=1))
        whole = rewards.reshape(-1, width).sum(axis=1), sums, finished, finished | restart[::width]
        return Step(
            *after,
            rewards,
            values,
            terminated,
            truncated,
            restarts > ended,
            ended | restarts,
            whole,
        )
