"""The one learner: an algorithm's state and its compiled update, fed by a source of steps."""

import json
from dataclasses import replace
from functools import lru_cache, partial
from typing import Any

import jax
import numpy as np

from natac import seeds
from natac.errors import NatacError
from natac.neural.actor import Actor
from natac.neural.view import View
from natac.online.algorithms import RECORDS
from natac.online.algorithms.common import Task
from natac.online.compiling import CompiledUpdate
from natac.online.loop import Snapshot
from natac.online.prices import Bound, Pricing
from natac.online.settings import Online
from natac.online.sources.source import Request, Round, Source, Steps
from natac.policies.arrays import prefixed, under
from natac.policies.neural.encoders import Builder
from natac.policies.neural.policy import NeuralPolicy
from natac.seeds import Stream

KEPT_UPDATES = 16


def task_of(
    settings: Online, policy: NeuralPolicy, own_critic: Builder | None, costs: tuple[str, ...] = ()
) -> Task[Any]:
    actor = Actor.of(policy, settings.learn_std, settings.sequence)
    return Task(settings, actor, RECORDS[type(settings)].critic(settings, actor, own_critic), costs)


def _learn(
    task: Task[Any], steps: Steps, state: Any, entropy: Any, progress: Any, prices: Any
) -> Any:
    view = View(task.actor.view.observations, steps.scalings, steps.frames)
    settings, batch = task.settings, steps.steps
    # Once for all its passes, unless it is too large, or memory needs the simulator's units.
    if not (settings.replays or settings.memory or view.observations.pictures):
        batch, view = batch.with_observations(view.normalised), replace(view, is_normalised=True)
    task = replace(task, actor=replace(task.actor, view=view), prices=prices)
    return RECORDS[type(settings)].update(task, state, batch, jax.random.key(entropy), progress)


@lru_cache(KEPT_UPDATES)
def _updates_for(*_: Any) -> list[CompiledUpdate]:
    return []


def _update_of(task: Task[Any], policy: NeuralPolicy, own_critic: Any) -> CompiledUpdate:
    """Tracing takes seconds, so a process's later runs of the same form share the first's."""
    settings = replace(task.settings, eval_every=0, catch_up=0)
    is_ours = not (own_critic or policy.has_own_network)
    kept = _updates_for(settings, json.dumps(policy.details()), task.costs) if is_ours else []
    if not kept:
        kept.append(CompiledUpdate(partial(_learn, task), RECORDS[type(settings)].critic_first))
    return kept[0]


class Learner:
    def __init__(
        self,
        settings: Online,
        own_critic: Builder | None,
        source: Source,
        start: Snapshot,
        seed: int,
        signals: tuple[str, ...],
        bounds: tuple[Bound, ...] = (),
    ) -> None:
        self._settings, self._source, self._seed, self._signals = settings, source, seed, signals
        self.policy, self.batch_steps = start.policy, settings.batch_steps
        self._pricing = Pricing(
            bounds,
            signals,
            by_probes=settings.replays and settings.envs > (len(self.policy.agents) or 1),
        )
        task = task_of(settings, self.policy, own_critic, tuple(x.name for x in bounds))
        self._update = _update_of(task, self.policy, own_critic)
        rng = seeds.generator(seed, Stream.WEIGHTS, 1)
        self._state = RECORDS[type(settings)].init(task, self.policy.weights, rng)
        if start.learner:
            self._pricing.restore(under("prices", start.learner))
            self._restore(start.learner)

    def advance(self, iteration: int, progress: float) -> tuple[Round, dict[str, float]]:
        settings = self._settings
        policy = self.policy
        steps = (iteration - 1) * self.batch_steps
        sampling = settings.sampling(progress)._replace(
            signals=self._signals, probes=self._pricing.by_probes
        )
        entropy = np.uint32(seeds.integer(self._seed, Stream.UPDATE, iteration))
        arguments = self._state, entropy, np.float32(progress), self._pricing.signed()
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
        if iteration == 1:
            self._pricing.check_given(done.absent)
        metrics |= self._pricing.after(done.episodes, progress, steps < settings.catch_up)
        return done, {name: float(value) for name, value in metrics.items()}

    def state(self) -> dict[str, Any]:
        return self._arrays() | prefixed("prices", self._pricing.arrays())

    def _arrays(self) -> dict[str, Any]:
        return {
            jax.tree_util.keystr(path, simple=True, separator="."): leaf
            for path, leaf in jax.tree.leaves_with_path(self._state)
        }

    def _restore(self, stored: dict[str, np.ndarray]) -> None:
        fresh = self._arrays()
        arrays = [stored.get(name) if x.size else x for name, x in fresh.items()]
        for (name, wanted), array in zip(fresh.items(), arrays, strict=True):
            if array is None or array.shape != wanted.shape:
                raise NatacError(
                    f"The checkpoint's {name} does not fit: resume with the run's own networks."
                )
        self._state = jax.tree.unflatten(jax.tree.structure(self._state), arrays)
