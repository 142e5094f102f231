"""An action mask's many forms, as rows of flags."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium import spaces

from natac.spaces import leaves

KEY = "action_mask"


def count_choices(space: spaces.Space) -> int:
    discrete = (x for x in leaves(space, "action") if not isinstance(x.space, spaces.Box))
    return sum(int(leaf.choices()[0].sum()) for leaf in discrete)


def flatten(space: Any, mask: Any, rows: int) -> np.ndarray:
    """To (rows, flags). A batch is a sequence of rows, or is stacked part by part."""
    if mask is None:
        return np.ones((rows, count_choices(space)), bool)
    if isinstance(mask, Mapping):
        if not isinstance(space, spaces.Dict):
            raise ValueError("it is a dict")
        unnamed = [key for key, part in space.items() if key not in mask and count_choices(part)]
        if unnamed and (unknown := [x for x in mask if str(x).lstrip("_") not in space.spaces]):
            raise ValueError(f"it has {unknown[0]!r}, and no {unnamed[0]!r}")
        return np.hstack([flatten(part, mask.get(key), rows) for key, part in space.items()])
    if not _is_nested(mask):
        flags = np.asarray(mask)
        if flags.dtype != bool and not (flags >= 0).all():
            raise ValueError("it holds numbers below 0, or NaN")
        if rows > 1 and flags.ndim > 1 and len(flags) != rows:
            raise ValueError(f"it has {len(flags)} rows, for {rows} observations")
        return flags.astype(bool).reshape(rows, flags.size // rows)
    if rows > 1 and len(mask) == rows and not (isinstance(mask, tuple) and _is_stacked(mask)):
        return np.vstack([flatten(space, row, 1) for row in mask])
    parts = space.spaces if isinstance(space, spaces.Tuple) else ()
    if len(parts) != len(mask):
        parts = (space,) * len(mask)
    return np.hstack([flatten(*pair, rows) for pair in zip(parts, mask, strict=True)])


def _is_nested(mask: Any) -> bool:
    if isinstance(mask, np.ndarray):
        return mask.dtype == object and not all(map(np.isscalar, mask))
    return isinstance(mask, tuple | list) and not all(map(np.isscalar, mask))


def _is_stacked(mask: Any) -> bool:
    if isinstance(mask, Mapping):
        return any(map(_is_stacked, mask.values()))
    if isinstance(mask, tuple):
        return any(map(_is_stacked, mask))
    if isinstance(mask, list):
        return _is_nested(mask)
    return np.ndim(mask) > 1 or _is_nested(mask)
