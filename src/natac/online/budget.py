"""When a run ends: after its steps or on time, whichever comes first."""

from collections.abc import Callable
from dataclasses import dataclass

USUAL_STEPS = 1_000_000


@dataclass
class Budget:
    steps: int | None
    seconds: float | None
    clock: Callable[[], float]
    kept_back: float = 0.0
    """Seconds for what follows the last update. They never take more than half."""

    def progress(self, steps: int) -> float:
        """From 0 to 1, which is the end. The schedules follow it."""
        fraction = steps / self.steps if self.steps else 0.0
        if self.seconds:
            fraction = max(
                fraction, self.clock() / max(self.seconds - self.kept_back, self.seconds / 2)
            )
        return min(fraction, 1.0)

    def expected_steps(self, steps: int) -> int:
        if self.steps and not self.seconds:
            return self.steps
        return round(steps / (self.progress(steps) or 1))
