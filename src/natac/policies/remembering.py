"""The policy that `train --memory` makes.

Its memory is the last observation, whether there was one, and the recurrent state: all zeros at an
episode's start. It sees each observation's change too, which is where a hidden velocity shows.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from natac.errors import NatacError
from natac.policies import onnx_spaces
from natac.policies.networks import Mlp, weight_count
from natac.policies.onnx_graph import Graph
from natac.policies.recurrent import LIMIT, PAIRS, Recurrence, Recurrent
from natac.policies.sampling import Distribution, Factored
from natac.policies.trained import TrainedPolicy

EXTRA = 1 + 2 * PAIRS


def row_size(observed: int) -> int:
    return 2 * observed + EXTRA


@dataclass(frozen=True, eq=False, repr=False)
class RememberingPolicy(TrainedPolicy):
    network: Recurrent

    @property
    def is_quantity(self) -> np.ndarray:
        return np.pad(np.tile(self.observations.is_quantity, 2), (0, EXTRA))

    def initial_memory(self, rows: int) -> np.ndarray:
        return np.zeros((rows, self.observations.size + EXTRA), np.float32)

    def joined(self, memory: Any, observations: Any) -> Any:
        last, rest = memory[:, :-EXTRA], memory[:, -EXTRA:]
        changes = rest[:, :1] * (observations - last)
        return observations.__array_namespace__().concatenate([observations, changes, rest], axis=1)

    def step(self, memory: Any, observations: Any, mask: np.ndarray) -> tuple[Factored, Any]:
        rows = self.scaling.applied(self.joined(memory, observations))
        return self._distribution(rows, mask), next_memory(self._recurrence, observations, rows)

    @cached_property
    def _recurrence(self) -> Recurrence:
        return self.network.recurrence(self.weights[: weight_count(self.network)])

    def decide(
        self, given: Any, mask: Any, memory: Any = None, episode_start: Any = None
    ) -> tuple[Distribution, Any, bool]:
        observations, flags, single = self.read(given, mask)
        fresh = self.initial_memory(len(flags))
        starts = np.ravel(False if episode_start is None else episode_start).astype(bool)
        if memory is None or starts.all():
            memory = fresh
        if np.shape(memory) != fresh.shape or starts.size not in (1, len(fresh)):
            raise NatacError(
                f"The memory or episode_start is not for {len(fresh)} environments: give the same "
                "ones at each step, or episode_start=True to begin again."
            )
        memory = np.where(starts[:, None], fresh, np.asarray(memory, np.float32))
        return *self.step(memory, observations, flags), single

    def on_tables(self) -> Any:
        from natac.policies.tabulated import InOrder

        return InOrder(self, self.observations.space, self.actions.space)

    def details(self) -> dict[str, Any]:
        return super().details() | {"widths": list(self.network.head.widths), "memory": True}

    @staticmethod
    def _stored_network(details: dict[str, Any], observations: Any) -> Recurrent:
        return Recurrent(Mlp(tuple(details["widths"])))

    def _graph_outputs(self, graph: Graph) -> tuple[str, list[Any]]:
        observations = onnx_spaces.add_observation(graph, self.observations)
        size, recurrence = self.observations.size, self._recurrence
        memory = graph.input("memory", np.float32, (size + EXTRA,))
        begun = graph.columns(memory, [size])
        changes = graph.op("Sub", observations, graph.columns(memory, slice(0, size)))
        rest = graph.columns(memory, slice(size, size + EXTRA))
        rows = graph.join([observations, graph.op("Mul", begun, changes), rest])
        rows = self._graph_normalised(graph, rows)

        real, imaginary = np.diag(recurrence.real), np.diag(recurrence.imaginary)
        turn = np.block([[real, imaginary], [-imaginary, real]])
        matrix = np.vstack([recurrence.matrix, np.zeros_like(turn[:1]), turn])
        state = graph.clip(graph.op("MatMul", rows, matrix), np.float32(-LIMIT), np.float32(LIMIT))
        following = graph.join([observations, graph.op("Max", begun, np.float32(1)), state])
        outputs = graph.layers(rows, self.network.head, self.weights)
        return outputs, [("next_memory", following, np.float32, (size + EXTRA,))]


def next_memory(recurrence: Recurrence, observations: Any, rows: Any) -> Any:
    """`rows` are the same observations, joined to the memory and normalised."""
    xp = rows.__array_namespace__()
    driven = (rows[:, None, :-EXTRA] @ recurrence.matrix)[:, 0]
    state = recurrence.advanced(rows[:, -2 * PAIRS :], driven)
    return xp.concatenate([observations, xp.ones_like(rows[:, :1]), state], axis=1)
