"""A batch of distributions over actions, in NumPy, for acting."""

from typing import NamedTuple, Protocol

import numpy as np

from natac.errors import NatacError


class Distribution(Protocol):
    def probabilities(self, greedy: bool = False) -> np.ndarray:
        """(rows, discrete choices): the probability that `sample` gives each."""

    def sample(self, rng: np.random.Generator, greedy: bool = False) -> np.ndarray: ...


class Categorical(NamedTuple):
    """One choice a row. A sample is its index."""

    table: np.ndarray
    stuck: np.ndarray = np.zeros(1, bool)
    """The rows where all that the policy would do is closed."""

    def probabilities(self, greedy: bool = False) -> np.ndarray:
        if not greedy:
            return self.table
        return np.where(self.stuck[:, None], self.table, likeliest(self.table))

    def sample(self, rng: np.random.Generator, greedy: bool = False) -> np.ndarray:
        if greedy and not self.stuck.any():
            return self.table.argmax(axis=1)
        cumulative = self.probabilities(greedy).cumsum(axis=1)
        return (cumulative <= rng.random((len(cumulative), 1)) * cumulative[:, -1:]).sum(axis=1)

    def or_any_open(self, stuck: np.ndarray, mask: np.ndarray) -> "Categorical":
        """In the `stuck` rows, each open action is as likely as another, even when greedy."""
        if stuck.any():
            self.table[stuck] = mask[stuck] / mask[stuck].sum(axis=1, keepdims=True)
        return Categorical(self.table, self.stuck | stuck)


class Factored(NamedTuple):
    """Independent Gaussians, then softmaxes. A sample is a row as `Actions` lays it out."""

    outputs: np.ndarray
    """The means, then the logits."""
    mask: np.ndarray
    std: np.ndarray
    blocks: list[slice]
    """Each choice's place among the logits."""
    widening: np.ndarray | None = None
    """(rows, Box entries): factors on `std`, where the noise depends on the state."""

    def probabilities(self, greedy: bool = False) -> np.ndarray:
        if not self.blocks:
            raise NatacError("This policy's actions are continuous: use act, not probabilities.")
        logits = masked(self.outputs[:, len(self.std) :], self.mask).astype(float)
        return np.hstack([(likeliest if greedy else softmax)(logits[:, x]) for x in self.blocks])

    def sample(self, rng: np.random.Generator, greedy: bool = False) -> np.ndarray:
        return self.mode(None if greedy else noise(rng, len(self.std), *self.outputs.shape))

    def mode(self, noise: np.ndarray | None = None) -> np.ndarray:
        continuous, outputs = len(self.std), self.outputs
        if noise is not None:
            std = self.std if self.widening is None else self.std * self.widening
            if not self.blocks:
                return outputs + std * noise
            outputs = outputs + noise
            if continuous:
                outputs[:, :continuous] += (std - 1) * noise[:, :continuous]
        if not self.blocks:
            return outputs
        logits = masked(outputs[:, continuous:], self.mask)
        samples = np.empty((len(outputs), continuous + len(self.blocks)), np.float32)
        samples[:, :continuous] = outputs[:, :continuous]
        for column, block in enumerate(self.blocks, continuous):
            samples[:, column] = logits[:, block].argmax(axis=1)
        return samples


def noise(rng: np.random.Generator, boxes: int, rows: int, outputs: int) -> np.ndarray:
    """What turns a mode into a sample: standard normal noise, then Gumbel's for each logit."""
    normal = rng.standard_normal((rows, boxes), np.float32)
    return np.hstack([normal, rng.gumbel(size=(rows, outputs - boxes))], dtype=np.float32)


def masked(logits: np.ndarray, mask: np.ndarray) -> np.ndarray:
    return np.where(mask, logits, -np.inf) if mask.shape[1] else logits


def softmax(logits: np.ndarray, mask: np.ndarray | None = None) -> np.ndarray:
    logits = logits if mask is None else masked(logits, mask)
    odds = np.exp(logits - logits.max(axis=1, keepdims=True))
    return odds / odds.sum(axis=1, keepdims=True)


def likeliest(scores: np.ndarray) -> np.ndarray:
    """All the probability on each row's highest score."""
    return (np.arange(scores.shape[1]) == scores.argmax(axis=1)[:, None]).astype(float)
