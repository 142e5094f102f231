"""The user's own Equinox module as an encoder."""

from collections.abc import Callable
from typing import Any

import equinox as eqx
import jax
import numpy as np

from natac.errors import NatacError
from natac.policies.mlp import Forward, split
from natac.policies.neural.observations import Observations
from natac.policies.neural.onnx_jaxpr import add_function
from natac.policies.onnx_graph import Graph


class UserNetwork:
    def __init__(self, build: Callable[..., Any], observations: Observations, size: int) -> None:
        """`build(shape, size, key)` makes a module from one observation to `size` numbers."""
        self.build, self.observations, self.size = build, observations, size
        self._places = observations.as_observed()
        shape = self._places.shape
        try:
            module = build(shape, size, jax.random.key(0))
            produced = eqx.filter_eval_shape(module, np.zeros(shape, np.float32)).size
        except Exception as error:
            raise NatacError(
                f"The network failed ({type(error).__name__}: {error}): pass a function of "
                f"(shape, outputs, key) whose Equinox module takes one array of shape {shape}."
            ) from error
        trainable, self._fixed = eqx.partition(module, eqx.is_inexact_array)
        arrays, self._structure = jax.tree.flatten(trainable)
        self.shapes: list[tuple[int, ...]] = [array.shape for array in arrays]
        if produced != size or not arrays:
            raise NatacError(
                f"The network returns {produced} numbers from {len(arrays)} weight arrays: "
                f"it must return {size}, its `outputs`, and be an Equinox module with weights."
            )
        self._compiled = jax.jit(self._one)

    def __reduce__(self) -> tuple[Any, ...]:
        return UserNetwork, (self.build, self.observations, self.size)

    def initial(self, rng: np.random.Generator) -> np.ndarray:
        module = self.build(self._places.shape, self.size, jax.random.key(rng.integers(2**31)))
        arrays = jax.tree.leaves(eqx.filter(module, eqx.is_inexact_array))
        return np.concatenate([np.ravel(array) for array in arrays], dtype=np.float32)

    def _one(self, weights: Any, row: Any) -> jax.Array:
        trainable = jax.tree.unflatten(self._structure, split(weights, self.shapes))
        module = eqx.combine(trainable, self._fixed)
        return module(row.reshape(self._places.shape)).reshape(self.size)

    def _in_order(self, rows: Any) -> Any:
        return rows[:, self._places.ravel()] if self.observations.pictures else rows

    def forward(self, weights: Any) -> Forward:
        if not isinstance(weights, np.ndarray):
            return lambda rows: jax.vmap(self._one, (None, 0))(weights, self._in_order(rows))
        on_cpu = jax.device_put(weights, jax.devices("cpu")[0])
        return lambda rows: np.array([self._compiled(on_cpu, x) for x in self._in_order(rows)])

    def graph(self, graph: Graph, weights: np.ndarray, rows: str) -> str:
        rows = graph.columns(rows, self._places.ravel())
        function = jax.vmap(lambda row: self._one(weights, row))
        return add_function(graph, function, rows, self._places.size)
