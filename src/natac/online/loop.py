"""The one training loop. It yields its progress, and knows nothing of files or terminals."""

import time
from collections.abc import Iterator
from typing import Any, NamedTuple, Protocol

import numpy as np

from natac.online.budget import Budget
from natac.online.sources.source import Round
from natac.policies.neural.policy import NeuralPolicy
from natac.simulators.batch import Finished
from natac.simulators.collector import Collector


class Learns(Protocol):
    policy: NeuralPolicy
    batch_steps: int

    def advance(self, iteration: int, progress: float) -> tuple[Round, dict[str, float]]: ...
    def state(self) -> dict[str, Any]: ...


class Best(NamedTuple):
    """A policy from earlier in the run, for `--keep`."""

    policy: NeuralPolicy
    steps: int
    checked: float = np.nan
    """Its return at its check."""


class Snapshot(NamedTuple):
    """All that a run needs to go on exactly as if it had never stopped."""

    iteration: int
    steps: int
    drop: int
    policy: NeuralPolicy
    learner: dict[str, Any]
    """These arrays stay on their device until they are stored."""
    collector: dict[str, np.ndarray]
    best: Best | None = None
    recent: tuple[Best, ...] = ()
    """For `--keep recent`. They have had no check."""

    @property
    def kept(self) -> NeuralPolicy:
        """The policy that the run gives its user."""
        return self.best.policy if self.best else self.policy


def train(
    learner: Learns, collector: Collector, snapshot: Snapshot, budget: Budget
) -> Iterator[tuple[Snapshot, dict[str, float], list[Finished]]]:
    """Sample and update until the budget is spent, rounded up to a whole update."""
    while (progress := budget.progress(snapshot.steps)) < 1 or not snapshot.iteration:
        iteration = snapshot.iteration + 1
        began = time.perf_counter()
        done, metrics = learner.advance(iteration, progress)
        episodes, step_reward, sample_seconds = done.episodes, done.step_reward, done.sample_seconds
        learn_seconds = time.perf_counter() - began - float(np.nan_to_num(sample_seconds))

        steps = snapshot.steps + learner.batch_steps
        snapshot = Snapshot(
            iteration, steps, snapshot.drop, learner.policy, learner.state(), collector.state()
        )
        mean_return, mean_length = (
            np.mean([x[:2] for x in episodes], 0) if episodes else (np.nan, np.nan)
        )
        row = {
            "iteration": iteration,
            "steps": steps,
            "episodes": len(episodes),
            "episode_return": float(mean_return),
            "episode_length": float(mean_length),
            "step_reward": step_reward,
            **metrics,
            "drop": snapshot.drop,
            "sample_seconds": sample_seconds,
            "update_seconds": learn_seconds,
        }
        yield snapshot, row, episodes
