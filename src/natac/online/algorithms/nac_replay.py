"""The two papers joined: NAC-DD's neural Q critic and natural-gradient actor, learning from old
steps by the off-policy paper's n-step targets. docs/replay.md gives the method."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from natac.neural.actor import Actor
from natac.neural.bins import BINS, ReturnRange
from natac.neural.candidates import candidates, features
from natac.neural.natural_gradient import fisher_product, natural_gradient, step_of_kl
from natac.neural.q_critic import Moments, QCritic, Windows
from natac.online import schedules, temperature
from natac.online.algorithms.common import Algorithm, Metrics, Task
from natac.online.buffer import Buffer
from natac.online.horizon import Truncations
from natac.online.settings import CRITIC_STEPS, NacReplay
from natac.policies.mlp import beside
from natac.policies.neural.encoders import Builder, Encoder, encoder_for
from natac.policies.neural.network import Inputs
from natac.simulators.batch import Batch

POLICY_MINIBATCHES = 2
"""A step of the policy has the states of so many of the critic's minibatches."""
MOMENTUM = 0.8
"""A step from so few states is mostly noise, which the mean of several cancels."""
SHRINK = 1e-4
"""What a step takes off the policy's weights, whose noisy steps would saturate its units."""


LOGGED_STRETCH = 1000


class Valuation(NamedTuple):
    """Of the reward, or of a cost."""

    critic: QCritic
    returns: ReturnRange


class State(NamedTuple):
    actor: Any
    critic: QCritic
    returns: ReturnRange
    temperatures: Any
    momentum: Any
    """The policy's."""
    truncations: Truncations = Truncations()
    costs: tuple[Valuation, ...] = ()

    @property
    def valuations(self) -> tuple[Valuation, ...]:
        return Valuation(self.critic, self.returns), *self.costs

    def with_valuations(self, valuations: Sequence[Valuation]) -> "State":
        return self._replace(**valuations[0]._asdict(), costs=tuple(valuations[1:]))


def critic_encoder(settings: NacReplay, actor: Actor, own: Builder | None) -> Encoder:
    """Narrow, or a picture's features would drown the action's."""
    return encoder_for(actor.view.observations, own, narrow=True)


def init(task: Task[NacReplay], weights: np.ndarray, rng: np.random.Generator) -> State:
    inputs = task.critic.size + task.actor.network.core.size + task.actor.actions.outputs

    def valuation(hidden: Sequence[int]) -> Valuation:
        critic = QCritic.initial(task.critic.initial(rng), (inputs, *hidden), rng)
        return Valuation(critic, ReturnRange.empty(task.settings.envs))

    critic, returns = valuation(hidden := task.settings.critic_hidden)
    costs = tuple(valuation([-(-width // 2) for width in hidden]) for _ in task.costs)
    return State(
        weights, critic, returns, temperature.initial(), np.zeros_like(weights), costs=costs
    )


def encode(task: Task[NacReplay], weights: Array, inputs: Inputs, key: Any = None) -> Array:
    """A state as the critic sees it. With a `key`, pictures are shifted."""
    view = replace(task.actor.view, key=key)
    return beside(view.features(task.critic, weights, inputs.observations), inputs.memory)


def update(
    task: Task[NacReplay],
    state: State,
    buffer: Buffer,
    key: Array,
    progress: Array,
    policy_step: Callable[..., State],
) -> tuple[State, Metrics]:
    """All the learning that one batch of new steps pays for."""
    settings, actor = task.settings, task.actor
    factor = schedules.step_factor(settings, progress)
    newest = buffer.newest(settings.kept_per_env)
    truncations = state.truncations.updated(newest)
    highest_gamma = truncations.highest_gamma(settings)
    gamma = jnp.minimum(schedules.dipping_gamma(settings, progress), highest_gamma)
    state = with_returns(
        task, state, newest, buffer.logged and buffer.logged.stretch(key, LOGGED_STRETCH), gamma
    )
    state = state._replace(truncations=truncations)
    warm = schedules.is_warm(settings, progress, buffer.time)
    policy_rows = POLICY_MINIBATCHES * settings.critic_minibatch
    policy_rows += -policy_rows % actor.sequence

    def learn(number: Array, so_far: tuple[State, Metrics]) -> tuple[State, Metrics]:
        state, sums = so_far
        draw_key, critic_key, policy_key = jax.random.split(jax.random.fold_in(key, number), 3)
        count = CRITIC_STEPS * settings.critic_minibatch
        windows = buffer.draw(actor, state.actor, draw_key, count, settings.n_step, gamma)
        state, moments, td_error = fit_critics(task, state, windows, critic_key, factor)

        inputs = Inputs(*(array[:policy_rows] for array in windows.inputs))
        gradient, entropies = policy_gradient(task, state, inputs, moments, policy_key)
        shortfall = temperature.targets(actor.actions, inputs.masks, settings, factor) - entropies
        temperatures = temperature.adjusted(state.temperatures, actor.actions, warm * shortfall)
        state = policy_step(task, state, inputs, gradient, warm * factor)
        metrics = {"entropy": entropies.sum(), "td_error": td_error}
        return state._replace(temperatures=temperatures), jax.tree.map(jnp.add, sums, metrics)

    zeros = dict.fromkeys(("entropy", "td_error"), jnp.zeros(()))
    learned, sums = jax.lax.fori_loop(0, buffer.rounds, learn, (state, zeros))
    inputs = Inputs(*(x.reshape(newest.rewards.size, x.shape[2]) for x in newest.inputs))
    old, new = (actor.in_sequences(1)(x.actor, inputs) for x in (state, learned))
    return learned, {"kl": old.mean_kl(new)} | {x: sums[x] / buffer.rounds for x in sums}


def with_returns(
    task: Task[NacReplay], state: State, newest: Batch, logged: Batch | None, gamma: Array
) -> State:
    """The bins must hold all that the new steps, and any log's, have earned and cost."""
    found = []
    for place, (critic, returns) in enumerate(state.valuations):
        own = [newest, *task.paying(newest)][place]
        returns = returns.updated(own.rewards, own.terminated, gamma)
        if logged:
            own = [logged, *task.paying(logged)][place]
            returns = returns.covering(own.rewards, own.terminated, gamma)
        found.append(Valuation(critic, returns))
    return state.with_valuations(found)


def fit_critics(
    task: Task[NacReplay], state: State, windows: Windows, key: Array, factor: Array | float
) -> tuple[State, list[Moments], Array]:
    """A step for each minibatch. Also returns each critic's mean moments, and the size of the
    reward's TD error."""
    settings, actor = task.settings, task.actor.in_sequences(1)
    bins = [x.returns.bins() for x in state.valuations]
    following, _ = candidates(actor.actions, actor(state.actor, windows.next_inputs), key)
    windows = windows._replace(
        inputs=actor.for_a_critic(state.actor, windows.inputs),
        actions=features(actor.actions, windows.actions),
        next_inputs=actor.for_a_critic(state.actor, windows.next_inputs),
    )

    def dealt(axis: int, array: Array) -> Array:
        """In turn, so that a minibatch has steps of every sequence."""
        array = jax.lax.slice_in_dim(array, 0, CRITIC_STEPS * settings.critic_minibatch, axis=axis)
        shape = (
            *array.shape[:axis],
            settings.critic_minibatch,
            CRITIC_STEPS,
            *array.shape[axis + 1 :],
        )
        return jnp.moveaxis(array.reshape(shape), axis + 1, 0)

    def step(critics: list[QCritic], minibatch: Any) -> Any:
        (windows, following), step_size = minibatch, factor * settings.critic_step_size
        shifted = partial(encode, task, key=jax.random.fold_in(key, critics[0].optimiser.count))
        paid = [windows, *(windows._replace(rewards=windows.signals[x]) for x in task.costs)]
        stepped = [
            critic.step(shifted, own, following, its_bins, step_size)
            for critic, own, its_bins in zip(critics, paid, bins, strict=True)
        ]
        return [x[0] for x in stepped], [x[1] for x in stepped]

    minibatches = (
        jax.tree.map(partial(dealt, 0), windows),
        jax.tree.map(partial(dealt, 1), following),
    )
    critics, seen = jax.lax.scan(step, [x.critic for x in state.valuations], minibatches)
    moments, squared_errors = zip(
        *jax.tree.map(lambda array: array.mean(axis=0), seen), strict=True
    )
    fitted = [x._replace(critic=y) for x, y in zip(state.valuations, critics, strict=True)]
    return state.with_valuations(fitted), list(moments), jnp.sqrt(squared_errors[0])


def policy_gradient(
    task: Task[NacReplay], state: State, inputs: Inputs, moments: list[Moments], key: Array
) -> tuple[Array, Array]:
    """∇(E[Q] + temperatures · bonuses), with Q in units of the bins' range; and the entropies."""
    actions, bins = task.actor.actions, jnp.linspace(0, 1, BINS)
    critics, seen = (
        [x.critic for x in state.valuations],
        task.actor.for_a_critic(state.actor, inputs),
    )
    states = [encode(task, critic.encoder, seen) for critic in critics]

    def objective(weights: Array) -> tuple[Array, Array]:
        policy = task.actor(weights, inputs)
        tried, box = candidates(actions, policy, key)
        each = zip(critics, states, moments, strict=True)
        q, *of_costs = (critic.values(x, tried.features, own, bins) for critic, x, own in each)
        q = task.priced(q, of_costs)
        advantages = q - jax.lax.stop_gradient((tried.weights * q).sum(axis=0))
        entropies = temperature.entropies(actions, policy, box)
        gain = (tried.weights * advantages).sum(axis=0).mean()
        return gain + state.temperatures @ temperature.bonuses(policy, entropies), entropies

    return jax.grad(objective, has_aux=True)(state.actor)


def natural_step(
    task: Task[NacReplay], state: State, inputs: Inputs, gradient: Array, factor: Array
) -> State:
    """Unchecked, since a line search would trust the same critic on the same states."""
    settings, product = task.settings, fisher_product(task.actor, state.actor, inputs)
    solved = natural_gradient(product, gradient, settings.damping, settings.cg_steps)
    step = step_of_kl(*solved, factor**2 * settings.kl * task.actor.actions.sample_size)
    momentum = MOMENTUM * state.momentum + (1 - MOMENTUM) * step
    return state._replace(actor=(1 - factor * SHRINK) * state.actor + momentum, momentum=momentum)


NAC_REPLAY = Algorithm(
    NacReplay, critic_encoder, init, partial(update, policy_step=natural_step), critic_first=True
)
