"""A user's own Equinox module behind the `Network` interface."""

from collections.abc import Callable
from typing import Any

import equinox as eqx
import jax
import numpy as np

from natac.errors import NatacError
from natac.policies.networks import split

Builder = Callable[[tuple[int, ...], int, jax.Array], Any]


class UserNetwork:
    """`build(shape, outputs, key)` makes a module from one observation to `outputs` numbers."""

    def __init__(self, build: Builder, shape: tuple[int, ...], outputs: int) -> None:
        self.build, self.shape, self.outputs = build, shape, outputs
        try:
            module = build(shape, outputs, jax.random.key(0))
            produced = eqx.filter_eval_shape(module, np.zeros(shape, np.float32)).size
        except Exception as error:
            raise NatacError(
                f"The network failed ({type(error).__name__}: {error}): pass a function of "
                f"(shape, outputs, key) whose Equinox module takes one array of shape {shape}."
            ) from error
        trainable, self._fixed = eqx.partition(module, eqx.is_inexact_array)
        arrays, self._structure = jax.tree.flatten(trainable)
        self.shapes: list[tuple[int, ...]] = [array.shape for array in arrays]
        if produced != outputs or not arrays:
            raise NatacError(
                f"The network returns {produced} numbers from {len(arrays)} weight arrays: "
                f"it must return {outputs}, and be an Equinox module with weights."
            )
        self._compiled = jax.jit(self._apply_one)

    def __reduce__(self) -> tuple[Any, ...]:
        return UserNetwork, (self.build, self.shape, self.outputs)

    def initial(self, rng: np.random.Generator) -> np.ndarray:
        module = self.build(self.shape, self.outputs, jax.random.key(rng.integers(2**31)))
        arrays = jax.tree.leaves(eqx.filter(module, eqx.is_inexact_array))
        return np.concatenate([np.ravel(array) for array in arrays], dtype=np.float32)

    def _apply_one(self, weights: jax.Array, row: jax.Array) -> jax.Array:
        trainable = jax.tree.unflatten(self._structure, split(weights, self.shapes))
        return eqx.combine(trainable, self._fixed)(row.reshape(self.shape)).reshape(self.outputs)

    def apply(self, weights: Any, inputs: Any) -> Any:
        return jax.vmap(self._apply_one, (None, 0))(weights, inputs)

    def row_by_row(self, weights: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
        on_cpu = jax.device_put(weights, jax.devices("cpu")[0])
        return lambda rows: np.array([self._compiled(on_cpu, row) for row in rows])
