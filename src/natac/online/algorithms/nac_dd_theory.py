"""Algorithm 1 of the NAC-DD paper. docs/papers.md lists what the paper leaves open."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from natac.errors import NatacError
from natac.neural.actor import Actor
from natac.online.algorithms.common import Algorithm, Metrics, Task
from natac.online.critics.projected_td import QNetwork, QState, Transitions, pair_features
from natac.online.samples import drop_and_flatten, phases
from natac.online.settings import NacDdTheory
from natac.simulators.batch import Batch


class State(NamedTuple):
    actor: Any
    critic: QState
    largest_reward: Any


def features(actor: Actor, observations: Any, actions: Any) -> Array:
    view = actor.view
    return pair_features(view.observations, actor.actions, view.normalised(observations), actions)


def critic_of(settings: NacDdTheory, actor: Actor, own: Any) -> QNetwork:
    if own:
        raise NatacError("nac-dd-theory has the paper's own critic: leave out critic=.")
    sizes = actor.view.observations.size, actor.actions.sample_size
    rows = (jax.ShapeDtypeStruct((1, size), np.float32) for size in sizes)
    inputs = jax.eval_shape(lambda *pair: features(actor, *pair), *rows).shape[1]
    return QNetwork(inputs, settings.critic_hidden)


def init(task: Task[NacDdTheory], weights: np.ndarray, rng: np.random.Generator) -> State:
    return State(weights, task.critic.init(rng), np.float32(1e-30))


def update(
    task: Task[NacDdTheory], state: State, batch: Batch, key: Array, progress: Array
) -> tuple[State, Metrics]:
    """The workers have already kept one sample of every M."""
    settings, network = task.settings, task.critic
    largest_reward = jnp.maximum(state.largest_reward, abs(batch.rewards).max())
    first, second = map(drop_and_flatten, phases(batch))

    # Lines 5–11. The critic learns (1 − γ)·Q, as in Eq. 5, for rewards within ±1.
    next_actions = task.actor(state.actor, first.next_inputs).sample(key)
    transitions = Transitions(
        features(task.actor, first.inputs.observations, first.actions),
        first.rewards * (1 - settings.gamma) / largest_reward,
        jnp.where(first.terminated, 0, settings.gamma),
        features(task.actor, first.next_inputs.observations, next_actions),
    )
    steepness = network.mean_squared_gradient(state.critic, transitions.features)
    beta = settings.critic_step_size / steepness
    critic, errors = network.projected_td(state.critic, transitions, beta, settings.radius)

    # Lines 12–21.
    q = network(
        critic.weights,
        critic.signs,
        features(task.actor, second.inputs.observations, second.actions),
    )
    omega = natural_gradient_by_sgd(task, state.actor, second, q)
    weights = state.actor + settings.step_size * omega

    old, new = (task.actor(w, second.inputs) for w in (state.actor, weights))
    metrics = {
        "kl": old.mean_kl(new),
        "entropy": old.mean_entropy(),
        "td_error": jnp.sqrt((errors**2).mean()),
        "critic_distance": jnp.linalg.norm(critic.weights - critic.origin),
    }
    return State(weights, critic, largest_reward), metrics


def natural_gradient_by_sgd(
    task: Task[NacDdTheory], weights: Array, batch: Batch, q: Array
) -> Array:
    """ω ← ω − η·(gᵀω − Q)·g from ω = 0, with g = ∇log π(a|s) (Eq. 14, 16)."""

    @jax.grad
    def score(weights: Array, x: Batch) -> Array:
        distribution = task.actor(weights, jax.tree.map(lambda array: array[None], x.inputs))
        return distribution.log_density(x.actions[None])[0]

    def step(omega: Array, sample: tuple[Batch, Array]) -> tuple[Array, None]:
        gradient = score(weights, sample[0])
        # Past η·‖g‖² = 1 a step overshoots. Eq. 16 rules that out by assuming bounded scores.
        eta = jnp.minimum(task.settings.npg_step_size, 1 / (gradient @ gradient))
        return omega - eta * (gradient @ omega - sample[1]) * gradient, None

    return jax.lax.scan(step, jnp.zeros_like(weights), (batch, q))[0]


NAC_DD_THEORY = Algorithm(NacDdTheory, critic_of, init, update, critic_first=True)
