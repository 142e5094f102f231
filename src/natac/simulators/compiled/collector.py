"""The collector for gymnax's interface: a batch is one compiled scan."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from natac import seeds
from natac.errors import NatacError
from natac.policies import masks
from natac.policies.actions import Actions, BoxPart
from natac.policies.distribution import Actor
from natac.policies.networks import weight_count
from natac.policies.observations import Observations, is_one_hot
from natac.policies.recurrent import Recurrent
from natac.policies.remembering import next_memory
from natac.policies.trained import TrainedPolicy
from natac.seeds import Stream
from natac.simulators import evaluation
from natac.simulators.collector import Batch, Collected, check_finite, forgetting
from natac.simulators.compiled.functional import OneByOne, Place
from natac.simulators.environment import blame_simulator
from natac.simulators.sampling import Sampling
from natac.spaces import nest


class Compiled:
    def __init__(self, one: OneByOne, policy: TrainedPolicy, envs: int, seed: int) -> None:
        self._env, self._one, self._policy = one.functional, one, policy
        self._envs, self._seed = envs, seed
        self._rollout = jax.jit(self._scan, static_argnums=0)
        self._carried: Any = None
        """Each environment's place and its episode's rewards so far; and the policy's memory."""

    def restore(self, state: Mapping[str, np.ndarray]) -> None:
        with blame_simulator():
            self._carried = jax.jit(self._start)(self._entropy(Stream.RESET))
        if state:
            fresh, structure = jax.tree.flatten(self._carried)
            if {x: array.shape for x, array in self.state().items()} != {
                x: array.shape for x, array in state.items()
            }:
                raise NatacError("The simulator's state has another form: resume with the same.")
            stored = (state[f"place{number}"] for number in range(len(fresh)))
            self._carried = jax.tree.unflatten(structure, map(_like, stored, fresh))

    def state(self) -> dict[str, np.ndarray]:
        return {
            f"place{number}": np.asarray(jax.random.key_data(leaf) if _is_key(leaf) else leaf)
            for number, leaf in enumerate(jax.tree.leaves(self._carried))
        }

    def collect(self, policy: TrainedPolicy, sampling: Sampling, number: int) -> Collected:
        acting = policy.weights, *policy.normaliser.shift_and_scale()
        entropy = self._entropy(Stream.ACTIONS, number)
        with blame_simulator():
            self._carried, seen = self._rollout(sampling, self._carried, acting, entropy)
        batch, (finished, totals, lengths) = jax.tree.map(np.asarray, seen)
        check_finite(batch)
        episodes = zip(totals[finished].tolist(), lengths[finished].tolist(), strict=True)
        return Collected(Batch(*(x[:: sampling.send_every] for x in batch)), list(episodes))

    def _entropy(self, stream: Stream, *position: int) -> np.uint32:
        return np.uint32(seeds.integer(self._seed, stream, *position))

    def _start(self, entropy: Array) -> Any:
        """In the types that steps bring it to, which a scan needs from the start."""
        actions, key = self._policy.actions, jax.random.key(entropy)
        places = jax.vmap(self._env.reset)(jax.random.split(key, self._envs))
        carried, samples = (
            (places, jnp.zeros(self._envs)),
            jnp.zeros((self._envs, actions.sample_size)),
        )
        later = jax.eval_shape(partial(self._advance, key, False), carried, samples)[0]
        carried = jax.tree.map(lambda x, y: x if _is_key(x) else x.astype(y.dtype), carried, later)
        return carried, self._policy.initial_memory(self._envs)

    def _scan(self, sampling: Sampling, carried: Any, acting: Any, entropy: Array) -> Any:
        policy, (weights, shift, scale) = self._policy, acting
        actor = Actor(policy.network, policy.actions)

        def step(both: Any, time: Array) -> Any:
            key, (carried, memory) = jax.random.fold_in(jax.random.key(entropy), time), both
            action_key, restart_key, env_key = jax.random.split(key, 3)
            observations, mask = self._observe(carried[0])
            rows = policy.joined(memory, observations)
            normalised = jnp.clip((rows - shift) * scale, -policy.clip, policy.clip)
            samples = actor(weights, normalised, mask).sample(action_key)
            if isinstance(network := policy.network, Recurrent):
                recurrence = network.recurrence(weights[: weight_count(network)])
                memory = next_memory(recurrence, observations, normalised)
            chance = float(sampling.restart_probability) * (time >= sampling.length // 2)
            restart = jax.random.bernoulli(restart_key, chance, (self._envs,))
            carried, outcome, episodes = self._advance(env_key, restart, carried, samples)
            row = Batch(rows, mask, samples, *outcome)
            row = row._replace(next_observations=policy.joined(memory, row.next_observations))
            return (carried, forgetting(memory, row.ended)), (row, episodes)

        return jax.lax.scan(step, carried, jnp.arange(sampling.length))

    def _advance(self, key: Array, restart: Any, carried: Any, samples: Array) -> Any:
        (places, totals), keys = carried, jax.random.split(key, (2, self._envs))
        actions = _decoded(self._policy.actions, samples)
        after, rewards, terminated, finished = jax.vmap(self._env.step)(keys[0], places, actions)
        ended, totals = finished | restart, totals + rewards
        choose = jax.vmap(lambda flag, *pair: jax.tree.map(partial(jnp.where, flag), *pair))
        places = choose(ended, jax.vmap(self._env.reset)(keys[1]), after)
        rows, mask = self._observe(after)
        outcome = rewards, rows, mask | terminated[:, None], terminated, ended
        return (places, jnp.where(ended, 0, totals)), outcome, (finished, totals, after.length)

    def _observe(self, places: Place) -> tuple[Array, Array]:
        observations = self._policy.observations
        flags = [jnp.zeros((self._envs, 0), bool)]
        for leaf in observations.leaves if self._policy.masked else ():
            if leaf.path[0] == masks.KEY:
                flags.append(leaf.pick(places.observation).reshape(self._envs, -1).astype(bool))
        return _encoded(observations, places.observation), jnp.hstack(flags)

    def score(
        self, policy: TrainedPolicy, episodes: int, greedy: bool = True
    ) -> list[evaluation.Score]:
        return evaluation.score(self._one, policy, self._seed, range(episodes), greedy)

    def stop(self) -> None:
        """Nothing is open."""

    close = stop


def _encoded(observations: Observations, stacked: Any) -> Array:
    """It mirrors `Observations.encode`."""
    parts = []
    for leaf in observations.leaves:
        values = leaf.pick(stacked).reshape(-1, leaf.size)
        if is_one_hot(leaf):
            for column, count, first in zip(values.T, *leaf.choices(), strict=True):
                parts.append(jax.nn.one_hot(column.astype(int) - first, count))
        else:
            parts.append(values.astype(jnp.float32))
    return jnp.hstack(parts)


def _decoded(actions: Actions, samples: Array) -> Any:
    """It mirrors `Actions.stacked`."""
    columns = []
    for leaf, part in zip(actions.leaves, actions.parts, strict=True):
        values = samples[:, part.columns]
        if isinstance(part, BoxPart):
            if part.squashed is not None:
                values = jnp.where(part.squashed, jnp.tanh(values), values)
            values = jnp.clip(values * part.half_range + part.centre, part.low, part.high)
            values = values if part.low.dtype.kind == "f" else jnp.rint(values).astype(int)
        else:
            values = values.astype(int) + part.first
        columns.append(values.reshape(len(samples), *leaf.space.shape))
    return nest(actions.space, iter(columns))


def _is_key(leaf: Any) -> bool:
    return jax.dtypes.issubdtype(leaf.dtype, jax.dtypes.prng_key)


def _like(stored: np.ndarray, fresh: Array) -> Any:
    return jax.random.wrap_key_data(jnp.asarray(stored)) if _is_key(fresh) else stored
