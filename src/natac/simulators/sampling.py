"""A request for steps. Kept apart so that the settings, and so `--help`, need no NumPy."""

from typing import NamedTuple


class Sampling(NamedTuple):
    """What each environment does for one update."""

    length: int
    restart_probability: float = 0.0
    """The probability of a reset after each step of the second half: the restart kernel P̃."""
    send_every: int = 1
    """Above 1, workers drop samples before they send them."""
    signals: tuple[str, ...] = ()
    """Entries of `info` to collect beside the reward."""
    staggered: bool = False
    """Each environment is restarted once, after a batch of its own, where one can be alone."""
    slow_fraction: float = 0.0
    """Of the variance of Box actions' noise: so much changes slowly."""
