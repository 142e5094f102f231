"""What the public functions' signatures share."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import fields
from typing import Any, Literal

Names = str | Sequence[str]
"""Of columns, or of entries of `info`: a list, or one text with commas."""
Pairs = Mapping[Any, float | str] | Sequence[str] | str
"""A dict, or the command line's NAME=VALUE."""
DecimalMark = Literal["point", "comma"]


def given(arguments: Mapping[str, Any], names: Iterable[str] | type) -> dict[str, Any]:
    """Those of a function's arguments that are not None, among some names or a class's fields."""
    names = [x.name for x in fields(names)] if isinstance(names, type) else names
    return {name: arguments[name] for name in names if arguments.get(name) is not None}
