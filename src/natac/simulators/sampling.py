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
    colour: float | None = None
    """If given, the noise persists: its power falls with the frequency to this exponent."""
    explorer_gain: float = 1.0
    """With a colour, every fourth environment has twice the exponent, and this times the noise."""
    probes: bool = False
    """With a colour, half of them act as the saved policy will, so that their totals are its."""
