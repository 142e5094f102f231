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
from natac.policies.normaliser import Scaling
from natac.policies.observations import Observations, is_one_hot
from natac.policies.recurrent import Recurrent
from natac.policies.remembering import next_memory
from natac.policies.trained import TrainedPolicy
from natac.seeds import Stream
from natac.simulators import evaluation
from natac.simulators.collector import Batch, Collected, check_finite, forgetting
from natac.simulators.compiled.functional import RUN_SELDOM, OneByOne, Place
from natac.simulators.environment import blame_simulator
from natac.simulators.sampling import Sampling
from natac.spaces import nest


class Compiled:
    def __init__(self, one: OneByOne, policy: TrainedPolicy, envs: int, seed: int) -> None:
        self._env, self._one, self._policy = one.functional, one, policy
        self._envs, self._seed = envs, seed
        self._rollout = jax.jit(self.roll, static_argnums=0)
        self.carried: Any = None
        """Each environment's place and its episode's rewards so far; and the policy's memory."""

    def restore(self, state: Mapping[str, np.ndarray]) -> None:
        with blame_simulator():
            self.carried = jax.jit(self._start, compiler_options=RUN_SELDOM)(
                self._entropy(Stream.RESET)
            )
        if state:
            fresh, structure = jax.tree.flatten(self.carried)
            if {x: array.shape for x, array in self.state().items()} != {
                x: array.shape for x, array in state.items()
            }:
                raise NatacError("The simulator's state has another form: resume with the same.")
            stored = (state[f"place{number}"] for number in range(len(fresh)))
            self.carried = jax.tree.unflatten(structure, map(_like, stored, fresh))

    def state(self) -> dict[str, np.ndarray]:
        return {
            f"place{number}": np.asarray(jax.random.key_data(leaf) if _is_key(leaf) else leaf)
            for number, leaf in enumerate(jax.tree.leaves(self.carried))
        }

    def collect(self, policy: TrainedPolicy, sampling: Sampling, number: int) -> Collected:
        with blame_simulator():
            inputs = self.place(number), policy.weights, policy.scaling
            self.carried, batch, episodes = self._rollout(sampling, *inputs)
        check_finite(batch := jax.tree.map(np.asarray, batch))
        return Collected(batch.thinned(sampling.send_every), finished_episodes(episodes))

    def place(self, number: int) -> tuple[Any, np.uint32]:
        """Where `roll` starts this batch."""
        return self.carried, self._entropy(Stream.ACTIONS, number)

    def _entropy(self, stream: Stream, *position: int) -> np.uint32:
        return np.uint32(seeds.integer(self._seed, stream, *position))

    def _start(self, entropy: Array) -> Any:
        """In the types that steps bring it to, which a scan needs from the start."""
        actions, keys = (
            self._policy.actions,
            jax.random.split(jax.random.key(entropy), (2, self._envs)),
        )
        places = jax.vmap(self._env.reset)(keys[1])
        carried, samples = (
            (places, jnp.zeros(self._envs)),
            jnp.zeros((self._envs, actions.sample_size)),
        )
        later = jax.eval_shape(partial(self._advance, keys, False), carried, samples)[0]
        carried = jax.tree.map(lambda x, y: x if _is_key(x) else x.astype(y.dtype), carried, later)
        return carried, self._policy.initial_memory(self._envs)

    def roll(self, sampling: Sampling, place: Any, weights: Array, scaling: Scaling) -> Any:
        """What is carried on, the batch and its episodes. A learner may compile it in."""
        policy, (carried, entropy) = self._policy, place
        actor = Actor(policy.network, policy.actions)

        # Every draw is slow to compile, so there are as few as can be.
        keys = jax.random.split(jax.random.key(entropy), (sampling.length, 4, self._envs))
        restarts: Any = np.zeros((sampling.length, self._envs), bool)
        if chance := float(sampling.restart_probability):
            restarts = jax.random.bernoulli(keys[0, 3, 0], chance, restarts.shape)
            restarts = restarts.at[: sampling.length // 2].set(False)

        def step(both: Any, chances: Any) -> Any:
            (carried, memory), (keys, restart) = both, chances
            observations, mask = self._observe(carried[0])
            rows = policy.joined(memory, observations)
            normalised = scaling.applied(rows)
            samples = actor(weights, normalised, mask).sample(keys[2, 0])
            if isinstance(network := policy.network, Recurrent):
                recurrence = network.recurrence(weights[: weight_count(network)])
                memory = next_memory(recurrence, observations, normalised)
            carried, outcome, episodes = self._advance(keys, restart, carried, samples)
            *episodes, info = episodes
            episodes += [self._tracked(info, key) for key in sampling.track]
            row = Batch(rows, mask, samples, *outcome)
            row = row._replace(next_observations=policy.joined(memory, row.next_observations))
            return (carried, forgetting(memory, row.ended)), (row, episodes)

        carried, (batch, episodes) = jax.lax.scan(step, carried, (keys, restarts))
        return carried, batch, episodes

    def _tracked(self, info: dict[str, Array], key: str) -> Array:
        values = info.get(key, jnp.full(self._envs, jnp.nan))
        if values.size != self._envs:
            raise NatacError(
                f"info[{key!r}] has shape {values.shape[1:]}: --track needs one number."
            )
        return values.reshape(self._envs).astype(jnp.float32)

    def _advance(self, keys: Array, restart: Any, carried: Any, samples: Array) -> Any:
        """`keys` has a row for the steps, and one for the resets."""
        (places, totals), actions = carried, _decoded(self._policy.actions, samples)
        stepped = jax.vmap(self._env.step)(keys[0], places, actions)
        after, rewards, terminated, finished, info = stepped
        ended, totals = finished | restart, totals + rewards
        choose = jax.vmap(lambda flag, *pair: jax.tree.map(partial(jnp.where, flag), *pair))
        places = choose(ended, jax.vmap(self._env.reset)(keys[1]), after)
        rows, mask = self._observe(after)
        outcome = rewards, rows, mask | terminated[:, None], terminated, ended
        return (
            (places, jnp.where(ended, 0, totals)),
            outcome,
            (finished, totals, after.length, info),
        )

    def _observe(self, places: Place) -> tuple[Array, Array]:
        observations = self._policy.observations
        flags = [jnp.zeros((self._envs, 0), bool)]
        for leaf in observations.leaves if self._policy.masked else ():
            if leaf.path[0] == masks.KEY:
                flags.append(leaf.pick(places.observation).reshape(self._envs, -1).astype(bool))
        mask = jnp.hstack(flags)
        if mask.size:  # At a dead end any action will do.
            blocks = (mask[:, block] for block in self._policy.actions.logit_blocks)
            mask = jnp.hstack([x | ~x.any(axis=1, keepdims=True) for x in blocks])
        return _encoded(observations, places.observation), mask

    def score(self, policy: TrainedPolicy, trial: evaluation.Trial) -> list[evaluation.Score]:
        return evaluation.score(self._one, policy, self._seed, trial)

    def stop(self) -> None:
        """Nothing is open."""

    close = stop


def finished_episodes(episodes: Any) -> list[tuple[float, ...]]:
    finished, *columns = map(np.asarray, episodes)
    return list(zip(*(column[finished].tolist() for column in columns), strict=True))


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
