"""An algorithm at work: its state, its compiled update, and the normalising around that."""

from dataclasses import replace
from typing import Any

import jax
import numpy as np

from natac import seeds
from natac.errors import NatacError
from natac.online.algorithms import RECORDS
from natac.online.algorithms.common import Task
from natac.online.compiling import CompiledUpdate
from natac.online.loop import Snapshot
from natac.online.settings import Online
from natac.policies.distribution import Actor
from natac.policies.networks import Network
from natac.policies.seeing import SeeingPolicy
from natac.seeds import Stream
from natac.simulators.collector import Batch


class Learner:
    def __init__(self, settings: Online, start: Snapshot, seed: int, critic: Network | None):
        self.policy, self.sampling, self._seed = start.policy, settings.sampling(), seed
        algorithm = RECORDS[type(settings)]
        actor = Actor(
            self.policy.network, self.policy.actions, settings.learn_std, settings.sequence
        )
        task = Task(settings, self.policy.observations, actor, critic)
        self._update = CompiledUpdate(algorithm, task)
        rng = seeds.generator(seed, Stream.WEIGHTS, 1)
        self._state = algorithm.init(task, self.policy.weights, rng)
        if start.learner:
            self._restore(start.learner)

    def begin(self, iteration: int, progress: float) -> None:
        """There is nothing to learn from until the batch is in."""

    def learn(self, batch: Batch, iteration: int, progress: float) -> dict[str, float]:
        """Learn with the statistics that the batch was sampled with; only then move them."""
        policy = self.policy
        normalised = batch._replace(
            observations=policy.normalise(batch.observations),
            next_observations=policy.normalise(batch.next_observations),
        )
        scaling = policy.scaling if isinstance(policy, SeeingPolicy) else None
        outcome = self._update(*self._inputs(normalised, iteration, progress), scaling)
        return self._adopt(outcome, batch, iteration)

    def _inputs(self, steps: Any, iteration: int, progress: float) -> tuple[Any, ...]:
        entropy = np.uint32(seeds.integer(self._seed, Stream.UPDATE, iteration))
        return self._state, steps, entropy, np.float32(progress)

    def _adopt(self, outcome: Any, batch: Batch, iteration: int) -> dict[str, float]:
        """Take on an update's state, and move the normaliser by the batch."""
        policy, (state, metrics, finite) = self.policy, outcome
        if not finite:
            raise NatacError(
                f"Learning diverged at update {iteration}: lower the step sizes, "
                "or bring the environment's rewards and observations to a moderate size."
            )
        rows = batch.observations.reshape(-1, batch.observations.shape[-1])
        normaliser = policy.normaliser_after(rows)
        self._state = state
        self.policy = replace(policy, weights=np.asarray(state.actor), normaliser=normaliser)
        return {name: float(value) for name, value in metrics.items()}

    def state(self) -> dict[str, Any]:
        return {
            jax.tree_util.keystr(path, simple=True, separator="."): leaf
            for path, leaf in jax.tree.leaves_with_path(self._state)
        }

    def _restore(self, stored: dict[str, np.ndarray]) -> None:
        wanted = self.state()
        for name, array in wanted.items():
            if name not in stored or stored[name].shape != array.shape:
                raise NatacError(
                    f"The checkpoint's {name} does not fit: resume with the run's own networks."
                )
        self._state = jax.tree.unflatten(jax.tree.structure(self._state), map(stored.get, wanted))
