"""The default learner: natural actor-critic from the logging policy, with a pessimistic actor.

For a softmax-linear policy the natural gradient is the critic's own weights, so the actor's
step is θ ← θ + β·w (off-policy paper, Algorithm 2).
"""

from collections.abc import Iterator

import numpy as np

from natac.models.moments import spread_of
from natac.offline.settings import Nac
from natac.offline.statistics import Folds, Statistics
from natac.policies.sampling import softmax
from natac.policies.tables.features.base import Heads, Linear
from natac.policies.tables.linear_softmax import LinearSoftmax


def iterates(
    statistics: Statistics, folds: Folds, settings: Nac, rng: np.random.Generator
) -> Iterator[tuple[LinearSoftmax, dict[str, float]]]:
    features, anchors = statistics.features, statistics.anchors(folds)
    (rows, following), behaviour = statistics.sample(folds), statistics.behaviour(folds)
    critic = statistics.lstd(statistics.moments(folds), settings.gamma, settings.ridge)
    standard_error = anchors.projection @ np.sqrt(critic.uncertainty(anchors.encoded))
    here, there = features(rows.states), features(following.states)
    taken = np.arange(len(rows)), rows.action
    open_actions = anchors.allowed if anchors.allowed.shape[1] else True

    learned, theta, values = behaviour, np.zeros_like(behaviour.weights), None
    for iteration in range(1, settings.iterations + 1):
        if values is None or not statistics.log.one_step:  # With no future, Q ignores π.
            policy = softmax(learned.logits(anchors.encoded), anchors.allowed)
            values = critic.values(anchors.averaging(policy), values and values.v)
            targets = rows.reward + settings.gamma * rows.linked * (there @ values.v)
            errors = (targets - (here @ values.q)[taken])[rows.complete]
            noise = spread_of(errors, rows.mass[rows.complete])
            direction = values.q - settings.pessimism * noise * standard_error
            direction -= direction.mean(axis=1, keepdims=True)
            spreads = (anchors.encoded @ direction).std(axis=1, where=open_actions)
            spread = float(np.average(spreads, weights=anchors.visits))

        theta *= 1 - settings.decay
        if spread > 1e-7 * abs(values.q).max():
            theta += settings.step_size / spread * direction
        learned = behaviour._replace(weights=behaviour.weights + theta)
        metrics = {"iteration": iteration, "td_error": noise, "q_spread": spread}
        heads = Heads(behaviour, learned, critic=Linear(np.zeros_like(behaviour.bias), values.q))
        yield LinearSoftmax(features, heads), metrics
