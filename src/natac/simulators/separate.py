"""The adapter for separate copies of a plain environment."""

from collections.abc import Sequence
from typing import Any

import gymnasium as gym
import numpy as np

from natac import seeds
from natac.policies.neural.policy import NeuralPolicy
from natac.seeds import Stream
from natac.simulators.environment import as_reward, with_cost_in_info
from natac.simulators.mask_sources import MaskReader, mask_reader
from natac.simulators.rollout import Step
from natac.simulators.tracking import tracked


class Separate:
    """Each copy has a slot. What it yields depends on its index, and never on the others."""

    resetting: np.ndarray | None = None

    def __init__(
        self, envs: list[gym.Env], indices: Sequence[int], policy: NeuralPolicy, seed: int
    ):
        self.envs, self.indices, self._policy, self._seed = envs, indices, policy, seed
        self.observations: np.ndarray = np.zeros(
            (len(envs), policy.observations.size), policy.observations.dtype
        )
        self.masks = np.ones((len(envs), policy.actions.logits * policy.masked), bool)
        self.episodes = [0] * len(envs)
        self._mask_readers: list[MaskReader | None] = [None] * len(envs)

    def reset(self, slot: int, episode: int) -> None:
        self.episodes[slot], env = episode, self.envs[slot]
        seed = seeds.integer(self._seed, Stream.RESET, self.indices[slot], episode)
        observation, info = env.reset(seed=seed)
        if self._policy.masked:
            self._mask_readers[slot] = mask_reader(env, info, self._policy.observes_mask)
        self._place(slot, observation, info)

    def replay(self, slot: int, episode: int, samples: np.ndarray) -> float:
        """Play an episode again. Gives its return so far, or NaN if it ended."""
        self.reset(slot, episode)
        total = 0.0
        for action in self._policy.actions.each(samples):
            observation, reward, terminated, truncated, info = with_cost_in_info(
                self.envs[slot].step(action)
            )
            if terminated or truncated:
                return np.nan
            total += as_reward(reward)
            self._place(slot, observation, info)
        return total

    def _place(self, slot: int, observation: Any, info: dict[str, Any]) -> None:
        self.observations[slot] = 0
        self._policy.observations.write(self.observations[slot], observation)
        if self._policy.masked:
            self.masks[slot] = self._mask(slot, observation, info)

    def _mask(self, slot: int, observation: Any, info: dict[str, Any]) -> np.ndarray:
        read = self._mask_readers[slot]
        return self._policy.actions.read_mask(read and read(observation, info))[0]

    def step(self, samples: np.ndarray, restart: np.ndarray, signals: Sequence[str]) -> Step:
        policy, write, envs = self._policy, self._policy.observations.write, self.envs
        rows = self.observations = np.zeros(self.observations.shape, self.observations.dtype)
        masks = self.masks = self.masks | True if policy.masked else self.masks
        rewards, values, ends = [], np.empty((len(envs), len(signals))), {}
        for slot, action in enumerate(policy.actions.each(samples)):
            observation, reward, terminated, truncated, info = with_cost_in_info(
                envs[slot].step(action)
            )
            write(rows[slot], observation)
            rewards.append(as_reward(reward))
            if signals:
                values[slot] = tracked(info, signals)
            if policy.masked and not terminated:
                masks[slot] = self._mask(slot, observation, info)
            if terminated or truncated:
                ends[slot] = bool(terminated)
        if not (ends or True in restart.tolist()):  # Most steps, so they make no more arrays.
            return Step(rows, masks, np.array(rewards), values, restart, restart, restart, None)

        terminal, finished = np.zeros((2, len(envs)), bool)
        terminal[[*ends]], finished[[*ends]] = [*ends.values()], True
        self.observations, self.masks, fresh = rows.copy(), masks.copy(), finished | restart
        for slot in np.flatnonzero(fresh).tolist():
            self.reset(slot, self.episodes[slot] + 1)
        return Step(
            rows,
            masks,
            np.array(rewards),
            values,
            terminal,
            finished > terminal,
            restart > finished,
            fresh,
        )
