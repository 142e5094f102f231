"""A collector that gives up on a simulator which hangs, so that a run with --time ends."""

import signal
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np

from natac.errors import SimulatorError
from natac.policies.neural.policy import NeuralPolicy
from natac.simulators.batch import Collected
from natac.simulators.collector import Collector
from natac.simulators.evaluation import Score, Trial
from natac.simulators.sampling import Sampling

GRACE_SECONDS = 20.0
"""A simulator may overrun --time by this, or by as much again."""


class _Overdue(BaseException):
    """An environment's `except Exception` must not swallow it."""


def patience(seconds: float, spent: float = 0.0) -> float:
    """How long a call may take, in a run of so many seconds."""
    return max(seconds - spent, 0) + max(seconds, GRACE_SECONDS)


class Watched:
    def __init__(self, collector: Collector, patience: Callable[[], float]) -> None:
        """`patience` gives the seconds that a call may take, if it begins now."""
        self._collector, self._patience = collector, patience

    def restore(self, state: Mapping[str, np.ndarray]) -> None:
        with limited(self._patience()):
            self._collector.restore(state)

    def collect(self, policy: NeuralPolicy, sampling: Sampling, number: int) -> Collected:
        with limited(self._patience()):
            return self._collector.collect(policy, sampling, number)

    def score(self, policy: NeuralPolicy, trial: Trial) -> list[Score]:
        with limited(self._patience()):
            return self._collector.score(policy, trial)

    def state(self) -> dict[str, np.ndarray]:
        return self._collector.state()

    def stop(self) -> None:
        self._collector.stop()

    def close(self) -> None:
        self._collector.close()


@contextmanager
def limited(seconds: float) -> Iterator[None]:
    """Only the main thread can have an alarm, and a program's own stays."""
    in_main = threading.current_thread() is threading.main_thread()
    if not (in_main and hasattr(signal, "setitimer")) or signal.getitimer(signal.ITIMER_REAL)[0]:
        yield
        return

    def give_up(*_: Any) -> None:
        raise _Overdue

    previous = signal.signal(signal.SIGALRM, give_up)
    signal.setitimer(signal.ITIMER_REAL, seconds)
    try:
        yield
    except _Overdue:
        raise SimulatorError(
            f"The simulator has not finished its steps in {seconds:,.0f} s, well past --time: see "
            "if it hangs, or lower --batch-size or --eval-episodes."
        ) from None
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, previous)
