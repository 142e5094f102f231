"""How large a live test must be to show a gain."""

import math

from scipy.special import ndtri

from natac.judge.assessment import Assessment

POWER, LEVEL = 0.8, 0.05
FEWEST = 20
"""Below this, the normal approximation flatters."""


def episodes_to_test(policy: Assessment, other: Assessment, logged: Assessment) -> int | None:
    """For an even split between two policies, and a two-sided test of their mean returns:

    n = 2·(z₀.₉₇₅ + z₀.₈)²·(σ₁² + σ₂²) / gain².
    """
    gain = policy.gain_over(other)["value"]
    variance = policy.tally.return_variance() + other.tally.return_variance()
    log, own = logged.setting.log, logged.tally.return_variance()
    if own and (log.names.unit or not log.one_step):
        # A lasting trait ties an episode's steps together, or a unit's rows. The log shows how far.
        episodes = logged.tally.by_group("starts").sum()
        variance *= logged.tally.estimate().standard_error ** 2 * episodes / own
    if gain <= policy.terms(other).rounding:
        return None
    z = ndtri(1 - LEVEL / 2) + ndtri(POWER)
    # Student's t needs about z²/2 more than the normal test.
    return max(2 * math.ceil(z**2 * variance / gain**2 + 1), FEWEST)
