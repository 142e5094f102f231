"""The advantage of each logged action, from a critic that never values an action the log lacks.

    V(s)    ← E[w·(r + γ·V(s′))] / E[w],  with w = τ where A(s, a) > 0, and 1 − τ elsewhere
    A(s, a) ← E[r + γ·V(s′) − V(s)]

So V is the value of a policy that prefers the better logged actions, with w as its importance
ratio. Its fixed point is the τ-expectile of Q, as in Kostrikov, Nair and Levine, *Offline
Reinforcement Learning with Implicit Q-Learning*. A has a network of its own, since in a long
episode it is a tiny part of Q.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from natac.neural.layers import LayerNormalised
from natac.offline.neural.descent import Descent, Network, in_slices
from natac.offline.neural.transitions import Transitions

EXPECTILE = 0.7
MOST_STEPS = 3000
STEPS_PER_LOOKAHEAD, LONGEST_LOOKAHEAD = 80, 100
"""The first is a little more than the moving average takes to pass a value one step back."""


class Examples(NamedTuple):
    states: Any
    actions: Any
    targets: Any


class Steps(NamedTuple):
    examples: Examples
    """With the rewards as targets."""
    next_states: Any
    discounts: Any
    unit: Any
    """Of A, in those of V."""


@jax.jit
def _predicted(network: Network, rows: Examples) -> Array:
    return network(rows.states, rows.actions)[:, 0]


def _squared_error(network: Network, _: Network, rows: Examples) -> Array:
    return ((_predicted(network, rows) - rows.targets) ** 2).mean()


def _lookahead(networks: Any, averages: Any, rows: Steps) -> Array:
    """The moving average of V gives the targets."""
    (value, advantage), (states, _, rewards) = networks, rows.examples
    errors = rewards + rows.discounts * averages[0](rows.next_states)[:, 0] - value(states)[:, 0]
    advantages = _predicted(advantage, rows.examples)
    ratios = jnp.where(advantages > 0, EXPECTILE, 1 - EXPECTILE)
    misses = advantages - jax.lax.stop_gradient(errors) / rows.unit
    return (ratios * errors**2 + misses**2).mean()


class Critic(NamedTuple):
    values: np.ndarray
    """Of each row's state, up to a shift and a scale."""
    advantages: np.ndarray
    """Of each row's action, in the reward's units."""
    td_error: float
    network: Network
    unit: float

    def __call__(self, data: Transitions, actions: np.ndarray) -> np.ndarray:
        rows = Examples(np.hstack([data.states, data.context]), actions, data.rewards)
        return self.unit * in_slices(_predicted, self.network, rows)


def fit_critic(
    data: Transitions,
    actions: np.ndarray,
    descend: Descent,
    hidden: tuple[int, ...],
    gamma: float,
    horizon: float,
) -> Critic:
    """`actions` are as the critic is to see them. V begins as a regression on the returns."""
    states, own = np.hstack([data.states, data.context]), descend.split.training
    forms = (LayerNormalised((states.shape[1] + n, *hidden, 1), 0.0) for n in (0, actions.shape[1]))
    value, advantage = (Network(form.initial(descend.rng), form) for form in forms)
    level, spread = data.returns[own].mean(), data.returns[own].std() or np.float32(1)
    returns = Examples(states, states[:, :0], (data.returns - level) / spread)
    value = descend("valuing states", _squared_error, value, returns, MOST_STEPS)[0]

    discounts = np.float32(gamma) * data.goes_on
    rewards = (data.rewards - (1 - discounts) * level) / spread
    errors = rewards - (values := in_slices(_predicted, value, returns))
    if discounts.any():
        following = returns._replace(states=np.hstack([data.next_states, data.next_context]))
        errors += discounts * in_slices(_predicted, value, following)
        unit = np.full_like(rewards, errors[own].std() or 1)
        steps = Steps(Examples(states, actions, rewards), following.states, discounts, unit)
        count = int(STEPS_PER_LOOKAHEAD * min(horizon, LONGEST_LOOKAHEAD))
        (value, advantage), _ = descend(
            "looking ahead", _lookahead, (value, advantage), steps, count, tolerance=np.inf
        )
        values = in_slices(_predicted, value, returns)
        errors = rewards + discounts * in_slices(_predicted, value, following) - values

    examples = Examples(states, actions, errors / (size := errors[own].std() or np.float32(1)))
    advantage, loss = descend("valuing actions", _squared_error, advantage, examples, MOST_STEPS)
    scale = float(spread * size)
    advantages = scale * in_slices(_predicted, advantage, examples)
    return Critic(values, advantages, scale * loss**0.5, advantage, scale)
