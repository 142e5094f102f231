"""The settings of the two learners from a log."""

from dataclasses import dataclass
from typing import Annotated, Literal

from natac.settings import (
    COUNT,
    FRACTION,
    NON_NEGATIVE,
    POSITIVE,
    Flag,
    Settings,
    or_auto,
)

Iterations = Annotated[int, Flag(COUNT, "actor steps")]
StepSize = Annotated[
    float,
    Flag(POSITIVE, "the actor's step, in spreads of Q (nac) or for rewards within ±1 (nac-td)"),
]


@dataclass(frozen=True)
class Offline(Settings):
    gamma: Annotated[float, Flag(FRACTION, "discount factor")] = 0.99


@dataclass(frozen=True)
class Nac(Offline):
    iterations: Iterations = 60
    step_size: StepSize = 0.3
    decay: Annotated[float, Flag(FRACTION, "pull back to the logged policy at each step")] = 0.02
    pessimism: Annotated[float, Flag(NON_NEGATIVE, "penalty on Q, in standard errors")] = 1.0
    ridge: Annotated[float, Flag(POSITIVE, "pull of each action's Q to the mean, in rows")] = 3.0

    @property
    def total_step(self) -> float:
        """Of all the actor's steps, less what decay takes back."""
        return self.step_size * sum((1 - self.decay) ** n for n in range(self.iterations))


@dataclass(frozen=True)
class NacTd(Offline):
    iterations: Iterations = 20
    step_size: StepSize = 4.0
    n_step: Annotated[
        int | Literal["auto"],
        Flag(or_auto(COUNT), "the critic's lookahead n; auto raises it from 1 when unstable"),
    ] = "auto"
    critic_step_size: Annotated[
        float | Literal["auto"], Flag(or_auto(POSITIVE), "the critic's first step size α")
    ] = "auto"
    critic_step_decay: Annotated[
        float, Flag(FRACTION, "η in α/(1 + k/h)^η, h a tenth of a segment; 0 keeps α constant")
    ] = 0.0


ALGORITHMS: dict[str, type[Offline]] = {"nac": Nac, "nac-td": NacTd}
