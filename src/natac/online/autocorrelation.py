"""`--drop auto`: how far apart two samples must be before they are nearly independent."""

import numpy as np

# The same ¼ as in the definition of the mixing time.
THRESHOLD = 0.25
MAX_SERIES = 256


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
