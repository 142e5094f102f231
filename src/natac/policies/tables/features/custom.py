"""The user's own feature function, times one constant."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from natac.episodes import States
from natac.errors import NatacError
from natac.policies.arrays import needs_own
from natac.policies.tables.features.base import MAX_DENSE_FEATURES, Features


@dataclass(frozen=True)
class Custom(Features):
    kind = "own"

    function: Callable[[States], Any]
    width: int
    gain: float

    @property
    def size(self) -> int:
        return self.width

    @classmethod
    def scaled_to(cls, function: Callable[[States], Any], sample: States) -> Self:
        features = _checked(function, sample)
        norm = float(np.sqrt((features**2).sum(axis=1).mean()))
        return cls(function, features.shape[1], 1 / (norm or 1))

    def __call__(self, states: States) -> np.ndarray:
        features = _checked(self.function, states)
        if features.shape[1] != self.size:
            raise NatacError(
                f"The feature function returned {features.shape[1]} features, not {self.size}: "
                "it must always return the same columns as when the policy was fitted."
            )
        return self.gain * features

    def onnx_logits(self, *_: Any) -> str:
        raise NatacError("A policy with your own features can't be exported: use natac.load.")

    def arrays(self) -> dict[str, Any]:
        return {"size": self.width, "gain": self.gain}

    @classmethod
    def from_arrays(cls, arrays: dict[str, Any], own: Any) -> Self:
        if own is None:
            raise needs_own("features")
        return cls(own, int(arrays["size"]), float(arrays["gain"]))


def _checked(function: Callable[[States], Any], states: States) -> np.ndarray:
    features = np.asarray(function(states), float)
    rows = len(states.quantities)
    if features.ndim != 2 or len(features) != rows or not np.isfinite(features).all():
        raise NatacError(
            f"The feature function returned shape {features.shape} for {rows} rows, or NaN: "
            "return finite numbers of shape (rows, features)."
        )
    if not 0 < features.shape[1] <= MAX_DENSE_FEATURES:
        raise NatacError(
            f"The feature function returned {features.shape[1]} features: "
            f"return 1 to {MAX_DENSE_FEATURES}."
        )
    return features
