"""A network: an encoder, then a core, then a head."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from natac.policies.mlp import Mlp, Shapes, beside, by_part
from natac.policies.neural.cores import NoCore, Recurrent
from natac.policies.neural.encoders import Builder, Encoder, encoder_for, users_encoder
from natac.policies.neural.normaliser import Scaling
from natac.policies.neural.observations import Observations
from natac.policies.onnx_graph import Graph


class Inputs(NamedTuple):
    """All that a policy is given. A memory or a mask that it lacks has no columns."""

    observations: Any
    """Rows in the simulator's units. Where a batch has frames, their numbers."""
    memory: Any
    masks: Any


@dataclass(frozen=True)
class Network:
    encoder: Encoder
    core: NoCore | Recurrent
    head: Mlp

    @classmethod
    def of(
        cls,
        observations: Observations,
        head: Mlp,
        own: Builder | None = None,
        recurrent: bool = False,
        context: int = 0,
    ) -> "Network":
        """The widths of `head` lack its inputs'. `context` more come from another network's core.
        With no memory to read, the user's module is the whole network."""
        if own and not (recurrent or context):
            outputs = head.widths[-1]
            return cls(users_encoder(own, observations, outputs), NoCore(), Mlp((outputs,)))
        encoder = encoder_for(observations, own, narrow=recurrent)
        core = Recurrent(encoder.size) if recurrent else NoCore()
        widths = (encoder.size + core.size + context, *head.widths)
        return cls(encoder, core, replace(head, widths=widths))

    @property
    def shapes(self) -> Shapes:
        return self.head.shapes + self.core.shapes + self.encoder.shapes

    def initial(self, rng: np.random.Generator) -> np.ndarray:
        return np.concatenate([x.initial(rng) for x in (self.head, self.core, self.encoder)])

    def split(self, weights: Any) -> list[Any]:
        """The encoder's, the core's and the head's."""
        return by_part(weights, self.head, self.core, self.encoder)[::-1]

    def trace(self, unscaled: Any, features: Any) -> Any:
        """Plain numbers are remembered in their own units, which the normaliser does not move."""
        return features if self.encoder.shapes else unscaled

    def forward(self, weights: Any, scalings: tuple[Scaling, Scaling]) -> Callable[..., Any]:
        """From an observation's numbers and the memory to the outputs and the next memory."""
        for_encoder, for_core, for_head = self.split(weights)
        encode, head = self.encoder.forward(for_encoder), self.head.forward(for_head)
        recall = self.core.forward(for_core, scalings[1])

        def forward(numbers: Any, memory: Any) -> tuple[Any, Any]:
            features = encode(scalings[0].applied(numbers))
            context, memory = recall(features, self.trace(numbers, features), memory)
            return head(beside(features, context)), memory

        return forward

    def graph(
        self, graph: Graph, weights: np.ndarray, scalings: tuple[Scaling, Scaling], numbers: str
    ) -> tuple[str, str | None]:
        for_encoder, for_core, for_head = self.split(weights)
        features = self.encoder.graph(graph, for_encoder, scalings[0].graph(graph, numbers))
        trace = self.trace(numbers, features)
        context, memory = self.core.graph(graph, for_core, scalings[1], features, trace)
        return self.head.graph(graph, for_head, graph.join([features, *context])), memory
