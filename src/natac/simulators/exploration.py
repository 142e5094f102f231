"""What is drawn ahead of a batch, for any kind of simulator: the noise, and the restarts."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator

from natac import seeds
from natac.policies.actions import Actions
from natac.policies.sampling import noise
from natac.simulators.batch import Batch
from natac.simulators.sampling import Sampling

STAGGERED_BATCHES = 16
LONGEST_PERIOD = 125
"""Of coloured noise, in steps. It is rounded up to whole batches."""
EXPLORER_EVERY = 4


class Draws(NamedTuple):
    """Arrays start with (time, environment)."""

    noise: np.ndarray
    restarts: np.ndarray


def draws(
    actions: Actions,
    generators: Callable[[int], Sequence[Generator]],
    indices: Sequence[int],
    sampling: Sampling,
    number: int,
) -> Draws:
    """For the environments with these `indices`. `generators` gives those of a batch, by its
    number: one for each environment, or one for all."""
    length, batches = sampling.length, -(-LONGEST_PERIOD // sampling.length)
    # Coloured noise runs on through several batches, and each draws all of it again.
    earlier = 0 if sampling.colour is None else (number - 1) % batches
    rngs = generators(number - earlier)
    shape = length, len(indices) // len(rngs)
    if sampling.colour is None:
        each = (noise(x, actions.continuous, shape[0] * shape[1], actions.outputs) for x in rngs)
        own = np.concatenate([x.reshape(*shape, -1) for x in each], axis=1)
    else:
        explores = np.asarray(indices)[:, None] % EXPLORER_EVERY == EXPLORER_EVERY - 1
        white = [x.standard_normal((batches * length, shape[1], actions.outputs)) for x in rngs]
        normal = coloured(np.hstack(white), sampling.colour * (1 + explores))
        probes = is_probe(np.asarray(indices)[:, None]) & sampling.probes
        normal = np.where(probes, np.hstack(white) * bool(actions.logits), normal)
        own = _with_gumbel(normal[earlier * length :][:length], actions.continuous)
        own = (own * np.where(explores, sampling.explorer_gain, 1)).astype(np.float32)

    restarts = np.hstack([rng.random(shape) for rng in rngs]) < sampling.restart_probability
    restarts[: length // 2] = False
    if sampling.staggered:
        # Episodes of one length that start together stay together. A batch would then show one
        # part of an episode, and the networks forget the rest.
        restarts[-1] |= np.asarray(indices) % STAGGERED_BATCHES == number
    return Draws(own, restarts)


def is_probe(index: Any) -> Any:
    return (index % EXPLORER_EVERY == 1) | (index % EXPLORER_EVERY == 2)


def one_for_all(seed: int, number: int) -> list[Generator]:
    return [seeds.generator(seed, seeds.Stream.ACTIONS, number)]


def coloured(white: np.ndarray, exponents: np.ndarray) -> np.ndarray:
    """Standard normal noise whose power falls as 1/frequency^exponent along the first axis: 0 is
    white, 1 pink and 2 red (Eberhard et al., *Pink Noise Is All You Need*)."""
    length = len(white)
    gains = np.maximum(np.arange(length // 2 + 1), 1)[:, None, None] ** (-exponents / 2)
    gains /= np.linalg.norm(np.fft.irfft(gains, length, axis=0), axis=0)
    return np.fft.irfft(gains * np.fft.rfft(white, axis=0), length, axis=0)


def colour_for(batch: Batch, is_quantity: np.ndarray) -> float:
    """ρ², where ρ is the median correlation of an observed quantity with its next value.

    Independent pushes cancel out in anything with inertia, so there only noise that persists
    gets anywhere. Where the state turns over at every step, it only spoils the policy's rhythm.
    """
    if not is_quantity.any():
        return 1.0
    before, after = (x.observations[..., is_quantity] for x in (batch.inputs, batch.next_inputs))
    variance, change = (
        before.var((0, 1), float),
        np.square(after - before, dtype=float).mean((0, 1)),
    )
    if not (varies := variance > 0).any():
        return 1.0
    return max(1 - float(np.median(change[varies] / variance[varies])) / 2, 0) ** 2


def _with_gumbel(normal: np.ndarray, boxes: int) -> np.ndarray:
    """The logits' entries become Gumbel's, by their quantiles."""
    if boxes == normal.shape[-1]:
        return normal
    from scipy.special import log_ndtr  # Most workers never need it.

    return np.dstack([normal[..., :boxes], -np.log(-log_ndtr(normal[..., boxes:]))])
