"""Playing whole episodes, one step at a time."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import nullcontext
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np

from natac import seeds
from natac.errors import SimulatorError, warn
from natac.policies import masks
from natac.policies.actions import Actions
from natac.policies.contract import Policy
from natac.policies.controller import RandomPlay
from natac.seeds import Stream
from natac.simulators.environment import (
    as_reward,
    blame_simulator,
    close_env,
    time_limit,
    with_cost_in_info,
)
from natac.simulators.mask_sources import mask_reader
from natac.simulators.mujoco_hooks import without_profiler
from natac.simulators.team import MID_ROUND, Team
from natac.simulators.tracking import added, tracked

EPISODES = 20
STEP_CAP = 10_000
"""Where an episode is cut if the environment has no time limit of its own."""


class Score(NamedTuple):
    total: float
    capped: bool
    length: int
    terminated: bool
    tracked: tuple[float, ...] = ()
    tracked_totals: tuple[float, ...] = ()
    reach: tuple[float, ...] = ()
    """The largest size of each entry of the policy's samples, where a Box's bounds are ±1."""


class Trial(NamedTuple):
    """Which episodes to play, by their numbers, and how."""

    episodes: Sequence[int]
    greedy: bool | None = True
    max_steps: int | None = None
    track: tuple[str, ...] = ()
    at_random: bool = False
    """Random play takes the policy's place."""


def step_cap(env: gym.Env, max_steps: int | None) -> int:
    return max_steps or time_limit(env) or STEP_CAP


class Episode:
    """An episode in play: look at `observation` and `mask`, then `step`, until it is `over`."""

    def __init__(self, env: gym.Env, seed: int, cap: int, observes_mask: bool = True) -> None:
        self.env, self.cap = env, cap
        self.steps = 0
        self._memories: dict[Any, Any] = {}
        self.terminated = self.truncated = False
        with blame_simulator():
            self.observation, info = env.reset(seed=seed)
            self.info: dict[str, Any] = info
            self.read_mask = mask_reader(env, info, observes_mask)
            self.mask = self.read_mask and self._open(self.read_mask(self.observation, info))

    def _open(self, mask: Any) -> Any:
        """A compiled rollout can't stop at a mask that closes everything, and takes any action."""
        if not getattr(self.env, "has_dead_ends", False):
            return mask
        actions = Actions(self.env.action_space)
        flags = masks.flatten(actions.space, mask, 1)[0]
        return np.concatenate([flags[x] | ~flags[x].any() for x in actions.logit_blocks])

    def decide(self, policy: Policy) -> Any:
        """The policy's distribution now. In a team, each agent has a memory of its own."""
        whose = policy, self.env.whose_turn if isinstance(self.env, Team) else None
        distribution, self._memories[whose], _ = policy.decide(
            self.observation, self.mask, self._memories.get(whose)
        )
        return distribution

    @property
    def capped(self) -> bool:
        return self.steps >= self.cap and not (self.terminated or self.truncated)

    @property
    def over(self) -> bool:
        return self.terminated or self.truncated or self.capped

    def step(self, action: Any) -> float:
        with blame_simulator():
            outcome = with_cost_in_info(self.env.step(action))
            self.observation, reward, self.terminated, self.truncated, info = outcome
            if self.read_mask and not self.terminated:
                self.mask = self._open(self.read_mask(self.observation, info))
        self.info = info
        if not self.steps and not self.read_mask and masks.KEY in info:
            warn(f"info[{masks.KEY!r}] is ignored, since reset gives none: give it there too.")
        reward = as_reward(reward)
        self.steps += MID_ROUND not in info
        if not math.isfinite(reward):
            raise SimulatorError(
                f"The reward is {reward} at step {self.steps} of an episode: fix the environment."
            )
        return reward


def play(
    env: gym.Env,
    policy: Policy,
    greedy: bool | None,
    seed: int,
    episodes: Iterable[int],
    max_steps: int | None = None,
    watch: Callable[[], None] | None = None,
    track: Sequence[str] = (),
) -> Iterator[Score]:
    """The seed and its number decide an episode."""
    cap = step_cap(env, max_steps)
    for number in episodes:
        rng = seeds.generator(seed, Stream.EVALUATION_ACTIONS, number)
        reset_seed = seeds.integer(seed, Stream.EVALUATION_RESET, number)
        episode = Episode(env, reset_seed, cap, policy.observes_mask)
        total, reach, totals = 0.0, 0.0, np.full(len(track), np.nan)
        while not episode.over:
            if watch and MID_ROUND not in episode.info:
                watch()
            sample = episode.decide(policy).sample(rng, policy.is_greedy(greedy))
            total += episode.step(policy.decode(sample, single=True))
            reach = np.maximum(reach, abs(sample))
            totals = added(totals, episode.info, track) if track else totals
        last = tracked(episode.info, track)
        ending = episode.capped, episode.steps, bool(episode.terminated)
        yield Score(total, *ending, last, tuple(totals), tuple(np.ravel(reach).tolist()))


def score(env: gym.Env, policy: Policy, seed: int, trial: Trial) -> list[Score]:
    """Play its episodes, and close the environment."""
    try:
        return play_trial(env, policy, seed, trial)
    finally:
        close_env(env)


def play_trial(env: gym.Env, policy: Policy, seed: int, trial: Trial) -> list[Score]:
    episodes, greedy, max_steps, track, at_random = trial
    with (
        RandomPlay().in_simulator(env) if at_random else nullcontext(policy) as player,
        without_profiler(),
    ):
        return list(play(env, player, greedy, seed, episodes, max_steps, track=track))


def warn_if_capped(capped: int, episodes: int, cap: int) -> None:
    if capped:
        warn(
            f"{capped} of {episodes} episodes were cut at the cap of {cap:,} steps: "
            "give the environment a time limit, or choose the cap with --max-steps."
        )
