"""`--at-most` and `--at-least`: reading them, and whether a policy keeps to them."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from natac.episodes import Log
from natac.errors import NatacError, typed
from natac.judge.bench import Answer
from natac.judge.models import always
from natac.logs.columns import Columns
from natac.logs.outcomes import COST
from natac.logs.pairs import read_pairs
from natac.logs.tables import find_column, same_name
from natac.settings import flag_name

LOGGED = "logged"
ROUNDING = 1e-4
"""Of an outcome's range. The models of a known cost are this exact."""


class Bound(NamedTuple):
    """On the mean of an outcome's total per episode."""

    name: str
    side: str
    """at_most or at_least"""
    level: Any
    """A number, or `LOGGED`."""

    def __str__(self) -> str:
        level = self.level if self.level == LOGGED else f"{self.level:.15g}"
        return typed(flag_name(self.side), f"{self.name}={level}")

    @property
    def sign(self) -> float:
        return 1.0 if self.side == "at_most" else -1.0

    def place(self, log: Log) -> int:
        names = [outcome.name for outcome in log.outcomes]
        if not (found := find_column(names, self.name)):
            raise NatacError(f"{self} names no outcome of this log: give each bound its own flag.")
        return names.index(found)

    def excess(self, answer: Answer, scale: float, window: int) -> tuple[float, float]:
        """How far the policy is on the wrong side, and the standard error of that."""
        own, (low, high) = answer.policy.tally.estimate(window), answer.setting.log.reward_range
        if self.level == LOGGED:
            own = own.minus(answer.logged.tally.estimate())
        over = scale * own.value - (0 if self.level == LOGGED else self.level)
        return self.sign * over, scale * own.standard_error + ROUNDING * (high - low) + 1e-12


def read_bounds(at_most: Any, at_least: Any) -> list[Bound]:
    found: dict[tuple[str, str], Bound] = {}
    for side, given in (("at_most", at_most), ("at_least", at_least)):
        for name, level in read_pairs(side, given, f"spend=2.5 or spend={LOGGED}", [LOGGED]):
            bound = Bound(str(name), side, level)
            if found.setdefault((same_name(bound.name), side), bound).level != level:
                raise NatacError(f"{flag_name(side)} gives {name!r} two bounds: keep one.")
    for (name, side), most in found.items():
        least = found.get((name, "at_least")) if side == "at_most" else None
        if least and LOGGED not in (least.level, most.level) and least.level > most.level:
            raise NatacError(f"{least} and {most} can't both hold: widen one.")
    return list(found.values())


def with_bounded(columns: Columns, bounds: Sequence[Bound]) -> Columns:
    """A column that has a bound is an outcome."""
    names = [x.name for x in bounds if not (columns.cost and same_name(x.name) == COST)]
    return replace(columns, outcomes=[*columns.outcomes, *names])


def actions_out_of_bounds(bound: Bound, answer: Answer, scale: float) -> set[int]:
    """Those that can't be given to everyone, to first order."""
    sample, actions = answer.weighted, answer.setting.log.actions
    over, noise = bound.excess(answer, scale, answer.policy.window)
    changes = np.array([sample.gain_of(always(x, actions)(sample.rows))[0] for x in range(actions)])
    return set(np.flatnonzero(over + bound.sign * scale * changes > noise / 2).tolist())


def verdict_on_bound(
    bound: Bound, name: str, figures: dict[str, Any], slack: float
) -> dict[str, Any]:
    """`figures` are the outcome's. Against the logged policy, the paired change decides."""
    is_relative = bound.level == LOGGED
    level = figures["logged"]["value"] if is_relative else bound.level
    own = (
        {key: level + x for key, x in figures["change"].items()}
        if is_relative
        else figures["policy"]
    )
    is_within = {key: bool(bound.sign * (x - level) <= slack) for key, x in own.items()}
    return {
        "outcome": name,
        "side": bound.side,
        "given": bound.level,
        "bound": level,
        **own,
        "holds": is_within["value"],
        "sure": is_within["low"] == is_within["high"],
    }
