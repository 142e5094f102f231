"""How many rounds of learning a batch pays for: as set, or as fit beside the sampling."""

from natac.online.settings import CRITIC_STEPS, NacReplay

FIRST, FEWEST, MOST = 0.25, 0.02, 2.0
"""Of the critic's steps for each of the simulator's, when the clock decides."""
OVERHANG = 1.5
"""The learner's time over the sampling's. Above 1, since the workers crowd it while they run."""
ADJUSTMENT = 1.05


class Pace:
    def __init__(self, settings: NacReplay) -> None:
        self._steps, given = settings.batch_steps, settings.updates_per_step
        self._follows_clock = given == "auto"
        self._per_step = FIRST if given == "auto" else given

    @property
    def rounds(self) -> int:
        return max(round(self._per_step * self._steps / CRITIC_STEPS), 1)

    def adjust(self, sampling_seconds: float, learning_seconds: float) -> None:
        if self._follows_clock:
            is_idle = learning_seconds < OVERHANG * sampling_seconds
            wanted = self._per_step * (ADJUSTMENT if is_idle else 1 / ADJUSTMENT)
            self._per_step = min(max(wanted, FEWEST), MOST)
