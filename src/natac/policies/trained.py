"""A trained policy: spaces, normaliser and network, acting in NumPy."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from natac.errors import NatacError, warn
from natac.policies import masks
from natac.policies.actions import Actions
from natac.policies.networks import Network, weight_count
from natac.policies.observations import Normaliser, Observations
from natac.seeds import Stream, generator


@dataclass(frozen=True, eq=False, repr=False)
class Policy:
    """Gaussian over Box actions and softmax over discrete ones. Greedy unless asked to sample."""

    observations: Observations
    actions: Actions
    network: Network
    weights: np.ndarray
    """The network's weights, then the log standard deviation of each Box entry."""
    normaliser: Normaliser
    clip: float
    masked: bool
    observes_mask: bool = False
    """The mask is `observation["action_mask"]`, unless one is given."""
    rng: np.random.Generator = field(default_factory=lambda: generator(0, Stream.ACT))

    def act(
        self,
        observation: Any,
        *,
        mask: Any = None,
        greedy: bool = True,
        rng: np.random.Generator | None = None,
    ) -> Any:
        """The action for one observation, or the stacked actions for a batch."""
        rows, flags, single = self._read(observation, mask)
        noise = None if greedy else self.noise(rng or self.rng, len(rows))
        samples = self.sample(rows, flags, noise)
        return self.actions.each(samples)[0] if single else self.actions.stacked(samples)

    def predict(
        self,
        observation: Any,
        state: Any = None,
        episode_start: Any = None,
        deterministic: bool = True,
        action_masks: Any = None,
    ) -> tuple[Any, None]:
        """`act`, with Stable-Baselines3's signature."""
        action = self.act(observation, mask=action_masks, greedy=deterministic)
        return (np.asarray(action) if isinstance(action, int) else action), None

    def probabilities(self, observation: Any, *, mask: Any = None) -> np.ndarray:
        """Each discrete choice's probability when sampling, in the order of a flat mask."""
        if not self.actions.logits:
            raise NatacError("This policy's actions are continuous: use act, not probabilities.")
        rows, flags, single = self._read(observation, mask)
        shares = self._logits(self._forward(self.normalise(rows)), flags).astype(float)
        for block in self.actions.logit_blocks:
            odds = np.exp(shares[:, block] - shares[:, block].max(axis=1, keepdims=True))
            shares[:, block] = odds / odds.sum(axis=1, keepdims=True)
        return shares[0] if single else shares

    def arrays(self) -> dict[str, np.ndarray]:
        moments = {f"normaliser.{name}": x for name, x in self.normaliser._asdict().items()}
        return {"weights": self.weights, **moments}

    def with_arrays(self, arrays: Mapping[str, np.ndarray]) -> "Policy":
        normaliser = Normaliser(*(arrays[f"normaliser.{name}"] for name in Normaliser._fields))
        return replace(self, weights=arrays["weights"], normaliser=normaliser)

    def _read(self, observation: Any, mask: Any) -> tuple[np.ndarray, np.ndarray | None, bool]:
        encoded = self.observations.encode(observation)
        if not np.isfinite(encoded).all():
            raise NatacError("The observation holds NaN or infinity: pass finite numbers.")
        if mask is None and self.observes_mask:
            mask = observation[masks.KEY]
        if mask is None and self.masked:
            warn("This policy learned with action masks: without one it may pick a closed action.")
        rows = encoded.reshape(-1, self.observations.size)
        flags = None if mask is None else self.actions.read_mask(mask, len(rows))
        return rows, flags, encoded.ndim == 1

    def noise(self, rng: np.random.Generator, rows: int) -> np.ndarray:
        """What to add to the network's outputs to sample: Gumbel noise samples a softmax."""
        std = np.exp(self.weights[weight_count(self.network) :])
        normal = rng.standard_normal((rows, self.actions.continuous), np.float32) * std
        return np.hstack([normal, rng.gumbel(size=(rows, self.actions.logits))], dtype=np.float32)

    def sample(
        self, rows: np.ndarray, flags: np.ndarray | None, noise: np.ndarray | None
    ) -> np.ndarray:
        outputs = self._forward(self.normalise(rows))
        if noise is not None:
            outputs += noise
        if not self.actions.logits:
            return outputs
        continuous = self.actions.continuous
        logits = self._logits(outputs, flags)
        samples = np.empty((len(rows), self.actions.sample_size), np.float32)
        samples[:, :continuous] = outputs[:, :continuous]
        for column, block in enumerate(self.actions.logit_blocks, continuous):
            samples[:, column] = logits[:, block].argmax(axis=1)
        return samples

    def _logits(self, outputs: np.ndarray, flags: np.ndarray | None) -> np.ndarray:
        logits = outputs[:, self.actions.continuous :]
        return logits if flags is None else np.where(flags, logits, -np.inf)

    def normalise(self, rows: np.ndarray) -> np.ndarray:
        shift, scale = self._shift_and_scale
        return np.minimum(np.maximum((rows - shift) * scale, -self.clip), self.clip)

    @cached_property
    def _shift_and_scale(self) -> tuple[np.ndarray, np.ndarray]:
        return self.normaliser.shift_and_scale()

    @cached_property
    def _forward(self) -> Any:
        return self.network.row_by_row(self.weights[: weight_count(self.network)])
