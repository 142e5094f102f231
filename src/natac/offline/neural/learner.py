"""The off-policy paper's step, π ∝ π_b·exp(A / β), with networks.

The behaviour policy is cloned first. The step is then a maximum-likelihood fit to the logged
actions, weighted by exp(A / β), so it can only move towards what the log has done. It starts from
the clone, and ends where held-out rows show that it is learning noise.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from natac.episodes import FOLDS, Log, Rows
from natac.neural.distribution import CLOSED_LOGIT
from natac.offline.neural.critic import Critic, fit_critic
from natac.offline.neural.descent import Descent, Network, Split, in_slices
from natac.offline.neural.tilt import tilted
from natac.offline.neural.transitions import Transitions, amounts_scale, transitions
from natac.offline.settings import Nac
from natac.policies.tables.features import Layered, Radial
from natac.policies.tables.features.base import Heads, Linear, Noise
from natac.policies.tables.features.layered import Trunk
from natac.policies.tables.linear_softmax import LinearSoftmax

WIDTH_STEP, ROWS_FOR_A_STEP, WIDEST = 32, 12_500, 128
"""The networks' width grows as the root of the rows."""
MOST_STEPS = 5000
TOLERANCE = 0.02
"""The held-out loss hardly sees the few states that decide an episode, so it may rise this much."""
SHARPNESS = 20.0
"""On the logits, so that labels act near the tilted policy's mode, as amounts act at its mean."""
DISTILLED_ROWS = 8000


class Choices(NamedTuple):
    states: Any
    actions: Any
    allowed: Any


class Actor(NamedTuple):
    trunk: Network
    head: Linear
    """It also reads the state itself."""


@jax.jit
def _outputs(actor: Actor, rows: Choices) -> Any:
    return actor.head.logits(jnp.concatenate([rows.states, actor.trunk(rows.states)], axis=1))


def _loss(actor: Actor, _: Actor, rows: Choices) -> Array:
    outputs = _outputs(actor, rows)
    if rows.actions.dtype != bool:
        return ((outputs - rows.actions) ** 2).mean()
    outputs = jnp.where(rows.allowed, outputs, CLOSED_LOGIT) if rows.allowed.size else outputs
    return -(jax.nn.log_softmax(outputs) * rows.actions).sum(axis=1).mean()


class NeuralLearner:
    def __init__(
        self, log: Log, sample: Rows, features: Radial, settings: Nac, rng: np.random.Generator
    ) -> None:
        self._log, self._features, self._settings = log, features, settings
        self._data = transitions(log, sample, features, settings.gamma, rng)
        self._centre, self._spread = amounts_scale(sample)
        self._seed = int(rng.integers(2**32))
        width = WIDTH_STEP * max(round((log.stored_rows / ROWS_FOR_A_STEP) ** 0.5), 1)
        self._hidden = (min(width, WIDEST),) * 2

    def __call__(self, folds: Sequence[int]) -> tuple[LinearSoftmax, list[dict[str, float]]]:
        data, gamma, rng = (
            self._data,
            self._settings.gamma,
            np.random.default_rng([self._seed, *folds]),
        )
        own, groups = np.flatnonzero(np.isin(data.group % FOLDS, folds)), data.group // FOLDS
        plain = Descent(Split.of(own, groups, data.mass, rng), rng)
        choices = Choices(data.states, data.actions, data.allowed)
        clone = plain(
            "cloning the logged policy", _loss, self._untrained(rng), choices, MOST_STEPS
        )[0]

        seen = partial(self._for_the_critic, in_slices(_outputs, clone, choices), own)
        horizon = self._log.horizon(gamma)
        critic = fit_critic(data, seen(data.actions), plain, self._hidden, gamma, horizon)
        mass = data.mass * tilted(data, critic, own, self._settings, horizon)
        weighted = Descent(Split.of(own, groups, mass, rng), rng)
        actor = weighted("tilting it", _loss, clone, choices, MOST_STEPS, TOLERANCE)[0]

        features = Layered.on(
            self._features, [x.trunk.weights for x in (clone, actor)], self._hidden
        )
        behaviour, learned = self._head(clone, 0), self._head(actor, 1)
        if self._log.has_several_amounts:
            rows = Choices(*(x[weighted.split.checked] for x in choices))
            misses = ((rows.actions - in_slices(_outputs, actor, rows)) ** 2).mean(axis=0) ** 0.5
            heads = Heads(behaviour, learned, noise=Noise(self._spread * misses))
        else:
            q = _critic_head(features, data, critic, seen, plain.split.training[:DISTILLED_ROWS])
            heads = Heads(behaviour, learned.times(SHARPNESS), critic=q)
        metrics = {"td_error": critic.td_error, "q_spread": float(critic.advantages[own].std())}
        return LinearSoftmax(features, heads), [{"iteration": 1, **metrics}]

    def _untrained(self, rng: np.random.Generator) -> Actor:
        trunk, outputs = Trunk((self._features.size, *self._hidden)), self._data.actions.shape[1]
        head = np.zeros((self._features.size + self._hidden[-1], outputs), np.float32)
        return Actor(Network(trunk.initial(rng), trunk), Linear(head[0], head))

    def _for_the_critic(self, usual: np.ndarray, own: np.ndarray, actions: np.ndarray) -> Any:
        """Beside the amounts is how they depart from the usual ones, which is all that shows what
        they do. Where the behaviour policy has little noise, a network is slow to find that."""
        if self._log.has_several_amounts:
            residuals = actions - usual
            spread = residuals[own].std(axis=0) + np.float32(1e-3)
            return np.hstack([actions, (residuals / spread).clip(-6, 6)])
        levels = self._log.amounts
        coding = 2 * np.eye(self._log.actions)
        if levels is not None:
            coding = ((levels - self._centre) / self._spread)[:, None]
        return (actions @ coding).astype(np.float32)

    def _head(self, actor: Actor, place: int) -> Linear:
        """On the state and on the units of both trunks, for amounts in their own units."""
        (bias, weights), width = (x.astype(float) for x in actor.head), self._hidden[-1]
        weights = np.insert(
            weights, [len(weights) - place * width], np.zeros((width, len(bias))), 0
        )
        if self._log.has_several_amounts:
            return Linear(self._centre + self._spread * bias, self._spread * weights)
        return Linear(bias, weights)


def _critic_head(
    features: Layered, data: Transitions, critic: Critic, seen: Callable[..., Any], rows: np.ndarray
) -> Linear:
    """Each label's advantage, by ridge regression on the policy's own features."""
    data = Transitions(*(x[rows] for x in data))
    labels = np.eye(data.actions.shape[1])
    table = np.column_stack([critic(data, seen(np.tile(x, (len(rows), 1)))) for x in labels])
    table -= table.mean(axis=1, keepdims=True)
    encoded = features.beside_units(data.states.astype(float))
    gram = encoded.T @ encoded + np.eye(features.size)
    return Linear(np.zeros(len(labels)), np.linalg.solve(gram, encoded.T @ table))
