"""The layers of a state's or an action's value."""

from dataclasses import dataclass
from typing import Any

import jax

from natac.policies.mlp import Forward, Mlp, layer_normalised


@dataclass(frozen=True)
class LayerNormalised(Mlp):
    """ReLU after layer normalisation, which fits a value's sharp edges sooner than tanh does."""

    def activation(self, xp: Any) -> Forward:
        return lambda sums: jax.nn.relu(layer_normalised(sums))
