"""What the learner asks of a source of steps."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

from natac.policies.neural.normaliser import Normaliser, Scaling
from natac.policies.neural.policy import NeuralPolicy
from natac.simulators.batch import Finished
from natac.simulators.sampling import Sampling


class Request(NamedTuple):
    """What a collector is asked for."""

    policy: NeuralPolicy
    sampling: Sampling
    number: int


class Steps(NamedTuple):
    """What an update learns from."""

    steps: Any
    """A batch, or a buffer."""
    scalings: tuple[Scaling, Scaling]
    frames: Any = None


class Round(NamedTuple):
    """One batch, sampled and learned from."""

    outcome: Any
    """The update's: the next state, the metrics, and whether the state is finite."""
    normaliser: Normaliser
    episodes: list[Finished]
    step_reward: float
    sample_seconds: float
    """NaN if sampling and learning were one program."""
    absent: Sequence[str] = ()
    """The signals that no step gave."""


class Source(Protocol):
    def round(self, request: Request, update: Any, *arguments: Any) -> Round:
        """Sample a batch, and call the `CompiledUpdate` with some steps and the `arguments`. It
        learns with the statistics that the policy sampled with, and only then do they move."""
