"""The two papers joined: NAC-DD's neural Q critic and natural-gradient actor, learning from old
steps by the off-policy paper's n-step targets. docs/replay.md gives the method."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from natac.online import temperature
from natac.online.algorithms.common import Algorithm, Metrics, Task
from natac.online.bins import BINS, ReturnRange
from natac.online.buffer import Replay, Windows
from natac.online.candidates import Candidates, candidates, features
from natac.online.natural_gradient import precondition, step_of_kl
from natac.online.q_critic import Moments, QCritic
from natac.online.schedules import is_warm, step_share
from natac.online.settings import NacReplay

# These and the defaults were chosen on HalfCheetah, Walker2d and Ant.
CRITIC_STEPS = 5
"""For each step of the policy."""
POLICY_ROWS = 256
MOMENTUM = 0.8
"""A step from so few states is mostly noise, which the mean of several cancels."""
SHRINK = 1e-4
"""What a step takes off the policy's weights, whose noisy steps would saturate its units."""


class State(NamedTuple):
    actor: Any
    critic: QCritic
    returns: ReturnRange
    temperatures: Any
    momentum: Any
    """The policy's."""
    terminates: Any = np.False_
    """Whether any episode has."""


def init(task: Task[NacReplay], weights: np.ndarray, rng: np.random.Generator) -> State:
    inputs = task.observations.size + task.actor.actions.outputs
    critic = QCritic.initial((inputs, *task.settings.critic_hidden), rng)
    returns = ReturnRange.empty(task.settings.envs)
    return State(weights, critic, returns, temperature.initial(), np.zeros_like(weights))


def update(
    task: Task[NacReplay],
    state: State,
    replay: Replay,
    key: Array,
    progress: Array,
    policy_step: Callable[..., State],
) -> tuple[State, Metrics]:
    """All the learning that one batch of new steps pays for."""
    settings, share = task.settings, step_share(task.settings, progress)
    newest = replay.buffer.newest(settings.kept_per_env)
    state = state._replace(
        returns=state.returns.updated(newest, settings.gamma),
        terminates=state.terminates | newest.terminated.any(),
    )
    # A longer window is more biased, which pays only where a fall has to be seen coming.
    short = (settings.n_step == "auto") & ~state.terminates
    warm = is_warm(settings, progress, replay.buffer.time, state.terminates)

    def learn(state: State, key: Array) -> tuple[State, Metrics]:
        draw_key, critic_key, policy_key = jax.random.split(key, 3)
        count = CRITIC_STEPS * settings.critic_minibatch
        windows = replay.draw(draw_key, count, settings.longest_window, settings.gamma, short)
        critic, moments, td_error = fit_critic(task, state, windows, critic_key, share)
        state = state._replace(critic=critic)

        states = windows.observations[:POLICY_ROWS], windows.masks[:POLICY_ROWS]
        gradient, entropies = policy_gradient(task, state, *states, moments, policy_key)
        shortfall = temperature.targets(task.actor.actions, states[1], settings, share) - entropies
        temperatures = temperature.adjusted(
            state.temperatures, task.actor.actions, warm * shortfall
        )
        state = policy_step(task, state, *states, gradient, warm * share)
        metrics = {"entropy": entropies.sum(), "td_error": td_error}
        return state._replace(temperatures=temperatures), metrics

    rounds = max(round(settings.updates_per_step * newest.rewards.size / CRITIC_STEPS), 1)
    learned, metrics = jax.lax.scan(learn, state, jax.random.split(key, rounds))
    rows = replay.draw(key, POLICY_ROWS, 1, settings.gamma)
    old, new = (task.actor(x.actor, rows.observations, rows.masks) for x in (state, learned))
    return learned, {"kl": old.mean_kl(new)} | jax.tree.map(jnp.mean, metrics)


def fit_critic(
    task: Task[NacReplay], state: State, windows: Windows, key: Array, share: Array | float
) -> tuple[QCritic, list[Moments], Array]:
    """A step for each minibatch. Also returns their mean moments, and the TD error's size."""
    settings, actions, bins = task.settings, task.actor.actions, state.returns.bins()
    policy = task.actor(state.actor, windows.next_observations, windows.next_masks)
    following, _ = candidates(actions, policy, key)
    windows = windows._replace(actions=features(actions, windows.actions))

    def in_minibatches(array: Array, axis: int) -> Array:
        shape = *array.shape[:axis], CRITIC_STEPS, settings.critic_minibatch
        return array.reshape(shape + array.shape[axis + 1 :]).swapaxes(0, axis)

    minibatches = (
        Windows(*(in_minibatches(array, 0) for array in windows)),
        Candidates(*(in_minibatches(array, 1) for array in following)),
    )
    step_size = share * settings.critic_step_size
    critic, seen = jax.lax.scan(
        lambda critic, minibatch: critic.step(*minibatch, bins, step_size),
        state.critic,
        minibatches,
    )
    moments, squared_error = jax.tree.map(lambda array: array.mean(axis=0), seen)
    return critic, moments, jnp.sqrt(squared_error)


def policy_gradient(
    task: Task[NacReplay],
    state: State,
    observations: Array,
    masks: Array,
    moments: list[Moments],
    key: Array,
) -> tuple[Array, Array]:
    """∇(E[Q] + temperatures · bonuses), with Q in units of the bins' range; and the entropies."""
    actions, bins = task.actor.actions, jnp.linspace(0, 1, BINS)

    def objective(weights: Array) -> tuple[Array, Array]:
        policy = task.actor(weights, observations, masks)
        tried, box = candidates(actions, policy, key)
        both = state.critic.values(observations, tried.features, moments, bins)
        # Where no mistake is final, caution would only hold exploring back.
        q = jnp.where(state.terminates, both.min(axis=0), both.mean(axis=0))
        advantages = q - jax.lax.stop_gradient((tried.shares * q).sum(axis=0))
        entropies = temperature.entropies(actions, policy, box)
        gain = (tried.shares * advantages).sum(axis=0).mean()
        return gain + state.temperatures @ temperature.bonuses(policy, entropies), entropies

    return jax.grad(objective, has_aux=True)(state.actor)


def natural_step(
    task: Task[NacReplay],
    state: State,
    observations: Array,
    masks: Array,
    gradient: Array,
    share: Array,
) -> State:
    """Unchecked, since a line search would trust the same critic on the same states."""
    settings = task.settings
    solved = precondition(task.actor, state.actor, observations, masks, gradient, settings)
    step = step_of_kl(*solved, share**2 * settings.kl * task.actor.actions.sample_size)
    momentum = MOMENTUM * state.momentum + (1 - MOMENTUM) * step
    return state._replace(actor=(1 - share * SHRINK) * state.actor + momentum, momentum=momentum)


NAC_REPLAY = Algorithm(
    NacReplay, init, partial(update, policy_step=natural_step), critic_first=True
)
