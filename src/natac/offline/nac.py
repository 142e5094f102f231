"""The default learner: natural actor-critic from the logging policy, with a pessimistic actor.

For a softmax-linear policy the natural gradient is the critic's own weights, so the actor's
step is θ ← θ + β·w (off-policy paper, Algorithm 2).
"""

from collections.abc import Sequence

import numpy as np

from natac.offline.evidence import Evidence
from natac.offline.lstd import Lstd
from natac.offline.policy import SoftmaxPolicy, clone_logger, softmax
from natac.offline.settings import Nac

ANCHOR_ROWS = 5000


def learn(
    evidence: Evidence, folds: Sequence[int], settings: Nac
) -> tuple[SoftmaxPolicy, list[dict[str, float]]]:
    features, moments = evidence.features, evidence.moments(folds)
    anchors = evidence.anchors(folds, ANCHOR_ROWS)
    rows, following = evidence.sample(folds, ANCHOR_ROWS)
    logger = clone_logger(features, moments, evidence.sample(folds, 4 * ANCHOR_ROWS).rows)
    critic = Lstd.of(moments, settings.gamma, settings.ridge)
    doubt = anchors.fitter @ np.sqrt(critic.uncertainty(anchors.encoded))
    here, there = features(rows.states), features(following.states)
    taken = np.arange(len(rows)), rows.action
    open_actions = anchors.allowed if anchors.allowed.shape[1] else True

    learned, theta, values, history = logger, np.zeros_like(logger.weights), None, []
    for iteration in range(1, settings.iterations + 1):
        if values is None or not evidence.log.one_step:  # With no future, Q ignores the policy.
            policy = softmax(learned.logits(anchors.encoded), anchors.allowed)
            values = critic.values(anchors.averaging(policy), values and values.v)
            targets = rows.reward + settings.gamma * rows.linked * (there @ values.v)
            errors = (targets - (here @ values.q)[taken])[rows.complete]
            noise = float(errors.std()) if len(errors) else 0.0
            direction = values.q - settings.pessimism * noise * doubt
            direction -= direction.mean(axis=1, keepdims=True)
            spreads = (anchors.encoded @ direction).std(axis=1, where=open_actions)
            spread = float(np.average(spreads, weights=anchors.visits))

        theta *= 1 - settings.decay
        if spread > 1e-7 * abs(values.q).max():
            theta += settings.step_size / spread * direction
        learned = logger._replace(weights=logger.weights + theta)
        history.append({"iteration": iteration, "td_error": noise, "q_spread": spread})
    return SoftmaxPolicy(features, logger, learned), history
