"""A simulator to train in: its kind, its spaces, and the collector that suits it."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.vector import VectorEnv

from natac.errors import NatacError, warn
from natac.policies.neural.policy import NeuralPolicy
from natac.simulators import evaluation, mask_sources
from natac.simulators.batched import Batched
from natac.simulators.collector import Collector
from natac.simulators.copies import Copies
from natac.simulators.environment import (
    UNSEEDED,
    blame_simulator,
    check_separate,
    close_env,
    reward_threshold,
    running_normaliser,
    time_limit,
)
from natac.simulators.objects import copier
from natac.simulators.recipe import EnvSource, Recipe, as_env
from natac.simulators.team import Team, is_team
from natac.simulators.vector import holds_copies, resets_singly
from natac.spaces import leaves, unusable

SAMPLE_COPIES = 8
"""Asked of a batch, to see whether it leaves its size open."""
MOST_SEPARATE_COPIES, MOST_LOCAL_WORKERS = 4096, 256


class Simulator:
    def __init__(self, source: EnvSource, recipe: Recipe, envs: int | None, seed: int) -> None:
        """`envs` is the number of copies that the run must have, if any."""
        self.recipe, self.seed = recipe.seeded(seed), seed
        self.envs = envs
        """The same, or the number that this simulator fixes."""
        is_one = is_team(source) or (
            isinstance(source, gym.Env) and not isinstance(source, VectorEnv)
        )
        if is_one and envs != 1:
            self._copy_or_borrow(source)
        made = self.recipe.make(envs or SAMPLE_COPIES, insist=envs is not None)
        self.is_compiled = isinstance(made, tuple)
        self.in_batches = isinstance(made, VectorEnv | tuple)
        self.steps_are_cheap = self.in_batches and not (
            isinstance(made, VectorEnv) and holds_copies(made)
        )
        self.resets_singly = not isinstance(made, VectorEnv) or resets_singly(made)
        sample = as_env(made)
        self.sample: Any = sample
        """Closed: for its spaces and its spec."""
        self.solved_at, self.time_limit = reward_threshold(sample), time_limit(sample)
        self.agents = tuple(map(str, made.names)) if isinstance(made, Team) else ()
        inner = made[0] if isinstance(made, tuple) else made.unwrapped
        self.label = getattr(getattr(made, "spec", None), "id", None) or type(inner).__name__
        try:
            self._normaliser = running_normaliser(made)
            if isinstance(made, VectorEnv) and (envs or not self._is_open(made.num_envs)):
                self._take_size(made.num_envs)
            self.observation_space = sample.observation_space
            self.action_space = sample.action_space
            self.step_cap = evaluation.step_cap(sample, None)
            starts = set()
            for _ in range(2):
                first = evaluation.Episode(sample, seed, self.step_cap)
                starts.add(_digest(sample, first.observation))
            self._repeats = len(starts) == 1 or recipe.is_envpool
        finally:
            close_env(sample)
        self.has_mask = first.mask is not None
        self.observes_mask = first.read_mask is mask_sources.from_observation
        left_out = unusable(self.observation_space)
        if left_out and any(leaves(self.observation_space, "observation")):
            warn(f"The policy does not see {', '.join(left_out)}: natac can use only numbers.")

    def _copy_or_borrow(self, env: Any) -> None:
        if copy := copier(env):
            self.recipe = replace(self.recipe, maker=copy)
            return
        cause = "A copy of this environment can't be made, or plays differently"
        if self.envs:
            raise NatacError(f"{cause}: pass a function that makes one, or envs=1.")
        warn(f"{cause}, so it is stepped alone: pass a function that makes one, to use every core.")
        self.envs = 1

    def _is_open(self, size: int) -> bool:
        return size == SAMPLE_COPIES and self.recipe.leaves_copies_open

    def _take_size(self, size: int) -> None:
        if self.envs not in (None, size):
            raise NatacError(
                f"The VectorEnv has {size} environments, and the run {self.envs}: leave out "
                "--envs, or give the function that makes it a num_envs argument."
            )
        self.envs = size

    def check_new_run(self) -> None:
        """Find at once what would spoil a new run's result."""
        if self._normaliser:
            raise NatacError(
                f"{self._normaliser} keeps running statistics that a saved policy would lack, and "
                "natac normalises observations and rewards by itself: remove that wrapper."
            )
        if not self._repeats:
            warn(UNSEEDED)

    def check(self, envs: int, workers: int | None, on_a_cluster: bool) -> None:
        """`workers` is what the user asked for."""
        if self.in_batches and (workers or 1) > 1:
            raise NatacError(
                "A simulator that steps in batches has no workers: leave out --workers."
            )
        if envs > MOST_SEPARATE_COPIES and not self.in_batches:
            raise NatacError(
                f"--envs goes up to {MOST_SEPARATE_COPIES:,} separate copies: lower it, or give a "
                "VectorEnv."
            )
        if min(envs, workers or 1) > MOST_LOCAL_WORKERS and not on_a_cluster:
            raise NatacError(f"--workers goes up to {MOST_LOCAL_WORKERS} without --ray: lower it.")
        if self.in_batches and on_a_cluster:
            raise NatacError("A simulator that steps in batches runs here: leave out --ray.")
        if envs > 1 and not self.in_batches:
            close_env(second := self.recipe.open_another())
            check_separate([self.sample, second])

    def collector(
        self, policy: NeuralPolicy, envs: int, workers: int, host: Callable[..., Any] | None
    ) -> Collector:
        open_one = self.recipe.open_another
        if self.is_compiled:
            from natac.simulators.compiled.collector import Compiled  # It loads JAX.

            return Compiled(self.sample, policy, envs, self.seed)
        if self.in_batches:
            return Batched(
                partial(self.recipe.make, envs, insist=True), open_one, policy, self.seed
            )
        return Copies(open_one, policy, envs, workers, self.seed, host)


def _digest(env: gym.Env, observation: Any) -> bytes:
    parts = leaves(env.observation_space, "observation")
    with blame_simulator():
        return b"".join(np.asarray(leaf.pick(observation)).tobytes() for leaf in parts)
