"""The one learner: an algorithm's state and its compiled update, fed by a source of steps."""

from dataclasses import replace
from typing import Any

import jax
import numpy as np

from natac import seeds
from natac.errors import NatacError
from natac.neural.actor import Actor
from natac.neural.view import View
from natac.online.algorithms import RECORDS
from natac.online.algorithms.common import Metrics, Task
from natac.online.compiling import CompiledUpdate
from natac.online.loop import Snapshot
from natac.online.settings import Online
from natac.online.sources.source import Request, Round, Source, Steps
from natac.policies.neural.encoders import Builder
from natac.policies.neural.policy import NeuralPolicy
from natac.seeds import Stream


def task_of(settings: Online, policy: NeuralPolicy, own_critic: Builder | None) -> Task[Any]:
    actor = Actor.of(policy, settings.learn_std, settings.sequence)
    return Task(settings, actor, RECORDS[type(settings)].critic(settings, actor, own_critic))


class Learner:
    def __init__(
        self, task: Task[Any], source: Source, start: Snapshot, seed: int, signals: tuple[str, ...]
    ) -> None:
        self._task, self._source, self._seed, self._signals = task, source, seed, signals
        self.policy, self.batch_steps = start.policy, task.settings.batch_steps
        self._algorithm = algorithm = RECORDS[type(task.settings)]
        self._update = CompiledUpdate(self._learn, algorithm.critic_first)
        self._state = algorithm.init(
            task, self.policy.weights, seeds.generator(seed, Stream.WEIGHTS, 1)
        )
        if start.learner:
            self._restore(start.learner)

    def _learn(self, steps: Steps, state: Any, entropy: Any, progress: Any) -> tuple[Any, Metrics]:
        view = View(self.policy.observations, steps.scalings, steps.frames)
        task = replace(self._task, actor=replace(self._task.actor, view=view))
        return self._algorithm.update(task, state, steps.steps, jax.random.key(entropy), progress)

    def advance(self, iteration: int, progress: float) -> tuple[Round, dict[str, float]]:
        settings = self._task.settings
        policy = self.policy
        steps = (iteration - 1) * self.batch_steps
        sampling = settings.sampling(progress, steps)._replace(signals=self._signals)
        entropy = np.uint32(seeds.integer(self._seed, Stream.UPDATE, iteration))
        arguments = self._state, entropy, np.float32(progress)
        done = self._source.round(Request(policy, sampling, iteration), self._update, *arguments)
        (state, metrics, finite), normaliser = done.outcome, done.normaliser
        if not finite:
            raise NatacError(
                f"Learning diverged at update {iteration}: lower the step sizes, "
                "or bring the environment's rewards and observations to a moderate size."
            )
        if steps < settings.catch_up:
            state, metrics = state._replace(actor=self._state.actor), metrics | {"kl": 0}
            if policy.normaliser.seen:  # New statistics would move the policy too.
                normaliser = policy.normaliser
        self._state = state
        self.policy = replace(policy, weights=np.asarray(state.actor), normaliser=normaliser)
        return done, {name: float(value) for name, value in metrics.items()}

    def state(self) -> dict[str, Any]:
        return {
            jax.tree_util.keystr(path, simple=True, separator="."): leaf
            for path, leaf in jax.tree.leaves_with_path(self._state)
        }

    def _restore(self, stored: dict[str, np.ndarray]) -> None:
        arrays = [stored.get(name) if x.size else x for name, x in self.state().items()]
        for (name, wanted), array in zip(self.state().items(), arrays, strict=True):
            if array is None or array.shape != wanted.shape:
                raise NatacError(
                    f"The checkpoint's {name} does not fit: resume with the run's own networks."
                )
        self._state = jax.tree.unflatten(jax.tree.structure(self._state), arrays)
