"""The rollout worker: some environments and a copy of the policy. It runs in any process."""

from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import replace
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np

from natac import seeds
from natac.errors import SimulatorError
from natac.policies.normaliser import Normaliser
from natac.policies.trained import TrainedPolicy
from natac.seeds import Stream
from natac.simulators import evaluation
from natac.simulators.chances import action_noise, restart_times
from natac.simulators.collector import Batch, Collected, forgetting
from natac.simulators.environment import (
    as_reward,
    blame_simulator,
    check_separate,
    close_env,
    noting_global_draws,
)
from natac.simulators.frames import Frames
from natac.simulators.mask_sources import MaskReader, mask_reader
from natac.simulators.mujoco_hooks import without_profiler
from natac.simulators.sampling import Sampling
from natac.simulators.tracking import tracked


class Bookmark(NamedTuple):
    """Enough to bring a fresh environment to the same state, by replaying its episode."""

    episode: int
    actions: np.ndarray
    observation: np.ndarray
    memory: np.ndarray | None = None

    def extended(self, later: "Bookmark") -> "Bookmark":
        if later.episode != self.episode:
            return later
        return later._replace(actions=np.concatenate([self.actions, later.actions]))


class Lane:
    """One environment and its current episode."""

    def __init__(self, env: gym.Env, index: int, policy: TrainedPolicy, seed: int) -> None:
        self.env, self.index, self.policy, self.seed = env, index, policy, seed
        self.observation: np.ndarray = np.zeros(policy.observations.size, policy.observations.dtype)
        self.mask = np.ones(policy.actions.logits if policy.masked else 0, bool)
        self.read_mask: MaskReader | None = None

    def reset(self, episode: int) -> None:
        self.episode, self.total, self.length = episode, 0.0, 0
        seed = seeds.integer(self.seed, Stream.RESET, self.index, episode)
        observation, info = self.env.reset(seed=seed)
        if self.policy.masked:
            self.read_mask = mask_reader(self.env, info, self.policy.observes_mask)
        self.observation = np.zeros_like(self.observation)
        self.policy.observations.write(self.observation, observation)
        self.update_mask(observation, info)

    def update_mask(self, observation: Any, info: dict[str, Any]) -> None:
        if self.read_mask:
            self.mask = self.policy.actions.read_mask(self.read_mask(observation, info))[0]

    def replay(self, bookmark: Bookmark) -> bool:
        """Return to a bookmark, or start the next episode if the environment does not repeat."""
        self.reset(bookmark.episode)
        ended = False
        for action in self.policy.actions.each(bookmark.actions):
            observation, reward, terminated, truncated, info = self.env.step(action)
            if ended := terminated or truncated:
                break
            self.total += as_reward(reward)
            self.length += 1
            self.observation = np.zeros_like(self.observation)
            self.policy.observations.write(self.observation, observation)
            self.update_mask(observation, info)
        repeated = not ended and np.array_equal(self.observation, bookmark.observation)
        if not repeated:
            self.reset(bookmark.episode + 1)
        return repeated


class RolloutWorker:
    """What an environment yields depends on its index, never on which worker holds it."""

    def __init__(
        self,
        make_env: Callable[[], gym.Env],
        indices: Sequence[int],
        policy: TrainedPolicy,
        seed: int,
    ) -> None:
        self.make_env, self.policy, self.seed = make_env, policy, seed
        self.indices = indices
        self.lanes: list[Lane] = []

    def start(self, bookmarks: Sequence[Bookmark]) -> tuple[list[Bookmark], int]:
        """Open the environments. Returns where each stands, and how many failed to replay."""
        self.close()
        for index in self.indices:
            try:
                self.lanes.append(Lane(self.make_env(), index, self.policy, self.seed))
            except SimulatorError as error:
                error.add_note("If only one copy of it can be open at a time, use --envs 1.")
                raise
        check_separate([lane.env for lane in self.lanes])
        places, failures = [], 0
        self.memory = self.policy.initial_memory(len(self.lanes))
        with blame_simulator():
            for number, lane in enumerate(self.lanes):
                if not bookmarks:
                    lane.reset(0)
                elif lane.replay(bookmarks[number]):
                    places.append(bookmarks[number])
                    if bookmarks[number].memory is not None:
                        self.memory[number] = bookmarks[number].memory
                    continue
                else:
                    failures += 1
                no_actions = np.zeros((0, self.policy.actions.sample_size), np.float32)
                places.append(Bookmark(lane.episode, no_actions, lane.observation))
        return places, failures

    def collect(
        self, weights: np.ndarray, normaliser: Normaliser, sampling: Sampling, iteration: int
    ) -> tuple[Collected, list[Bookmark]]:
        """The bookmarks have only this batch's actions: see `Bookmark.extended`."""
        policy = replace(self.policy, weights=weights, normaliser=normaliser)
        length, self.track = sampling.length, sampling.track
        rngs = [seeds.generator(self.seed, Stream.ACTIONS, x.index, iteration) for x in self.lanes]
        noise = action_noise(policy, rngs, sampling)
        restarts = restart_times(self.indices, rngs, sampling, iteration)

        frames = Frames(policy.observations, len(self.lanes))
        batch = self._empty_batch(length, frames.blank)
        episodes: list[list[tuple[float, ...]]] = [[] for _ in self.lanes]
        memories = []
        watching = noting_global_draws() if iteration == 1 else nullcontext()
        with blame_simulator(), without_profiler(), watching:
            for time, restart in enumerate(restarts.tolist()):
                after = self._step(policy, batch, frames, time, noise[time], restart, episodes)
                if after is not None:
                    memories.append((self.memory, after))
                    self.memory = forgetting(after, batch.ended[time])

        bookmarks = [
            Bookmark(x.episode, batch.actions[max(length - x.length, 0) :, n], x.observation)
            for n, x in enumerate(self.lanes)
        ]
        if memories:
            bookmarks = [x._replace(memory=y) for x, y in zip(bookmarks, self.memory, strict=True)]
            before, after = zip(*memories, strict=True)
            batch = batch._replace(
                observations=np.stack(list(map(policy.joined, before, batch.observations))),
                next_observations=np.stack(
                    list(map(policy.joined, after, batch.next_observations))
                ),
            )
        kept = batch.thinned(sampling.send_every)
        finished = [episode for lane in episodes for episode in lane]
        return Collected(kept, finished, frames.stacked()), bookmarks

    def _empty_batch(self, length: int, observed: np.ndarray) -> Batch:
        shape = (length, len(self.lanes))
        masked = (*shape, len(self.lanes[0].mask))
        return Batch(
            observations=np.zeros((length, *observed.shape), observed.dtype),
            masks=np.ones(masked, bool),
            actions=np.zeros((*shape, self.policy.actions.sample_size), np.float32),
            rewards=np.zeros(shape, np.float32),
            next_observations=np.zeros((length, *observed.shape), observed.dtype),
            next_masks=np.ones(masked, bool),
            terminated=np.zeros(shape, bool),
            ended=np.zeros(shape, bool),
        )

    def _step(
        self,
        policy: TrainedPolicy,
        batch: Batch,
        frames: Frames,
        time: int,
        noise: np.ndarray,
        restart: list[bool],
        episodes: list[list[tuple[float, ...]]],
    ) -> Any:
        """Returns the policy's memory after it."""
        rows = np.array([lane.observation for lane in self.lanes])
        batch.observations[time], next_rows = frames.keep(rows), np.zeros(rows.shape, rows.dtype)
        if not np.isfinite(rows).all():
            self._check_finite()
        if policy.masked:
            batch.masks[time] = [lane.mask for lane in self.lanes]
        distribution, memory = policy.step(self.memory, rows, batch.masks[time])
        batch.actions[time] = samples = distribution.mode(noise)
        rewards, write = batch.rewards[time], policy.observations.write

        for number, action in enumerate(policy.actions.each(samples)):
            lane = self.lanes[number]
            observation, reward, terminated, truncated, info = lane.env.step(action)
            lane.observation = next_rows[number]
            write(lane.observation, observation)
            rewards[number] = reward = as_reward(reward)
            lane.total += reward
            lane.length += 1
            if lane.total - lane.total != 0:  # NaN or infinity, without a function call.
                self._check_finite()
            if policy.masked and not terminated:
                lane.update_mask(observation, info)
                batch.next_masks[time, number] = lane.mask
            if terminated or truncated or restart[number]:
                batch.terminated[time, number] = bool(terminated)
                batch.ended[time, number] = True
                if terminated or truncated:
                    episodes[number].append((lane.total, lane.length, *tracked(info, self.track)))
                _check_finite(lane)
                lane.reset(lane.episode + 1)
        batch.next_observations[time] = frames.keep(next_rows)
        if time == len(batch.rewards) - 1:
            self._check_finite()
        return memory

    def _check_finite(self) -> None:
        for lane in self.lanes:
            _check_finite(lane)

    def score(
        self, weights: np.ndarray, normaliser: Normaliser, trial: evaluation.Trial
    ) -> list[evaluation.Score]:
        policy = replace(self.policy, weights=weights, normaliser=normaliser)
        return evaluation.score(self.make_env(), policy, self.seed, trial)

    def close(self) -> None:
        while self.lanes:
            close_env(self.lanes.pop().env)


def _check_finite(lane: Lane) -> None:
    for field, value in (("observation", lane.observation), ("reward", lane.total)):
        if not np.isfinite(value).all():
            raise SimulatorError(
                f"The {field} holds NaN or infinity at step {lane.length} of episode "
                f"{lane.episode + 1} in environment copy {lane.index}: fix the environment."
            )
