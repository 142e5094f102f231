"""How much each logged decision counts for the new policy."""

import numpy as np

from natac.offline.neural.critic import Critic
from natac.offline.neural.transitions import Transitions
from natac.offline.settings import Nac

OF_ACTIONS, OF_EPISODES = 2.0, 1.5
"""1 / β, for advantages and for values in their standard deviations."""
BOLD_STEPS = 10
"""A shift in free amounts adds up over the horizon, where the log's noise cancels out. So past this
many steps the tilt is weakened, to keep a whole horizon's KL divergence from growing."""
LARGEST_FACTOR = 20.0
UNKNOWNS = 10
"""How many numbers an advantage is taken to rest on, for its standard error."""


def tilted(
    data: Transitions, critic: Critic, own: np.ndarray, settings: Nac, horizon: float
) -> np.ndarray:
    """exp(A / β), times how often the new policy is taken to be in the row's state.

    It is more often in the states of episodes that went well. And half of the weight falls as γᵗ,
    as in the policy gradient, since every episode passes through the few states that begin one.
    """
    boldness = settings.total_step / Nac().total_step
    error = settings.pessimism * critic.td_error * (UNKNOWNS / len(own)) ** 0.5
    advantages = critic.advantages - critic.advantages[own].mean()
    caution = 1 if data.actions.dtype == bool else min(BOLD_STEPS / horizon, 1) ** 0.5
    weights = _exponential(
        advantages, boldness * caution * OF_ACTIONS, advantages[own].std() + error
    )
    progress, spread = _progress(data.episode, critic.values, own)
    weights *= _exponential(progress, boldness * OF_EPISODES, spread)
    early = settings.gamma ** data.step.astype(float)
    return weights * (1 + early / (np.average(early[own], weights=weights[own]) or 1))


def _exponential(values: np.ndarray, slope: float, spread: float) -> np.ndarray:
    return np.exp((slope * values / float(spread or np.inf)).clip(-30, np.log(LARGEST_FACTOR)))


def _progress(
    episodes: np.ndarray, values: np.ndarray, own: np.ndarray
) -> tuple[np.ndarray, float]:
    """The mean value of the states in a row's episode, beyond what its first state foretells; and
    the spread of that mean."""
    _, first, episode = np.unique(episodes, return_index=True, return_inverse=True)
    means = (np.bincount(episode, values) / np.bincount(episode))[episode]
    starts = np.column_stack([np.ones(len(values)), values[first][episode]])
    return means - starts @ np.linalg.lstsq(starts[own], means[own])[0], means[own].std()
