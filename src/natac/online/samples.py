"""Flat samples to learn from, and the ways they are thinned and shuffled."""

from typing import NamedTuple, TypeVar

import jax
from jax import Array

from natac.policies.neural.network import Inputs

Tree = TypeVar("Tree")


class Samples(NamedTuple):
    inputs: Inputs
    critic_inputs: Inputs
    actions: Array
    advantages: Array
    targets: Array
    """What the critic should have said."""

    def standardised(self) -> "Samples":
        centred = self.advantages - self.advantages.mean()
        return self._replace(advantages=centred / (centred.std() + 1e-8))


def drop_and_flatten(tree: Tree, keep_every: int = 1) -> Tree:
    """Data drop: one of every M steps of each environment, one environment after another."""

    def flatten(array: Array) -> Array:
        kept = array[::keep_every].swapaxes(0, 1)
        return kept.reshape(kept.shape[0] * kept.shape[1], *kept.shape[2:])

    return jax.tree.map(flatten, tree)


def phases(tree: Tree) -> tuple[Tree, Tree]:
    """The critic's half of a two-phase batch, and the actor's."""
    return (
        jax.tree.map(lambda array: array[: len(array) // 2], tree),
        jax.tree.map(lambda array: array[len(array) // 2 :], tree),
    )


def minibatches(key: Array, count: int, size: int, epochs: int) -> Array:
    """Rows of indices: one shuffle, turned by a random amount each epoch, since sorting is slow."""
    size = min(size, count)
    shuffle_key, turn_key = jax.random.split(key)
    turns = jax.random.randint(turn_key, (epochs, 1), 0, count)
    places = (jax.numpy.arange(count - count % size) + turns) % count
    return jax.random.permutation(shuffle_key, count)[places].reshape(-1, size)
