"""A result's figures in an outcome's own name and units, rounded to what is known.

A stored result may lack the keys that later releases added.
"""

import math
import re
from typing import Any, NamedTuple

Result = dict[str, Any]
Interval = dict[str, float]
ENDS = ("value", "low", "high")
STEPS_ACROSS = 4
"""An interval spans at least so many of its last digit."""


class Measure(NamedTuple):
    name: str
    unit: str
    """A currency's sign, % for a share of the decisions, or nothing."""
    per: str

    @classmethod
    def of(cls, result: Result, outcome: str | None = None) -> "Measure":
        """Of a further outcome, or else of the reward."""
        name, setting = outcome or result.get("reward", "reward"), result["setting"]
        unit = result.get("units", {}).get(name, "")
        gamma = result["outcome_gamma" if outcome else "gamma"]
        per = "per episode" + f", discounted by {gamma:g} a step" * (gamma < 1)
        if setting == "one-step" or (setting == "continuing" and outcome):
            per = "" if unit == "%" else "per decision"
        else:
            unit = unit.strip("%")
            per = (
                per.replace("per episode", "from a typical state")
                if setting == "continuing"
                else per
            )
        return cls(name + " after costs" * bool(result.get("costs") and not outcome), unit, per)

    @property
    def title(self) -> str:
        return f"{self.name} {self.per}" if self.per else f"{self.name}, as a share of decisions"

    def texts(
        self, interval: Interval, like: Interval | None = None, change: bool = False
    ) -> list[str]:
        """The value and its ends. They get the digits of `like`, if it is given."""
        digits = self._digits(like or interval, change or like is not None)
        return [self._text(interval[end], digits, change) for end in ENDS]

    def level(self, interval: Interval, like: Interval | None = None) -> str:
        value, low, high = self.texts(interval, like)
        return value if low == high else f"{value} ({low} to {high})"

    def change(self, interval: Interval) -> str:
        value, low, high = self.texts(interval, change=True)
        return value + " points" * (self.unit == "%") + f" ({low} to {high})" * (low != high)

    def exact(self, value: float) -> str:
        """A number that the user gave."""
        return self._with_unit(f"{abs(value) * self._scale:,.10g}", "-" * (value < 0), False)

    @property
    def _scale(self) -> int:
        return 100 if self.unit == "%" else 1

    def _digits(self, interval: Interval, shows_sign: bool) -> int:
        """After the point. Those of a change also show which side of 0 its ends are on."""
        value, low, high = (self._scale * interval[end] for end in ENDS)
        finest = max((high - low) / STEPS_ACROSS, abs(value) * 1e-4)
        if shows_sign:
            nearest = 2 * min(abs(low), abs(high))
            finest = min(finest, nearest if low * high > 0 else max(nearest, finest / 10))
        digits = -math.floor(math.log10(finest)) if finest > 1e-12 else 0
        return max(digits, 0) if self.unit == "%" else digits

    def _text(self, value: float, digits: int, change: bool) -> str:
        rounded = round(self._scale * value, digits)
        sign = "-" if rounded < 0 else "+" * (change and rounded > 0)
        return self._with_unit(f"{abs(rounded):,.{max(digits, 0)}f}", sign, change)

    def _with_unit(self, size: str, sign: str, change: bool) -> str:
        return f"{sign}{size}{'%' * (not change)}" if self.unit == "%" else sign + self.unit + size


def shown(label: Any) -> str:
    """An amount may be as a program wrote it, to a dozen digits."""
    return f"{label:.6g}" if isinstance(label, float) and abs(label) < 1e4 else str(label)


def action_name(result: Result, label: Any, quoted: bool = False) -> str:
    """A bare number or flag means little without its column."""
    if isinstance(label, str) and not re.fullmatch(r"(?i)[-\d.,]+|true|false|yes|no", label):
        return f"“{label}”" if quoted else label
    column = result.get("action_column", "action")
    return f"{column} {'= ' * (column != 'action')}{shown(label)}"


def negated(interval: Interval) -> Interval:
    return {
        "value": 0 - interval["value"],
        "low": 0 - interval["high"],
        "high": 0 - interval["low"],
    }


def as_change(result: Result, gain: Interval) -> Interval:
    """A gain, as the reward itself moves."""
    return negated(gain) if result.get("minimize") else gain


def percent(share: float) -> str:
    """Never 0% or 100% for what is not."""
    if 0 < share < 0.001 or 0.999 < share < 1:
        return "<0.1%" if share < 0.5 else ">99.9%"
    return f"{share:.1%}" if 0 < share < 0.01 or 0.99 < share < 1 else f"{share:.0%}"


def rounded_up(count: int) -> str:
    """To two digits."""
    step = 10 ** max(len(str(count)) - 2, 0)
    return f"{-(-count // step) * step:,}"
