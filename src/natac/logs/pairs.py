"""Flags of the form NAME=VALUE, which in Python may also be dicts."""

from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from typing import Any

import numpy as np
import polars as pl

from natac.errors import NatacError
from natac.logs.cells import Numbers
from natac.logs.tables import Table
from natac.settings import flag_name


def split_pairs(flag: str, given: Any, form: str) -> list[tuple[Any, Any]]:
    """From a dict, or from one or more texts or pairs. `form` says what a text must hold."""
    if given is None or isinstance(given, Mapping):
        return list((given or {}).items())
    found = []
    for one in given if isinstance(given, Iterable) and not isinstance(given, str) else [given]:
        if isinstance(one, list | tuple) and len(one) == 2:
            found.append((one[0], one[1]))
            continue
        name, equals, value = str(one).rpartition("=")
        if not (equals and name.strip()):
            raise NatacError(f"{flag_name(flag)} needs {form}, not {one!r}.")
        found.append((name.strip(), value.strip()))
    return found


def read_pairs(flag: str, given: Any, example: str, words: Collection[str] = ()) -> list[list[Any]]:
    """Each value is one of the `words`, or a number as a spreadsheet may show it."""
    found = []
    for name, value in split_pairs(flag, given, f"a name and a number, as in {example}"):
        name = name.item() if isinstance(name, np.generic) else name
        word = str(value).strip().lower()
        found.append([name, word if word in words else _number(flag, name, value, example)])
    return found


def _number(flag: str, name: Any, value: Any, example: str) -> float:
    cell = value if isinstance(value, str) else str(value) + "e0" * ("e" not in str(value))
    table = Table.at(pl.DataFrame({"value": [cell]}), "", [1], dialect=",")
    with suppress(NatacError):
        if np.isfinite(number := Numbers(table, None).read(table, "value", words={})[0]):
            return float(number)
    raise NatacError(
        f"{flag_name(flag)} needs one plain number for {name!r}, as in {example}, not {value!r}."
    )
