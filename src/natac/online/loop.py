"""The one training loop. It yields its progress, and knows nothing of files or terminals."""

import time
from collections.abc import Iterator
from typing import Any, NamedTuple, Protocol

import numpy as np

from natac.policies.trained import TrainedPolicy
from natac.simulators.collector import Batch, Collector
from natac.simulators.sampling import Sampling


class Learns(Protocol):
    policy: TrainedPolicy
    sampling: Sampling

    def begin(self, iteration: int, progress: float) -> None:
        """Start whatever learning can go on while the batch is sampled. `policy` stays as it is."""

    def learn(self, batch: Batch, iteration: int, progress: float) -> dict[str, float]: ...
    def state(self) -> dict[str, Any]: ...


class Snapshot(NamedTuple):
    """All that a run needs to go on exactly as if it had never stopped."""

    iteration: int
    steps: int
    drop: int
    policy: TrainedPolicy
    learner: dict[str, Any]
    """These arrays stay on their device until they are stored."""
    collector: dict[str, np.ndarray]


def train(
    learner: Learns, collector: Collector, snapshot: Snapshot, total_steps: int
) -> Iterator[tuple[Snapshot, Batch, dict[str, float]]]:
    """Sample and update until `total_steps`, rounded up to a whole update."""
    while snapshot.steps < total_steps or not snapshot.iteration:
        iteration, progress = snapshot.iteration + 1, snapshot.steps / total_steps
        began = time.perf_counter()
        learner.begin(iteration, progress)
        sampling = time.perf_counter()
        batch, episodes = collector.collect(learner.policy, learner.sampling, iteration)
        sample_seconds = time.perf_counter() - sampling
        metrics = learner.learn(batch, iteration, progress)

        steps = snapshot.steps + learner.sampling.length * batch.rewards.shape[1]
        snapshot = Snapshot(
            iteration, steps, snapshot.drop, learner.policy, learner.state(), collector.state()
        )
        mean_return, mean_length = np.mean(episodes, axis=0) if episodes else (np.nan, np.nan)
        row = {
            "iteration": iteration,
            "steps": steps,
            "episodes": len(episodes),
            "episode_return": float(mean_return),
            "episode_length": float(mean_length),
            "step_reward": float(batch.rewards.mean()),
            **metrics,
            "drop": snapshot.drop,
            "sample_seconds": sample_seconds,
            "update_seconds": time.perf_counter() - began - sample_seconds,
        }
        yield snapshot, batch, row
