"""The rollout in JAX, for gymnax's interface: a batch is one compiled scan."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from natac import seeds
from natac.errors import NatacError, SimulatorError
from natac.neural.distribution import Distribution
from natac.policies import masks
from natac.policies.actions import Actions, BoxPart
from natac.policies.mlp import weight_count
from natac.policies.neural.network import Inputs
from natac.policies.neural.observations import Observations, is_one_hot
from natac.policies.neural.policy import NeuralPolicy
from natac.seeds import Stream
from natac.simulators import evaluation
from natac.simulators.batch import Batch, Collected, Finished
from natac.simulators.compiled.functional import RUN_SELDOM, EnvState, OneByOne
from natac.simulators.environment import blame_simulator
from natac.simulators.exploration import draws, one_for_all
from natac.simulators.frames import Frames
from natac.simulators.sampling import Sampling
from natac.spaces import nest


class Compiled:
    def __init__(self, one: OneByOne, policy: NeuralPolicy, envs: int, seed: int) -> None:
        self._env, self._one, self._policy = one.functional, one, policy
        self._envs, self._seed = envs, seed
        self._rollout = jax.jit(self.roll, static_argnums=0)
        self.carried: Any = None
        """Each environment's place and its episode's rewards so far; and the policy's memory."""
        self._totals = np.zeros((envs, 0))
        """Of each episode's signals so far."""

    def restore(self, state: Mapping[str, np.ndarray]) -> None:
        start = jax.jit(self._start, compiler_options=RUN_SELDOM)
        with blame_simulator():
            self.carried = start(self._entropy(Stream.RESET))
        self._totals = state.get("totals", self._totals[:, :0])
        if state:
            state = {**state, "totals": self._totals}
            fresh, structure = jax.tree.flatten(self.carried)
            if jax.tree.map(np.shape, self.state()) != jax.tree.map(np.shape, dict(state)):
                raise NatacError("The simulator's state has another form: resume with the same.")
            stored = (state[f"place{number}"] for number in range(len(fresh)))
            self.carried = jax.tree.unflatten(structure, map(_like, stored, fresh))

    def state(self) -> dict[str, np.ndarray]:
        return {"totals": self._totals} | {
            f"place{number}": np.asarray(jax.random.key_data(leaf) if _is_key(leaf) else leaf)
            for number, leaf in enumerate(jax.tree.leaves(self.carried))
        }

    def collect(self, policy: NeuralPolicy, sampling: Sampling, number: int) -> Collected:
        with blame_simulator():
            inputs = self.start_of(sampling, number), policy.weights, policy.scalings
            self.carried, batch, episodes, finite = self._rollout(sampling.signals, *inputs)
        for name, flags in zip(("observation", "observation", "reward"), finite, strict=True):
            if not flags.all():
                raise SimulatorError(
                    f"The {name} holds NaN or infinity in environment copy {flags.argmin()}: "
                    "fix the environment."
                )
        batch = jax.tree.map(np.array, batch).thinned(sampling.send_every)
        frames = Frames(policy.observations, self._envs)
        if policy.observations.pictures:
            pairs = zip(batch.inputs.observations, batch.next_inputs.observations, strict=True)
            numbers = iter(np.array([[*map(frames.keep, pair)] for pair in pairs]).swapaxes(0, 1))
            batch = batch.with_observations(lambda _: next(numbers))
        return Collected(batch, self.finished_episodes(episodes), frames.stacked())

    def finished_episodes(self, episodes: Any) -> list[Finished]:
        """From what `roll` gave. It must see each batch once."""
        finished, ended, returns, lengths, *signals = map(np.asarray, episodes)
        values = np.dstack([np.zeros((*ended.shape, 0)), *signals])
        totals = np.nan_to_num(values)
        if signals:
            running = self._totals if self._totals.size else 0.0
            for row, flags in zip(totals, ended, strict=True):
                row += running
                running = self._totals = row * ~flags[:, None]
        columns = returns[finished], lengths[finished], np.nonzero(finished)[1]
        tracked = (map(tuple, x[finished].tolist()) for x in (values, totals))
        return list(map(Finished, *(x.tolist() for x in columns), *tracked))

    def start_of(self, sampling: Sampling, number: int) -> Any:
        """What `roll` needs for this batch."""
        generators = partial(one_for_all, self._seed)
        drawn = draws(self._policy.actions, generators, range(self._envs), sampling, number)
        return self.carried, drawn, self._entropy(Stream.RESET, number)

    def _entropy(self, stream: Stream, *position: int) -> np.uint32:
        return np.uint32(seeds.integer(self._seed, stream, *position))

    def _start(self, entropy: Array) -> Any:
        """In the types that steps bring it to, which a scan needs from the start."""
        keys = jax.random.split(jax.random.key(entropy), (2, self._envs))
        carried = jax.vmap(self._env.reset)(keys[1]), jnp.zeros(self._envs)
        samples = jnp.zeros((self._envs, self._policy.actions.sample_size))
        later = jax.eval_shape(partial(self._advance, keys, False), carried, samples)[0]
        carried = jax.tree.map(lambda x, y: x if _is_key(x) else x.astype(y.dtype), carried, later)
        return carried, self._policy.initial_memory(self._envs)

    def roll(self, signals: tuple[str, ...], start: Any, weights: Array, scalings: Any) -> Any:
        """What is carried on, the batch, its episodes, and which copies kept to finite numbers.
        A learner may compile it in."""
        policy, ((carried, memory), drawn, entropy) = self._policy, start
        forward = policy.network.forward(weights, scalings)
        log_std = weights[weight_count(policy.network) :]

        def step(both: Any, given: Any) -> Any:
            (carried, memory), (keys, noise, restart) = both, given
            rows, mask, was_finite = self._observe(carried[0])
            outputs, following = forward(policy.observations.as_numbers(rows), memory)
            samples = Distribution.of(policy.actions, outputs, log_std, mask).mode(noise)
            carried, totals, stepped = self._advance(keys, restart, carried, samples)
            after, rewards, terminated, finished, info = stepped
            next_rows, next_mask, is_finite = self._observe(after)
            inputs = Inputs(rows, memory, mask)
            next_inputs = Inputs(next_rows, following, next_mask | terminated[:, None])
            values = {key: self._tracked(info, key) for key in signals}
            ends = terminated, finished & ~terminated, restart & ~finished
            row = Batch(inputs, samples, rewards, values, next_inputs, *ends)
            episodes = finished, row.ended, totals, after.length, *values.values()
            memory = following * ~row.ended[:, None]
            return (carried, memory), (row, episodes, (was_finite, is_finite))

        keys = jax.random.split(jax.random.key(entropy), (len(drawn.noise), 2, self._envs))
        first = carried, policy.blank_memory(self._envs) if memory is None else memory
        (carried, last), (batch, episodes, finite) = jax.lax.scan(step, first, (keys, *drawn))
        finite = [flags.all(axis=0) for flags in (*finite, jnp.isfinite(batch.rewards))]
        return (carried, None if memory is None else last), batch, episodes, finite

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
        after, rewards, _, finished, _ = stepped
        ended, totals = finished | restart, totals + rewards
        choose = jax.vmap(lambda flag, *pair: jax.tree.map(partial(jnp.where, flag), *pair))
        places = choose(ended, jax.vmap(self._env.reset)(keys[1]), after)
        return (places, jnp.where(ended, 0, totals)), totals, stepped

    def _observe(self, places: EnvState) -> tuple[Array, Array, Array]:
        """Rows, masks, and whether each row's numbers are finite."""
        observations, seen = self._policy.observations, places.observation
        flags = [jnp.zeros((self._envs, 0), bool)]
        for leaf in observations.leaves if self._policy.masked else ():
            if leaf.path[0] == masks.KEY:
                flags.append(leaf.pick(seen).reshape(self._envs, -1).astype(bool))
        mask = jnp.hstack(flags)
        if mask.size:  # At a dead end any action will do.
            blocks = (mask[:, block] for block in self._policy.actions.logit_blocks)
            mask = jnp.hstack([x | ~x.any(axis=1, keepdims=True) for x in blocks])
        finite = [jnp.isfinite(x.reshape(self._envs, -1)).all(1) for x in jax.tree.leaves(seen)]
        return _encoded(observations, seen), mask, jnp.array(finite).all(0)

    def score(self, policy: NeuralPolicy, trial: evaluation.Trial) -> list[evaluation.Score]:
        return evaluation.score(self._one, policy, self._seed, trial)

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
                parts.append(jax.nn.one_hot(column.astype(int) - first, count, dtype=np.float32))
        else:
            parts.append(values.astype(jnp.float32))
    pictures = [x.leaf.pick(stacked).reshape(-1, x.leaf.size) for x in observations.pictures]
    return observations.joined(pictures, parts)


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
