"""`--drop auto`: how far apart two samples must be before they are nearly independent."""

import numpy as np

from natac.online.settings import Online
from natac.policies.neural.policy import NeuralPolicy
from natac.simulators.collector import Collector
from natac.simulators.sampling import Sampling

# The same ¼ as in the definition of the mixing time.
THRESHOLD = 0.25
MAX_SERIES = 256
MEASURED_PERCENT, FEWEST_STEPS, MOST_STEPS, SHORTEST_SERIES = 2, 2000, 20_000, 4
MIN_UPDATES = 25
"""M is never so large that the run has fewer."""


def choose_drop(
    settings: Online, collector: Collector, policy: NeuralPolicy, total_steps: int
) -> tuple[int, int]:
    """The steps that choosing took, and M."""
    if not settings.measures_drop:
        return 0, settings.keep_every
    steps = min(max(total_steps * MEASURED_PERCENT // 100, FEWEST_STEPS), MOST_STEPS)
    length = max(steps // settings.envs, SHORTEST_SERIES)
    batch, _, frames = collector.collect(policy, Sampling(length), number=0)
    observed = batch.inputs.observations
    if frames is not None:
        observed = frames[:, :: -(-frames.shape[1] // (MAX_SERIES - 1))][observed[..., 0]]
    lag = decorrelation_lag(np.dstack([batch.rewards, observed]))
    affordable = total_steps // (MIN_UPDATES * settings.batch_steps)
    return length * settings.envs, max(1, min(lag, affordable))


def decorrelation_lag(series: np.ndarray) -> int:
    """The first lag at which no feature's autocorrelation is above ¼.

    `series` is (time, environment, feature). The answer is at most half of its length.
    """
    length = len(series)
    series = series[..., :: -(-series.shape[-1] // MAX_SERIES)].astype(float)
    centred = series - series.mean(axis=(0, 1))
    # A feature that moved only a few times, such as a rare state's flag, measures nothing.
    moves = (np.diff(series, axis=0) != 0).sum(axis=(0, 1))
    centred = centred[..., moves >= min(20, max(moves.max(), 1))]
    power = abs(np.fft.rfft(centred, 2 * length, axis=0)) ** 2
    covariance = np.fft.irfft(power.sum(axis=1), axis=0)[: length // 2 + 1]
    covariance /= length - np.arange(len(covariance))[:, None]
    correlated = (covariance > THRESHOLD * covariance[0]).any(axis=1)
    return max(1, int(correlated.argmin()) if not correlated.all() else length // 2)
