"""What each action does to a further outcome, as one more head on a policy's own features."""

from collections.abc import Sequence
from dataclasses import fields, replace
from typing import Any, NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from natac import progress
from natac.episodes import Chunk, Log, Rows
from natac.logs.structure.amend import amended
from natac.models.forest import Forest
from natac.offline.counts import Counts
from natac.offline.fit import training_folds
from natac.offline.learners import EFFORT
from natac.offline.products import Products
from natac.offline.settings import Nac
from natac.offline.statistics import Folds, Statistics
from natac.policies.sampling import softmax
from natac.policies.tables.features import Boosted, OneHot, Radial
from natac.policies.tables.features.base import Heads, Linear
from natac.policies.tables.linear_softmax import LinearSoftmax


class Critics(NamedTuple):
    model: LinearSoftmax
    """It acts as before, on features that may have grown."""
    outcomes: list[Linear]
    """Each one's Q under the behaviour policy, up to a term that all actions share."""


def with_outcome_critics(
    log: Log,
    sample: Chunk,
    models: Sequence[LinearSoftmax],
    outcomes: Sequence[int | np.ndarray],
    gamma: float,
) -> list[Critics]:
    """`models` are the saved one and then the folds'. An outcome is its place in the log, or else
    what each action is known to add to it."""
    found, jobs = [Critics(model, []) for model in models], training_folds(log)
    with threadpool_limits(1):
        for done, outcome in enumerate(outcomes):
            progress.report("learning the outcomes", done, len(outcomes))
            if isinstance(outcome, np.ndarray):
                found = [_with_known(critics, outcome) for critics in found]
            else:
                found = list(map(Learner(log, sample, outcome, gamma), found, jobs))
    return found


def _with_known(critics: Critics, by_action: np.ndarray) -> Critics:
    head = Linear(by_action, np.zeros_like(critics.model.heads.learned.weights))
    return Critics(critics.model, [*critics.outcomes, head])


class Learner:
    """Of one outcome, by the same kind of critic as the policy's own."""

    def __init__(self, log: Log, sample: Chunk, outcome: int, gamma: float) -> None:
        def paying(rows: Rows) -> Rows:
            return replace(rows, reward=rows.outcomes[:, outcome])

        self._log, self._sample = amended(log, paying), Chunk(*map(paying, sample))
        self._gamma = gamma
        self._statistics: Statistics | None = None

    def __call__(self, critics: Critics, folds: Folds) -> Critics:
        features = critics.model.features
        if isinstance(features, Boosted):
            return self._boosted(critics, features, folds)
        if not self._statistics:  # Every fold has the same features.
            kind = Counts if isinstance(features, OneHot) else Products
            self._statistics = kind(self._log, features, self._sample)
        sums, behaviour = self._statistics, critics.model.heads.behaviour
        anchors = sums.anchors(folds)
        logged = anchors.averaging(softmax(behaviour.logits(anchors.encoded), anchors.allowed))
        q = sums.lstd(sums.moments(folds), self._gamma, Nac.ridge).values(logged).q
        return Critics(critics.model, [*critics.outcomes, Linear(0 * behaviour.bias, q)])

    def _boosted(self, critics: Critics, old: Boosted, folds: Folds) -> Critics:
        """New products of columns follow the old ones, and new trees' outputs the old trees'."""
        from natac.offline.boosted_critic import BoostedCritic  # LightGBM takes a while to load.

        plain = Radial(**{field.name: getattr(old, field.name) for field in fields(Radial)})
        critic = BoostedCritic(
            self._log, self._sample.complete_in(folds), plain, self._gamma, EFFORT
        )
        q, contrasts = critic.advantage([]).ensemble.mean(), critic.coding.shape[1]
        forest = Forest.join([old.forest, q.forest.moved(old.outputs)])
        features = Boosted(**vars(critic.features), forest=forest, outputs=old.outputs + contrasts)
        kept = np.append(np.arange(plain.size), critic.features.size + np.arange(old.outputs))

        def moved(head: Any) -> Any:
            if not isinstance(head, Linear):
                return head
            weights = np.zeros((features.size, len(head.bias)))
            weights[kept] = head.weights
            return Linear(head.bias, weights)

        own = np.zeros((features.size, contrasts))
        own[: len(q.weights)], own[-contrasts:] = q.weights, np.eye(contrasts)
        heads = Heads(*map(moved, critics.model.heads))
        head = Linear(np.zeros(self._log.actions), own @ critic.coding.T)
        return Critics(LinearSoftmax(features, heads), [*map(moved, critics.outcomes), head])
