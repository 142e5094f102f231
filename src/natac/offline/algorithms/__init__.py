"""Every algorithm's record, by its class of settings."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from natac.offline.algorithms import nac, nac_td
from natac.offline.settings import Nac, NacTd, Offline
from natac.policies.tables.linear_softmax import LinearSoftmax


class Algorithm(NamedTuple):
    settings: type[Offline]
    iterates: Callable[..., Iterator[tuple[LinearSoftmax, dict[str, float]]]]
    """(statistics, folds, settings, rng) to each actor step's policy and metrics."""


RECORDS = {x.settings: x for x in (Algorithm(Nac, nac.iterates), Algorithm(NacTd, nac_td.iterates))}
