"""The policy that `train` makes: spaces, normaliser and network, acting in NumPy."""

from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import gymnasium as gym
import numpy as np

from natac.errors import NatacError, warn
from natac.policies import masks, onnx_spaces
from natac.policies.actions import MAX_WIDENING, Actions
from natac.policies.arrays import needs_own, prefixed, under
from natac.policies.contract import Observed, Policy
from natac.policies.networks import Mlp, Network, weight_count
from natac.policies.normaliser import Normaliser, Scaling
from natac.policies.observations import Observations
from natac.policies.onnx_graph import Graph
from natac.policies.sampling import Factored, noise
from natac.spaces import describe, rebuild


@dataclass(frozen=True, eq=False, repr=False)
class TrainedPolicy(Policy):
    """Gaussian over Box actions and softmax over discrete ones."""

    observations: Observations
    actions: Actions
    network: Network
    weights: np.ndarray
    """The network's weights, then the log standard deviation of each Box entry."""
    normaliser: Normaliser
    clip: float
    masked: bool
    observes_mask: bool = False
    greedy_by_default: bool = True
    """False if it scored clearly better by sampling."""

    @property
    def is_quantity(self) -> np.ndarray:
        """For each entry of a row."""
        return self.observations.is_quantity

    def joined(self, memory: Any, observations: Any) -> Any:
        """The rows that the networks take, before normalising."""
        return observations

    def step(self, memory: Any, observations: Any, mask: np.ndarray) -> tuple[Factored, Any]:
        return self._distribution(self.scaling.applied(observations), mask), None

    def _distribution(self, normalised: np.ndarray, mask: np.ndarray) -> Factored:
        outputs, widening = self._forward(normalised), None
        if self.actions.squash:
            outputs, rest = outputs[:, : self.actions.outputs], outputs[:, self.actions.outputs :]
            widening = np.exp(MAX_WIDENING * np.tanh(rest))
        return Factored(outputs, mask, self._std, self.actions.logit_blocks, widening)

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
        from natac.policies.tabulated import OnTables  # Workers have no use for Polars.

        return OnTables(self, self.observations.space, self.actions.space)

    def in_simulator(self, env: gym.Env) -> nullcontext[Policy]:
        theirs = self._stored_observations(env.observation_space, self.details())
        fits = (theirs.shape, theirs.size) == (self.observations.shape, self.observations.size)
        if not fits or env.action_space != self.actions.space:
            raise NatacError(
                f"The policy maps {self.observations.space} to {self.actions.space}, which this "
                "environment does not: give the one it was trained on."
            )
        return nullcontext(self)

    def noise(self, rng: np.random.Generator, rows: int) -> np.ndarray:
        """For a collector to draw ahead of its steps."""
        return noise(rng, self._std, rows, self.actions.outputs)

    @cached_property
    def scaling(self) -> Scaling:
        return Scaling(*self.normaliser.shift_and_scale(), np.float32(self.clip))

    def normaliser_after(self, rows: np.ndarray, frames: Any = None) -> Normaliser:
        """`rows` are a batch's observations, which for pictures are numbers of `frames`."""
        return self.normaliser.updated(rows, self.is_quantity)

    @cached_property
    def _forward(self) -> Any:
        return self.network.row_by_row(self.weights[: weight_count(self.network)])

    @cached_property
    def _std(self) -> np.ndarray:
        return np.exp(self.weights[weight_count(self.network) :])

    def arrays(self) -> dict[str, np.ndarray]:
        return {"weights": self.weights} | prefixed("normaliser", self.normaliser.arrays())

    def details(self) -> dict[str, Any]:
        return {
            "observation_space": describe(self.observations.space),
            "action_space": describe(self.actions.space),
            "widths": list(self.network.widths) if isinstance(self.network, Mlp) else None,
            "shapes": [list(shape) for shape in self.network.shapes],
            "clip": self.clip,
            "masked": self.masked,
            "observes_mask": self.observes_mask,
            "greedy": self.greedy_by_default,
            "squash": self.actions.squash,
            "memory": False,
            "pictures": False,
        }

    def with_arrays(self, arrays: dict[str, np.ndarray]) -> "TrainedPolicy":
        normaliser = Normaliser(**under("normaliser", arrays))
        return replace(self, weights=arrays["weights"], normaliser=normaliser)

    @classmethod
    def from_arrays(cls, arrays: dict[str, Any], details: Any, own: Any = None) -> "TrainedPolicy":
        """`own` builds the user's network, if the policy has one."""
        observations = cls._stored_observations(rebuild(details["observation_space"]), details)
        actions = Actions(rebuild(details["action_space"]), details["squash"])
        network: Network
        if details["widths"]:
            network = cls._stored_network(details, observations)
        elif own:
            network = own(observations.shape, actions.network_outputs)
        else:
            raise needs_own("network")
        if [list(shape) for shape in network.shapes] != details["shapes"]:
            raise NatacError(
                f"This network's weights have other shapes than the run's {details['shapes']}: "
                "pass the network that it was trained with."
            )
        normaliser = Normaliser(**under("normaliser", arrays))
        rest = details["clip"], details["masked"], details["observes_mask"], details["greedy"]
        return cls(observations, actions, network, arrays["weights"], normaliser, *rest)

    @staticmethod
    def _stored_observations(space: gym.Space, details: dict[str, Any]) -> Observations:
        return Observations(space)

    @staticmethod
    def _stored_network(details: dict[str, Any], observations: Any) -> Network:
        return Mlp(tuple(details["widths"]), biased=len(details["shapes"][-1]) == 1)

    def _graph_normalised(self, graph: Graph, rows: str) -> str:
        shift, scale, clip = self.scaling
        return graph.clip(graph.op("Mul", graph.op("Sub", rows, shift), scale), -clip, clip)

    def _graph_outputs(self, graph: Graph) -> tuple[str, list[Any]]:
        """The network's, and the arguments of any further output of the graph."""
        if not isinstance(self.network, Mlp):
            raise needs_own("network")
        rows = self._graph_normalised(graph, onnx_spaces.add_observation(graph, self.observations))
        return graph.layers(rows, self.network, self.weights), []

    def to_onnx(self) -> bytes:
        graph = Graph()
        values, further = self._graph_outputs(graph)
        mask = None
        if self.masked and self.observes_mask:
            mask = onnx_spaces.observed_mask(graph, self.observations, self.actions)
        elif self.masked:
            mask = graph.input(masks.KEY, bool, (self.actions.logits,))
        std = None if self.greedy_by_default else self._std
        onnx_spaces.add_action(graph, self.actions, values, mask, std)
        for output in further:
            graph.output(*output)
        return graph.serialised({})
