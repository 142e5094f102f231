"""The default learner where states are many: `nac`, with a critic of trees and ridge regression.

The natural gradient's step adds the critic to the logits, whatever the critic is made of. So the
policy is log π_b plus a weighted sum of the sweeps' critics, each less its standard error.
"""

from typing import NamedTuple

import numpy as np

from natac.episodes import Chunk, Log, Rows
from natac.models.forest import Forest
from natac.models.stack import Model, padded, total
from natac.offline.boosted_critic import BoostedCritic
from natac.offline.settings import Nac
from natac.policies.tables.features import Boosted, OneHot, Radial
from natac.policies.tables.features.base import Heads, Linear, Reach
from natac.policies.tables.linear_softmax import LinearSoftmax

# These were set on the tasks that docs/performance.md marks as used for tuning.
SWEEPS = 4
BOLDNESS = 6.0
"""This critic is already shrunk to what held-out rows bear out, so its steps can be longer."""
UNKNOWNS = 4.0
"""How many numbers each action's Q is taken to have learned, for its standard error."""
AMOUNTS_TAIL = 0.02


class Leads(NamedTuple):
    """What the linear learner has to offer. Its weights are (features, actions)."""

    critics: list[np.ndarray]
    """From the rows that the sample left out."""
    table: OneHot | None
    """The log's states, if they are few enough to count."""


class StandardError(NamedTuple):
    """Q's standard error, for noise of 1: by each action's count, and more where π_b takes
    it less. The second is a tangent in log π_b, which keeps the logits linear."""

    by_action: np.ndarray
    slope: float

    @classmethod
    def of(cls, rows: Rows, coding: np.ndarray) -> "StandardError":
        counts = np.bincount(rows.action, rows.mass, len(coding)) + 0.1
        usual_count = rows.mass.sum() / max(coding.shape[1], 2)
        slope = float(np.sqrt(UNKNOWNS / usual_count)) / 2
        with_neighbours = counts if coding.shape[1] == 1 else coding @ (counts @ coding)
        return cls(np.sqrt(UNKNOWNS / with_neighbours) + slope * np.log(counts), slope)

    def __call__(self, logged_logits: np.ndarray) -> np.ndarray:
        return self.by_action - self.slope * logged_logits

    def head(self, behaviour: Linear) -> Linear:
        return Linear(self(behaviour.bias), -self.slope * behaviour.weights)


def learn(
    log: Log, sample: Chunk, features: Radial, leads: Leads, settings: Nac, effort: float
) -> tuple[LinearSoftmax, list[dict[str, float]]] | None:
    """The policy and each sweep's metrics, or None if counts do better on held-out episodes."""
    steps = _steps(settings, sweeps=1 if log.one_step else SWEEPS)
    critic = BoostedCritic(log, sample, features, settings.gamma, effort / len(steps))
    standard_error = StandardError.of(critic.rows, critic.whole_coding)
    logged, next_logged = critic.behaviour(critic.states.here), critic.behaviour(critic.states.next)
    rounding = 1e-7 * max(map(abs, log.reward_range))

    models, history, spread, caution = [], [], 0.0, 0.0
    q_sum, next_q_sum = np.zeros_like(logged), np.zeros_like(next_logged)
    for sweep, step in enumerate(steps, 1):
        ensemble, noise, tree_share = critic.advantage(leads.critics)
        if sweep == 1 and leads.table and critic.noise_of_counts(leads.table) < noise:
            return None
        q, next_q = critic.tables(ensemble)
        models.append(ensemble.mean().scaled(step))
        q_sum, next_q_sum = q_sum + step * q, next_q_sum + step * next_q
        caution += step * settings.pessimism * noise
        # The largest so far: advantages shrink as a policy nears its best, and noise does not.
        spread = max(spread, float(q.std(axis=1).mean()) + noise * standard_error.slope)
        sharpness = 1 / spread if spread > rounding else 0.0
        metrics = {"td_error": noise, "q_spread": spread, "tree_share": tree_share}
        history.append({"iteration": sweep, **metrics})
        if sweep < len(steps):
            in_full = sharpness * sum(steps) / sum(steps[:sweep])
            next_move = in_full * (next_q_sum - caution * standard_error(next_logged))
            critic.look_further(next_q, next_logged + next_move)

    boosted, behaviour, q_head = _as_features(critic, total(models))
    move = q_head.plus(standard_error.head(behaviour).times(-caution)).times(sharpness)
    reach = None if log.amounts is None else Reach(AMOUNTS_TAIL)
    heads = Heads(behaviour, behaviour.plus(move), critic=q_head.times(1 / sum(steps)), reach=reach)
    return LinearSoftmax(boosted, heads), history


def _steps(settings: Nac, sweeps: int) -> list[float]:
    """The actor's steps on one sweep's critic add up to one, less what decay takes back."""
    kept = (1 - settings.decay) ** np.arange(settings.iterations)[::-1]
    parts = np.array_split(kept, min(sweeps, settings.iterations))
    return [max(BOLDNESS * settings.step_size * float(part.sum()), 1e-100) for part in parts]


def _as_features(critic: BoostedCritic, q: Model) -> tuple[Boosted, Linear, Linear]:
    """One forest for the behaviour policy's trees and the critic's, and a head for each."""
    plain, contrasts = critic.features, critic.whole_coding.shape[1]
    scores, to_logits = critic.behaviour.scores, critic.behaviour.to_logits
    forest = Forest.join([scores.forest, q.forest.moved(contrasts)])
    size = contrasts + critic.coding.shape[1]
    behaviour_outputs, q_outputs = np.hsplit(np.eye(size), [contrasts])

    def weights(model: Model, outputs: np.ndarray) -> np.ndarray:
        return np.vstack([padded(model.weights, plain.size), outputs])

    return (
        Boosted(**vars(plain), forest=forest, outputs=size),
        Linear(to_logits.bias, weights(scores, behaviour_outputs) @ to_logits.weights),
        Linear(np.zeros_like(to_logits.bias), weights(q, q_outputs) @ critic.coding.T),
    )
