"""Observations with pictures."""

from contextlib import closing
from functools import partial

import gymnasium as gym
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.vector import AutoresetMode
from numpy.testing import assert_allclose, assert_array_equal

import natac
from natac.neural.view import ROWS_HELD, View
from natac.online.settings import Nac
from natac.policies.mlp import weight_count
from natac.policies.neural.convolutional import Convolutional
from natac.policies.neural.normaliser import Scaling
from natac.policies.neural.observations import Observations
from natac.policies.neural.pictures import pictures_in
from natac.simulators.recipe import Recipe
from natac.simulators.sampling import Sampling
from natac.simulators.simulator import Simulator
from natac.training.first_policy import first_policy

from batches import batch_of
from support import SMALL, Spot

FRAME = spaces.Box(0, 255, (20, 31, 3), np.uint8)


def encoder_and_weights(space):
    encoder = Convolutional(Observations(space, pictures_in(space)))
    return encoder, 0.2 * np.random.default_rng(0).standard_normal(
        weight_count(encoder), np.float32
    )


@pytest.mark.parametrize(
    ("space", "is_picture"),
    [
        (FRAME, True),
        (spaces.Box(0, 255, (4, 84, 84), np.uint8), True),
        (spaces.Box(0, 1, (28, 28)), True),
        (spaces.Box(0, 255, (7, 7, 3), np.uint8), False),
        (spaces.Box(-1, 1, (30, 30)), False),
        (spaces.Box(0, np.inf, (30, 30)), False),
    ],
)
def test_what_counts_as_a_picture(space, is_picture):
    assert bool(pictures_in(space)) == is_picture


def test_the_network_is_two_true_convolutions_with_channels_first_or_last():
    frames = np.random.default_rng(1).integers(256, size=(5, *FRAME.shape), dtype=np.uint8)
    encoder, weights = encoder_and_weights(FRAME)
    ((_, (first, first_bias, second, second_bias)),) = encoder.kernels(weights)

    def convolved(maps, kernel, stride):
        layout = ("NHWC", "HWIO", "NHWC")
        return jax.lax.conv_general_dilated(
            maps, kernel, (stride,) * 2, "VALID", None, None, layout
        )

    maps = np.pad(np.float32(frames / 255), [(0, 0), (0, 1), (0, 2), (0, 0)])
    maps = jax.nn.relu(convolved(maps, first.reshape(3, 3, 3, 16), 3) + first_bias)
    maps = jax.nn.relu(convolved(maps, second.reshape(3, 3, 16, 32), 2) + second_bias)

    rows = encoder.observations.encode(frames)
    numbers = encoder.observations.as_numbers(rows)
    assert rows.dtype == np.uint8
    assert_allclose(encoder.forward(weights)(numbers), np.reshape(maps, (5, -1)), atol=1e-4)
    assert_allclose(numbers[:, encoder.observations.as_observed()], frames / 255, rtol=1e-6)
    turned = encoder_and_weights(spaces.Box(0, 255, (3, 20, 31), np.uint8))[0].observations
    assert_array_equal(turned.encode(frames.transpose(0, 3, 1, 2)), rows)


def test_slices_give_the_whole_batch_s_outputs_and_gradient():
    (encoder, weights), rng = encoder_and_weights(FRAME), np.random.default_rng(1)
    rows = rng.integers(256, size=(ROWS_HELD + 21, encoder.observations.size), dtype=np.uint8)
    view = View(encoder.observations, [Scaling(0, 1, 10)], jnp.asarray(rows))
    order = rng.permutation(len(rows))[:, None]

    def both(features):
        outputs, back = jax.vjp(features, weights)
        return outputs, back(outputs)[0] / len(rows)

    sliced = jax.jit(lambda: both(lambda w: view.features(encoder, w, jnp.asarray(order))))()
    whole = jax.jit(lambda order: both(lambda w: encoder.forward(w)(view.normalised(order))))(order)
    for found, wanted in zip(sliced, whole, strict=True):
        assert_allclose(found, wanted, atol=1e-3, rtol=1e-4)


class Clock(gym.Env):
    """Its frame is its own mark and the time. Episodes are cut after 3 to 5 steps."""

    observation_space, action_space = FRAME, spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.frame = self.np_random.integers(200, size=FRAME.shape, dtype=np.uint8)
        self.left = self.np_random.integers(3, 6)
        return self.frame, {}

    def step(self, action):
        self.frame, self.left = self.frame + 1, self.left - 1
        return self.frame, 0.0, False, bool(self.left == 0), {}


@pytest.mark.parametrize("mode", [None, *AutoresetMode])
def test_each_frame_is_kept_once_and_its_number_finds_it(mode):
    source = partial(batch_of, Clock, mode) if mode else Clock
    simulator = Simulator(source, Recipe.of(source), 3, seed=0)
    policy = first_policy(simulator, Nac(), None, seed=0)
    with closing(simulator.collector(policy, 3, 1 if mode else 2, None)) as collector:
        collector.restore({})
        batch, _, frames = collector.collect(policy, Sampling(20), 1)
    assert len(np.unique(frames, axis=0)) == len(frames) < 1.5 * 60
    before = frames[batch.inputs.observations[..., 0]]
    after = frames[batch.next_inputs.observations[..., 0]]
    assert ((after - before).sum(axis=2) == np.prod(FRAME.shape)).all()
    assert_array_equal((before[1:] == after[:-1]).all(axis=2), ~batch.ended[:-1])


def test_pictures_in_a_dict_are_learned():
    run = natac.load(natac.train(Spot, steps=1600, **SMALL).path)
    assert natac.evaluate(run, env=Spot, episodes=100)["return_mean"] > 0.95
    with pytest.raises(natac.NatacError, match="NaN"):
        run.policy.act(Spot().reset(seed=0)[0] | {"switch": np.float32([np.nan])})
