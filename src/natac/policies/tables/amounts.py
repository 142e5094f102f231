"""The policy that `fit` makes for several amounts: linear in its features, and kept in range."""

import json
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from natac.episodes import States
from natac.errors import NatacError
from natac.policies.onnx_graph import Graph
from natac.policies.tables.fitted import FittedPolicy


class Clipped(NamedTuple):
    """Independent Gaussians, cut off at each amount's lowest and highest."""

    means: np.ndarray
    spread: np.ndarray
    ranges: np.ndarray

    def probabilities(self, greedy: bool = False) -> np.ndarray:
        raise NatacError("This policy gives amounts, which have no probabilities: leave them out.")

    def sample(self, rng: np.random.Generator, greedy: bool = False) -> np.ndarray:
        noise = 0 if greedy else self.spread * rng.standard_normal(self.means.shape)
        return (self.means + noise).clip(*self.ranges.T)


class AmountsPolicy(FittedPolicy):
    """Its verdict is about its means, so it adds noise only when it is asked to sample."""

    kind = "amounts"
    greedy_by_default = True

    @property
    def actions(self) -> list[Any]:
        """The amounts' columns, in the order that `act` gives them."""
        return list(self.schema.amounts)

    @property
    def _ranges(self) -> np.ndarray:
        return np.array(list(self.schema.amounts.values()))

    def step(self, memory: Any, states: States, mask: np.ndarray) -> tuple[Any, None]:
        assert self.model.heads.noise
        return Clipped(
            self.model.outputs(states)[0], self.model.heads.noise.spread, self._ranges
        ), None

    def decode(self, samples: np.ndarray, single: bool) -> Any:
        return samples[0] if single else samples

    def exact_amounts(self, greedy: bool | None, rng: Any = None) -> Callable[[States], np.ndarray]:
        rng, no_mask = rng or np.random.default_rng(0), np.zeros((0, 0), bool)
        return lambda x: self.step(None, x, no_mask)[0].sample(rng, self.is_greedy(greedy))

    def gains_in(self, states: States, mask: np.ndarray) -> np.ndarray:
        raise NatacError("Gains are for labels and for one amount: leave them out.")

    def details(self) -> dict[str, Any]:
        return super().details() | {"kind": self.kind}

    def to_onnx(self) -> bytes:
        graph = Graph()
        amounts = graph.clip(self.add_outputs(graph)[0], *self._ranges.T)
        graph.output("action", graph.cast(amounts, np.float32), np.float32, (len(self.actions),))
        names = {"observation": self.schema.quantities, "actions": self.actions}
        return graph.serialised({key: json.dumps(value) for key, value in names.items()})
