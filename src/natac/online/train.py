"""The one training loop. It yields its progress, and knows nothing of files or terminals."""

import importlib
import time
from collections.abc import Iterator
from contextlib import nullcontext
from dataclasses import replace
from typing import Any

import jax
import numpy as np

from natac import seeds
from natac.errors import NatacError
from natac.online.algorithms.common import Task
from natac.online.autocorrelation import decorrelation_lag
from natac.online.compiling import compiled, mending_cache
from natac.online.distribution import Actor
from natac.online.networks import Network
from natac.online.policy import Policy
from natac.online.rollout import Batch
from natac.online.sampler import Sampler
from natac.online.settings import Online, Sampling, TwoPhases
from natac.online.snapshot import Snapshot
from natac.seeds import Stream

# `--drop auto` never takes so large an M that the run has fewer updates than this.
MIN_UPDATES = 25
CHECK_EPISODES = 3


def train(
    algo: str,
    settings: Online,
    sampler: Sampler,
    start: Policy | Snapshot,
    total_steps: int,
    seed: int,
    critic_network: Network | None = None,
) -> Iterator[tuple[Snapshot, dict[str, float]]]:
    """Sample and update until `total_steps`, rounded up to a whole update."""
    if isinstance(start, Snapshot):
        sampler.start(start.bookmarks)
        snapshot = start
    else:
        sampler.start()
        steps, drop = _choose_drop(settings, sampler, start, total_steps)
        snapshot = Snapshot(0, steps, drop, start, {}, sampler.bookmarks)
    if hasattr(settings, "drop"):
        settings = replace(settings, drop=snapshot.drop)  # type: ignore[call-arg]

    algorithm = importlib.import_module(f"natac.online.algorithms.{algo.replace('-', '_')}")
    policy, sampling = snapshot.policy, settings.sampling()
    actor = Actor(policy.network, policy.actions, settings.learn_std)
    task = Task(settings, policy.observations, actor, critic_network)
    state = algorithm.init(task, policy.weights, seeds.generator(seed, Stream.WEIGHTS, 1))
    if snapshot.learner:
        state = _restore(state, snapshot.learner)

    def learn(state: Any, batch: Batch, entropy: jax.Array, progress: jax.Array) -> Any:
        return algorithm.update(task, state, batch, jax.random.key(entropy), progress)

    # With two phases, the policy's step waits for the fitted critic.
    update = compiled(learn, critic_apart=not isinstance(settings, TwoPhases))
    first = snapshot.iteration + 1
    while snapshot.steps < total_steps or not snapshot.iteration:
        iteration, began = snapshot.iteration + 1, time.perf_counter()
        batch, bookmarks, episodes = sampler.collect(policy, sampling, iteration)
        sampled = time.perf_counter()

        # Learn with the statistics that the batch was sampled with; only then move them.
        normalised = batch._replace(
            observations=policy.normalise(batch.observations),
            next_observations=policy.normalise(batch.next_observations),
        )
        entropy = np.uint32(seeds.integer(seed, Stream.UPDATE, iteration))
        progress = np.float32(snapshot.steps / total_steps)
        with mending_cache() if iteration == first else nullcontext():
            state, metrics = update(state, normalised, entropy, progress)
        rows = batch.observations.reshape(-1, policy.observations.size)
        normaliser = policy.normaliser.updated(rows, policy.observations.is_quantity)
        learner = _named_arrays(state)
        if not all(np.isfinite(array).all() for array in learner.values()):
            raise NatacError(
                f"Learning diverged at update {iteration}: lower the step sizes, "
                "or bring the environment's rewards and observations to a moderate size."
            )

        policy = replace(policy, weights=state.actor, normaliser=normaliser)
        steps = snapshot.steps + sampling.length * settings.envs
        snapshot = Snapshot(iteration, steps, snapshot.drop, policy, learner, bookmarks)
        mean_return, mean_length = np.mean(episodes, axis=0) if episodes else (np.nan, np.nan)
        row = {
            "iteration": iteration,
            "steps": steps,
            "episodes": len(episodes),
            "episode_return": float(mean_return),
            "episode_length": float(mean_length),
            "step_reward": float(batch.rewards.mean()),
            **{name: float(value) for name, value in metrics.items()},
            "drop": snapshot.drop,
            "sample_seconds": sampled - began,
            "update_seconds": time.perf_counter() - sampled,
        }
        if settings.eval_every:
            due = iteration % settings.eval_every == 0
            scores = sampler.evaluate(policy, CHECK_EPISODES) if due else []
            row["greedy_return"] = float(np.mean([x.total for x in scores] or np.nan))
        yield snapshot, row


def _choose_drop(
    settings: Online, sampler: Sampler, policy: Policy, total_steps: int
) -> tuple[int, int]:
    """The steps that choosing took, and M. Measuring takes 2% of the run, within limits."""
    if getattr(settings, "drop", 1) != "auto":
        return 0, settings.keep_every
    length = max(min(max(total_steps // 50, 2000), 20_000) // settings.envs, 4)
    batch = sampler.collect(policy, Sampling(length), iteration=0).batch
    lag = decorrelation_lag(np.dstack([batch.rewards, batch.observations]))
    affordable = total_steps // (MIN_UPDATES * settings.sampling().length * settings.envs)
    return length * settings.envs, max(1, min(lag, affordable))


def _named_arrays(state: Any) -> dict[str, np.ndarray]:
    return {
        jax.tree_util.keystr(path, simple=True, separator="."): leaf
        for path, leaf in jax.tree.leaves_with_path(state)
    }


def _restore(fresh: Any, stored: dict[str, np.ndarray]) -> Any:
    wanted = _named_arrays(fresh)
    for name, array in wanted.items():
        if name not in stored or stored[name].shape != array.shape:
            raise NatacError(
                f"The checkpoint's {name} does not fit: resume with the networks it trained with."
            )
    return jax.tree.unflatten(jax.tree.structure(fresh), [stored[name] for name in wanted])
