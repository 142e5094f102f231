"""`train --at-most` and `--at-least`: reading them, choosing a policy by them, and the result."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from natac.errors import NatacError, warn
from natac.online.loop import Best
from natac.online.prices import Bound, excesses
from natac.settings import flag_name
from natac.simulators.evaluation import Score

SURE_Z = 2.0
SCREENING_EPISODES = 10
SLACK = 0.03
"""Of a bound. Training has seen more episodes than the choice does, so an excess that is this small
and within noise does not overrule it."""


def read_bounds(at_most: Any, at_least: Any) -> list[list[Any]]:
    """As the record holds them."""
    if not (at_most or at_least):
        return []
    from natac.logs.pairs import read_pairs  # It loads Polars.

    levels: dict[tuple[str, str], float] = {}
    for side, given in (("at_most", at_most), ("at_least", at_least)):
        for name, level in read_pairs(side, given, "cost=25"):
            if levels.setdefault((str(name), side), level) != level:
                raise NatacError(f"{flag_name(side)} gives {name!r} two bounds: keep one.")
    for (name, _), level in levels.items():
        if levels.get((name, "at_least"), level) > levels.get((name, "at_most"), np.inf):
            raise NatacError(f"The two bounds on {name!r} can't both hold: widen one.")
    return [[*key, level] for key, level in levels.items()]


def bounds_of(record: Mapping[str, Any]) -> tuple[Bound, ...]:
    return tuple(Bound(*stored) for stored in record.get("bounds", ()))


class Played(NamedTuple):
    """A policy's episodes."""

    returns: np.ndarray
    excesses: np.ndarray
    """(episodes, bounds)"""

    @classmethod
    def of(cls, scores: Sequence[Score], bounds: Sequence[Bound], keys: Sequence[str]) -> "Played":
        totals = [[score.tracked_totals[keys.index(x.name)] for x in bounds] for score in scores]
        return cls(np.array([score.total for score in scores]), excesses(bounds, totals))

    def is_within(self, z: float = 0.0, most: Any = np.inf) -> bool:
        """With `z`, unless it is outside by so many standard errors, or by `most`."""
        errors = self.excesses.std(axis=0) / len(self.returns) ** 0.5
        return bool(
            (
                self.excesses.mean(axis=0)
                <= np.minimum(z * errors, most) + 1e-9 * abs(self.excesses).max()
            ).all()
        )


def chosen(
    candidates: Sequence[Best],
    play: Callable[[Best, range], Played],
    episodes: tuple[int, int],
    bounds: Sequence[Bound],
) -> Best:
    """The first that keeps the bounds, or a later one that does and is clearly better. Failing all,
    the nearest. Each is screened on a few episodes, and a promising one plays the first number of
    `episodes`. The second is for one that may have failed by luck."""
    (usual, most), tried = episodes, []
    slack = SLACK * np.abs([x.level for x in bounds])
    best: tuple[Best, Played] | None = None

    def extended(candidate: Best, played: Played, count: int) -> Played:
        if not (rest := range(len(played.returns), count)):
            return played
        return Played(*map(np.concatenate, zip(played, play(candidate, rest), strict=True)))

    for candidate in candidates:
        played = play(candidate, range(min(SCREENING_EPISODES, usual)))
        if played.is_within(SURE_Z) and (not best or _beats(played, best[1], SURE_Z / 2)):
            played = extended(candidate, played, usual)
            if not best and played.is_within(SURE_Z) and not played.is_within(SURE_Z, slack):
                played = extended(candidate, played, most)
            # The more are tried, the likelier one passes by luck, so a rival needs room to spare.
            if played.is_within(-1.0 if best else SURE_Z, slack) and (
                not best or _beats(played, best[1], SURE_Z)
            ):
                best = candidate, played
        tried.append(played.excesses)
    if best:
        return best[0]
    sizes = np.sqrt((np.concatenate(tried) ** 2).mean(axis=0)) + 1e-300
    return candidates[int(np.argmin([(x.mean(axis=0) / sizes).max() for x in tried]))]


def _beats(played: Played, other: Played, z: float) -> bool:
    gains = played.returns - other.returns[: len(played.returns)]
    return bool(gains.mean() > z * gains.std() / len(gains) ** 0.5)


def averaged(kept: Sequence[Best]) -> Best:
    """A policy swings about the optimum as its prices do, and only its mean keeps the bounds."""
    weights = np.mean([x.policy.weights for x in kept], axis=0)
    return kept[-1]._replace(policy=replace(kept[-1].policy, weights=weights))


def both_ways(kept: Sequence[Best]) -> list[Best]:
    """Each as it was priced, and then each acting the other way: greedily, or by sampling."""
    flipped = (replace(x.policy, greedy_by_default=not x.policy.greedy_by_default) for x in kept)
    return [*kept, *(x._replace(policy=y) for x, y in zip(kept, flipped, strict=True))]


def verdicts(
    bounds: Sequence[Bound], scores: Sequence[Score], keys: Sequence[str]
) -> list[dict[str, Any]]:
    """Each bound's mean total, with Student's 95% interval."""
    from scipy.special import stdtrit

    found = []
    for bound in bounds:
        given = [score.tracked_totals[keys.index(bound.name)] for score in scores]
        if np.isnan(given).all():
            warn(f"No step gave info[{bound.name!r}], so its bound is not checked.")
            continue
        totals = np.nan_to_num(given)
        count, mean = len(totals), float(totals.mean())
        margin = stdtrit(count - 1, 0.975) * totals.std(ddof=1) / count**0.5 if count > 1 else 0
        ends = {"value": mean, "low": float(mean - margin), "high": float(mean + margin)}
        within = [bool(bound.excess(x) <= 1e-6 * abs(mean)) for x in ends.values()]
        figures = {"outcome": bound.name, "side": bound.side, "bound": bound.level, **ends}
        found.append(figures | {"holds": within[0], "sure": count > 1 and within[1] == within[2]})
    return found
