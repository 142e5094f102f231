"""`--track`: entries of `info`: their values at an episode's last step, and their totals."""

import math
import reprlib
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from natac.errors import SimulatorError


def read_keys(track: str | Sequence[str]) -> list[str]:
    given = ",".join([track] if isinstance(track, str) else track)
    return list(dict.fromkeys(filter(None, map(str.strip, given.split(",")))))


def tracked(info: Mapping[str, Any], keys: Sequence[str]) -> tuple[float, ...]:
    """NaN for one that is missing."""
    return tuple(math.nan if info.get(x) is None else _as_number(x, info[x]) for x in keys)


def added(totals: np.ndarray, info: Mapping[str, Any], keys: Sequence[str]) -> np.ndarray:
    """A total is NaN until a step gives its entry."""
    values = np.array(tracked(info, keys))
    return np.where(np.isnan(totals), values, totals + np.nan_to_num(values))


def tracked_in_batch(info: Mapping[str, Any], keys: Sequence[str], ended: np.ndarray) -> np.ndarray:
    """(environment, key), from a `VectorEnv`'s."""
    table = np.full((len(ended), len(keys)), math.nan)
    for column, key in zip(table.T, keys, strict=True):
        values = np.asarray(info.get(key, ()))
        if values.dtype.kind in "biuf" and values.size == len(ended):
            column[:] = np.where(info.get(f"_{key}", True), values.ravel(), math.nan)
        elif values.size:
            column[:] = [tracked(info_of(info, row), [key])[0] for row in range(len(ended))]
    for row in np.flatnonzero(ended).tolist() if keys else ():
        table[row] = tracked(last_info(info, row), keys)
    return table


def _as_number(key: str, value: Any) -> float:
    array = np.asarray(value)
    if array.size != 1 or array.dtype.kind not in "biuf":
        raise SimulatorError(
            f"info[{key!r}] is {reprlib.repr(value)}: give a number, or true or false."
        )
    return float(array.item())


def last_info(info: Mapping[str, Any], row: int) -> dict[str, Any]:
    """From a `VectorEnv`'s, the one of an environment whose episode has just ended."""
    final = info.get("final_info", info)
    if not isinstance(final, Mapping):  # Older batches have a dict for each environment.
        return dict(final[row] or {})
    return info_of(final, row)


def info_of(info: Mapping[str, Any], row: int) -> dict[str, Any]:
    """One environment's, from a `VectorEnv`'s."""
    each = {key: x for key, x in info.items() if isinstance(x, np.ndarray) and x.ndim}
    given = {key: values[row] for key, values in each.items() if len(values) > row}
    return {key: value for key, value in given.items() if given.get(f"_{key}", True)}


def means(rows: Sequence[Sequence[float]], count: int) -> list[float]:
    """Of each column, over the rows that have it."""
    columns = np.array(rows, float).reshape(len(rows), count).T
    known = (column[~np.isnan(column)] for column in columns)
    return [float(values.mean()) if len(values) else math.nan for values in known]
