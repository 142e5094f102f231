"""What the training loop asks of any source of steps."""

from collections.abc import Mapping
from typing import Protocol

import numpy as np

from natac.policies.neural.policy import NeuralPolicy
from natac.simulators.batch import Collected
from natac.simulators.evaluation import Score, Trial
from natac.simulators.sampling import Sampling


class Collector(Protocol):
    """tests/simulators/test_collectors.py holds every collector to this."""

    def restore(self, state: Mapping[str, np.ndarray]) -> None:
        """Open the environments where `state` left them. An empty one is the beginning."""

    def collect(self, policy: NeuralPolicy, sampling: Sampling, number: int) -> Collected:
        """The next steps of every environment. The seed and `number` decide the policy's noise."""

    def state(self) -> dict[str, np.ndarray]:
        """Arrays that later steps do not change."""

    def score(self, policy: NeuralPolicy, trial: Trial) -> list[Score]:
        """Play whole episodes, which leaves the next batch as it would have been."""

    def stop(self) -> None:
        """Close the environments that are being sampled. `score` still works."""

    def close(self) -> None: ...
