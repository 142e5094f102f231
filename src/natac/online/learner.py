"""An algorithm at work: its state, its compiled update, and the normalising around that."""

import time
from dataclasses import replace
from typing import Any

import jax
import numpy as np

from natac import seeds
from natac.errors import NatacError
from natac.online.algorithms import RECORDS
from natac.online.algorithms.common import Metrics, Task
from natac.online.compiling import CompiledUpdate
from natac.online.loop import Round, Snapshot
from natac.online.schedules import slow_share
from natac.online.settings import Nac, Online
from natac.online.steps import Steps
from natac.policies.distribution import Actor
from natac.policies.networks import Network
from natac.policies.normaliser import Normaliser
from natac.seeds import Stream
from natac.simulators.collector import Collected, Collector


class Learner:
    def __init__(self, settings: Online, start: Snapshot, seed: int, critic: Network | None):
        self.policy, self.sampling, self._seed = start.policy, settings.sampling(), seed
        self.batch_steps = settings.batch_steps
        self._algorithm = algorithm = RECORDS[type(settings)]
        actor = Actor(
            self.policy.network, self.policy.actions, settings.learn_std, settings.sequence
        )
        self._task = task = Task(settings, self.policy.observations, actor, critic)
        self._update = CompiledUpdate(self._learn, algorithm.critic_first)
        rng = seeds.generator(seed, Stream.WEIGHTS, 1)
        self._state = algorithm.init(task, self.policy.weights, rng)
        if start.learner:
            self._restore(start.learner)

    def advance(self, collector: Collector, iteration: int, progress: float) -> Round:
        """Learn with the statistics that the batch was sampled with; only then move them."""
        collected, seconds = self._collect(collector, iteration, progress)
        steps = Steps.of(collected, self.policy.scaling)
        outcome = self._update(*self._inputs(steps, iteration, progress))
        return self._finish(collected, seconds, outcome, iteration)

    def _learn(self, state: Any, steps: Any, key: Any, progress: Any) -> tuple[Any, Metrics]:
        task, batch = steps.prepared(self._task)
        return self._algorithm.update(task, state, batch, key, progress)

    def _collect(
        self, collector: Collector, iteration: int, progress: float
    ) -> tuple[Collected, float]:
        began, sampling = time.perf_counter(), self.sampling
        if isinstance(settings := self._task.settings, Nac):
            steps = (iteration - 1) * self.batch_steps
            sampling = sampling._replace(slow_share=slow_share(settings, progress, steps))
        collected = collector.collect(self.policy, sampling, iteration)
        return collected, time.perf_counter() - began

    def _finish(self, collected: Collected, seconds: float, outcome: Any, iteration: int) -> Round:
        batch, episodes, frames = collected
        rows = batch.observations.reshape(-1, batch.observations.shape[-1])
        metrics = self._adopt(outcome, self.policy.normaliser_after(rows, frames), iteration)
        return Round(batch, episodes, float(batch.rewards.mean()), metrics, seconds)

    def _inputs(self, steps: Any, iteration: int, progress: float) -> tuple[Any, ...]:
        entropy = np.uint32(seeds.integer(self._seed, Stream.UPDATE, iteration))
        return self._state, steps, entropy, np.float32(progress)

    def _adopt(self, outcome: Any, normaliser: Normaliser, iteration: int) -> dict[str, float]:
        policy, (state, metrics, finite) = self.policy, outcome
        if not finite:
            raise NatacError(
                f"Learning diverged at update {iteration}: lower the step sizes, "
                "or bring the environment's rewards and observations to a moderate size."
            )
        if (iteration - 1) * self.batch_steps < self._task.settings.catch_up:
            state, metrics = state._replace(actor=self._state.actor), metrics | {"kl": 0}
            if policy.normaliser.seen:  # New statistics would move the policy too.
                normaliser = policy.normaliser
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
