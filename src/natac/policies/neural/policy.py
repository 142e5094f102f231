"""The policy that `train` makes: spaces, normaliser and network, acting in NumPy."""

import json
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import gymnasium as gym
import numpy as np

from natac.errors import NatacError, warn
from natac.policies import masks
from natac.policies.actions import MAX_WIDENING, Actions
from natac.policies.arrays import needs_own, prefixed, under
from natac.policies.contract import Observed, Policy
from natac.policies.mlp import Mlp, beside, weight_count
from natac.policies.neural import onnx_spaces
from natac.policies.neural.encoders import Builder, Flat
from natac.policies.neural.network import Inputs, Network
from natac.policies.neural.normaliser import Normaliser, Scaling
from natac.policies.neural.observations import Observations
from natac.policies.neural.pictures import pictures_in
from natac.policies.onnx_graph import Graph
from natac.policies.sampling import Factored
from natac.spaces import describe, rebuild

FRAMES_FOR_MOMENTS = 200
FAINTEST = 1e-4
"""The variance of a picture that hardly changes is taken as this: of the square of white, or for
floats of that of their brightest pixel."""


@dataclass(frozen=True, eq=False, repr=False)
class NeuralPolicy(Policy):
    """Gaussian over Box actions and softmax over discrete ones."""

    observations: Observations
    actions: Actions
    network: Network
    weights: np.ndarray
    """The network's weights, then the log standard deviation of each Box entry."""
    normaliser: Normaliser
    """Of an observation's numbers, and then of the core's context."""
    clip: float
    masked: bool
    observes_mask: bool = False
    greedy_by_default: bool = True
    """False if it scored clearly better by sampling."""
    has_own_network: bool = False
    agents: tuple[str, ...] = ()
    """Of the team that shares it."""

    def blank_memory(self, rows: int) -> np.ndarray:
        return np.zeros((rows, self.network.core.size), np.float32)

    def initial_memory(self, rows: int) -> np.ndarray | None:
        return self.blank_memory(rows) if self.network.core.size else None

    def step(self, memory: Any, observations: Any, mask: np.ndarray) -> tuple[Factored, Any]:
        given = self.blank_memory(len(mask)) if memory is None else memory
        distribution, following = self.forward(Inputs(observations, given, mask))
        return distribution, following if self.network.core.size else None

    def forward(self, inputs: Inputs) -> tuple[Factored, np.ndarray]:
        numbers, widening = self.observations.as_numbers(inputs.observations), None
        outputs, memory = self._forward(numbers, inputs.memory)
        if self.actions.squash:
            outputs, rest = outputs[:, : self.actions.outputs], outputs[:, self.actions.outputs :]
            widening = np.exp(MAX_WIDENING * np.tanh(rest))
        return Factored(
            outputs, inputs.masks, self.std, self.actions.logit_blocks, widening
        ), memory

    @cached_property
    def _forward(self) -> Any:
        return self.network.forward(self.weights, self.scalings)

    @cached_property
    def std(self) -> np.ndarray:
        return np.exp(self.weights[weight_count(self.network) :])

    def read(self, given: Any, mask: Any) -> Observed:
        encoded = self.observations.encode(given)
        if not np.isfinite(encoded).all():
            raise NatacError("The observation holds NaN or infinity: pass finite numbers.")
        if mask is None and self.observes_mask:
            mask = given[masks.KEY]
        if mask is None and self.masked:
            warn("This policy learned with action masks: without one it may pick a closed action.")
        rows = encoded.reshape(-1, self.observations.size)
        return Observed(rows, self.actions.read_given_mask(mask, len(rows)), encoded.ndim == 1)

    def decode(self, samples: np.ndarray, single: bool) -> Any:
        return self.actions.each(samples)[0] if single else self.actions.stacked(samples)

    def on_tables(self) -> Any:
        from natac.policies.tables import tabulated  # Workers have no use for Polars.

        kind = tabulated.InOrder if self.network.core.size else tabulated.OnTables
        return kind(self, self.observations.space, self.actions.space)

    def in_simulator(self, env: gym.Env) -> nullcontext[Policy]:
        ours, space = self.observations, env.observation_space
        theirs = Observations(space, pictures_in(space) if ours.pictures else ())
        fits = np.array_equal(ours.as_observed(), theirs.as_observed())
        if not fits or env.action_space != self.actions.space:
            raise NatacError(
                f"The policy maps {ours.space} to {self.actions.space}, which this "
                "environment does not: give the one it was trained on."
            )
        return nullcontext(self)

    @cached_property
    def is_quantity(self) -> np.ndarray:
        """For each of the normaliser's entries. Learned features have a steady size already."""
        own, is_flat = self.observations.is_quantity, isinstance(self.network.encoder, Flat)
        changes = own if is_flat and self.network.core.size else own[:0]
        return np.concatenate([own, np.pad(changes, (0, self.network.core.size - len(changes)))])

    @cached_property
    def scalings(self) -> tuple[Scaling, Scaling]:
        """The observation's and the context's. Each pixel has its own mean, which removes a still
        background. A picture has one scale, so that a thing looks the same wherever it is."""
        (shift, scale), start = self.normaliser.shift_and_scale(), 0
        for picture in self.observations.pictures:
            own = slice(start, start := start + picture.size)
            white = abs(self.normaliser.mean[own]).max() if picture.is_exact else 1
            shared = max(self.normaliser.variance[own].mean(), FAINTEST * white**2)
            scale[own] = (shared + (1e-8 * white**2 or 1e-8)) ** -0.5
        end, clip = self.observations.numbers, np.float32(self.clip)
        return Scaling(shift[:end], scale[:end], clip), Scaling(shift[end:], scale[end:], clip)

    def unscaled(self, inputs: Inputs, next_memory: Any, frames: Any = None) -> Any:
        """The rows that the normaliser learns from, in NumPy or JAX. Of pictures a few will do."""
        context = self.network.core.unscaled_context(next_memory, inputs.memory)
        rows = inputs.observations.reshape(-1, inputs.observations.shape[-1])
        every = -(-len(rows) // FRAMES_FOR_MOMENTS) | 1 if self.observations.pictures else 1
        context, rows = context.reshape(len(rows), context.shape[-1])[::every], rows[::every]
        rows = rows if frames is None else frames[rows[:, 0]]
        return beside(self.observations.as_numbers(rows), context)

    def normaliser_after(self, inputs: Inputs, next_memory: Any, frames: Any = None) -> Normaliser:
        return self.normaliser.updated(self.unscaled(inputs, next_memory, frames), self.is_quantity)

    def arrays(self) -> dict[str, np.ndarray]:
        return {"weights": self.weights} | prefixed("normaliser", self.normaliser.arrays())

    def details(self) -> dict[str, Any]:
        pictures = self.observations.pictures
        return {
            "observation_space": describe(self.observations.space),
            "action_space": describe(self.actions.space),
            "pictures": bool(pictures),
            "rounded": not any(picture.is_exact for picture in pictures),
            "own": self.has_own_network,
            "memory": bool(self.network.core.size),
            "hidden": list(self.network.head.widths[1:-1]),
            "biased": self.network.head.biased,
            "shapes": [list(shape) for shape in self.network.shapes],
            "squash": self.actions.squash,
            "clip": self.clip,
            "masked": self.masked,
            "observes_mask": self.observes_mask,
            "greedy": self.greedy_by_default,
        } | ({"agents": list(self.agents)} if self.agents else {})

    def with_arrays(self, arrays: dict[str, np.ndarray]) -> "NeuralPolicy":
        normaliser = Normaliser(**under("normaliser", arrays))
        return replace(self, weights=arrays["weights"], normaliser=normaliser)

    @classmethod
    def from_arrays(
        cls, arrays: dict[str, Any], details: Any, own: Builder | None = None
    ) -> "NeuralPolicy":
        if details["own"] and not own:
            raise needs_own("network")
        space = rebuild(details["observation_space"])
        pictures = pictures_in(space, details["rounded"]) if details["pictures"] else ()
        observations = Observations(space, pictures)
        actions = Actions(rebuild(details["action_space"]), details["squash"])
        head = Mlp((*details["hidden"], actions.network_outputs), biased=details["biased"])
        network = Network.of(observations, head, own if details["own"] else None, details["memory"])
        if [list(shape) for shape in network.shapes] != details["shapes"]:
            raise NatacError(
                f"This network's weights have other shapes than the run's {details['shapes']}: "
                "pass the network that it was trained with."
            )
        normaliser = Normaliser(**under("normaliser", arrays))
        rest = [details[key] for key in ("clip", "masked", "observes_mask", "greedy", "own")]
        rest.append(tuple(details.get("agents", ())))
        return cls(observations, actions, network, arrays["weights"], normaliser, *rest)

    def to_onnx(self) -> bytes:
        graph, mask = Graph("observation_" if self.agents else ""), None
        numbers = onnx_spaces.add_observation(graph, self.observations)
        outputs, memory = self.network.graph(graph, self.weights, self.scalings, numbers)
        if self.masked and self.observes_mask:
            mask = onnx_spaces.observed_mask(graph, self.observations, self.actions)
        elif self.masked:
            mask = graph.input(masks.KEY, bool, (self.actions.logits,))
        std = None if self.greedy_by_default else self.std
        onnx_spaces.add_action(graph, self.actions, outputs, mask, std)
        if memory:
            graph.output("next_memory", memory, np.float32, (self.network.core.size,))
        return graph.serialised({"agents": json.dumps(self.agents)} if self.agents else {})
