"""Functions of a few columns, drawn at random. Each kind takes a generator and a count of columns,
and gives a function of a standardised matrix."""

import numpy as np


def direction(rng, size):
    weights = rng.normal(size=size)
    return weights / np.linalg.norm(weights)


def line(rng, size):
    weights = direction(rng, size)
    return lambda x: x @ weights


def network(rng, size):
    first, bias, second = rng.normal(size=(size, 6)), rng.normal(size=6), rng.normal(size=6)
    return lambda x: np.maximum(x @ first / size**0.5 + bias / 2, 0) @ second


def gap(rng, size):
    weights, middle = direction(rng, size), rng.normal(0, 0.3)
    return lambda x: abs(x @ weights - middle)


def product(rng, size):
    first, second = direction(rng, size), direction(rng, size)
    return lambda x: (x @ first) * (x @ second)


def waves(rng, size):
    speeds, phases = rng.uniform(0.7, 2.5, size), rng.uniform(0, 2 * np.pi, size)
    return lambda x: np.sin(x * speeds + phases).sum(axis=1)


def segments(rng, size):
    centres, heights = rng.normal(0, 0.8, (size, 6)), rng.normal(size=6)
    return lambda x: heights[(x @ centres - (centres**2).sum(axis=0) / 2).argmax(axis=1)]


def steps(rng, size):
    pairs, cuts = rng.integers(size, size=(5, 2)), rng.normal(0, 0.5, (5, 2))
    heights = rng.normal(size=5)
    return lambda x: (x[:, pairs] > cuts).all(axis=2) @ heights


def bumps(rng, size):
    centres, heights = rng.normal(0, 0.8, (4, size)), rng.normal(size=4)
    return lambda x: np.exp(-((x[:, None] - centres) ** 2).mean(axis=2)) @ heights


def ratio(rng, size):
    above, below = direction(rng, size), direction(rng, size)
    return lambda x: (x @ above) / (0.5 + (x @ below) ** 2)


def largest(rng, size):
    signs = rng.choice([-1, 1], size)
    return lambda x: (x * signs).max(axis=1)


def tally(rng, size):
    cuts, needed = rng.normal(0, 0.5, size), rng.integers(1, size)
    return lambda x: np.tanh(2 * ((x > cuts).sum(axis=1) - needed - 0.5))


def ripple(rng, size):
    weights, speed = direction(rng, size), rng.uniform(1.5, 3)
    return lambda x: np.cos(speed * x @ weights) + 0.5 * np.log1p((x**2).sum(axis=1))


TUNING_KINDS = (line, network, gap, product, waves, segments, steps)
LATE_KINDS = (bumps, ratio, largest, tally, ripple)
"""Written after the method was settled."""


def random_function(rng, kinds, usual):
    """Of 3 to 8 columns, with a mean of 0 and a spread of 1 on the matrix `usual`."""
    size = min(rng.integers(3, 9), usual.shape[1])
    chosen = rng.choice(usual.shape[1], size, replace=False)
    raw = kinds[rng.integers(len(kinds))](rng, size)
    values = raw(usual[:, chosen])
    mean, spread = values.mean(), max(values.std(), 1e-6)
    return lambda x: ((raw(x[:, chosen]) - mean) / spread).clip(-4, 4)
