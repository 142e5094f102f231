"""Settings as frozen dataclasses, from which flags, help and stored configuration all derive."""

import math
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields
from datetime import timedelta
from decimal import Decimal
from typing import Any, NamedTuple, TypeVar, get_type_hints

from natac.errors import NatacError


class Kind(NamedTuple):
    """A set of valid values. `convert` takes text or a Python value."""

    description: str
    convert: Callable[[Any], Any]
    accepts: Callable[[Any], bool] = lambda _: True

    def parse(self, name: str, given: Any) -> Any:
        try:
            value = self.convert(given)
            if self.accepts(value):
                return value
        except (ValueError, TypeError, ArithmeticError, KeyError):
            pass
        raise NatacError(f"{flag_name(name)} must be {self.description}, not {given!r}.")


def _whole_number(given: Any) -> int:
    text = str(given).strip().lower()
    multiplier = {"k": 10**3, "m": 10**6}.get(text[-1:], 1)
    value = Decimal(text[:-1] if multiplier > 1 else text) * multiplier
    if abs(value) >= 2**63 or value != int(value):
        raise ValueError(given)
    return int(value)


def _widths(given: Any) -> tuple[int, ...]:
    parts = given if isinstance(given, list | tuple) else str(given).split(",")
    return tuple(_whole_number(part) for part in parts if part not in ("", "none"))


def _seconds(given: Any) -> float:
    if isinstance(given, timedelta):
        return given.total_seconds()
    pattern = r"(?:([\d.]+)h)?(?:([\d.]+)m(?:in)?)?(?:([\d.]+)s)?|([\d.]+)"
    if not (parts := re.fullmatch(pattern, str(given).lower().replace(" ", ""))):
        raise ValueError(given)
    return sum(float(x) * unit for x, unit in zip(parts.groups("0"), (3600, 60, 1, 1), strict=True))


def _share(given: Any) -> float:
    text = str(given).strip().replace(",", ".")
    return float(Decimal(text.removesuffix("%").strip()) / (100 if text.endswith("%") else 1))


def _switch(given: Any) -> bool:
    return {"true": True, "yes": True, "false": False, "no": False}[str(given).lower()]


COUNT = Kind("a whole number from 1 up, such as 8, 200k or 1e6", _whole_number, lambda n: n >= 1)
COUNT_OR_ZERO = SEED = Kind("a whole number from 0 up", _whole_number, lambda n: n >= 0)
POSITIVE = Kind("a number above 0", float, lambda x: 0 < x < math.inf)
NON_NEGATIVE = Kind("a number from 0 up", float, lambda x: 0 <= x < math.inf)
FRACTION = Kind("a number from 0 to 1", float, lambda x: 0 <= x <= 1)
SHARE = Kind("a share from 0% to 100%, such as 20% or 0.2", _share, lambda x: 0 <= x <= 1)
DURATION = Kind("a time such as 90s, 10m or 1h30m", _seconds, lambda x: x > 0)
SWITCH = Kind("yes or no", _switch)
WIDTHS = Kind(
    "layer widths from 1 to 4096, such as 64,64, or none",
    _widths,
    lambda widths: all(1 <= width <= 4096 for width in widths),
)


def or_auto(kind: Kind) -> Kind:
    return Kind(
        f"auto or {kind.description}",
        lambda given: "auto" if str(given).lower() == "auto" else kind.convert(given),
        lambda value: value == "auto" or kind.accepts(value),
    )


def one_of(*choices: str) -> Kind:
    return Kind(" or ".join(choices), lambda given: str(given).lower(), choices.__contains__)


class Flag(NamedTuple):
    """Annotates a field of a `Settings` class."""

    kind: Kind
    help: str


@dataclass(frozen=True)
class Settings:
    def __post_init__(self) -> None:
        for name, flag in self.flags().items():
            object.__setattr__(self, name, flag.kind.parse(name, vars(self)[name]))

    @classmethod
    def flags(cls) -> dict[str, Flag]:
        hints = get_type_hints(cls, include_extras=True)
        return {field.name: hints[field.name].__metadata__[0] for field in fields(cls)}


S = TypeVar("S", bound=Settings)


def choose_settings(algorithms: Mapping[str, type[S]], algo: str, given: Mapping[str, Any]) -> S:
    if algo not in algorithms:
        raise NatacError(f"There is no algorithm {algo!r}: choose from {', '.join(algorithms)}.")
    known = algorithms[algo].flags()
    for name in given:
        if name not in known:
            raise NatacError(
                f"{algo} has no setting {flag_name(name)}: "
                f"its settings are {', '.join(map(flag_name, known))}."
            )
    return algorithms[algo](**given)


def flag_name(name: str) -> str:
    return "--" + name.replace("_", "-")
