"""An environment's arguments as JSON, which by itself has no tuples, and only text for keys."""

from collections import OrderedDict
from typing import Any

import numpy as np

from natac.errors import NatacError

TUPLE, PAIRS = "$tuple", "$pairs"
_PLAIN = (type(None), bool, int, float, str)


def to_json(value: Any) -> Any:
    kind = type(value)
    if kind in _PLAIN:
        return value
    if kind in (np.float64, np.str_):
        return value.item()
    if kind is list:
        return [to_json(item) for item in value]
    if kind is tuple:
        return {TUPLE: to_json(list(value))}
    if kind not in (dict, OrderedDict):
        raise NatacError(
            f"env_kwargs are stored as JSON, which can't hold a {kind.__name__}: "
            "pass a factory that supplies them instead."
        )
    if all(type(key) is str and key not in (TUPLE, PAIRS) for key in value):
        return {key: to_json(item) for key, item in value.items()}
    return {PAIRS: [to_json(list(pair)) for pair in value.items()]}


def from_json(stored: Any) -> Any:
    match stored:
        case list():
            return [from_json(item) for item in stored]
        case dict() if TUPLE in stored:
            return tuple(from_json(stored[TUPLE]))
        case dict() if PAIRS in stored:
            return dict(from_json(stored[PAIRS]))
        case dict():
            return {key: from_json(item) for key, item in stored.items()}
    return stored
