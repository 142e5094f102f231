"""Observations with pictures."""

import json
from contextlib import closing
from dataclasses import replace
from functools import partial

import gymnasium as gym
import jax
import jax.numpy as jnp
import numpy as np
import onnxruntime
import pytest
from gymnasium import spaces
from gymnasium.vector import AutoresetMode
from numpy.testing import assert_allclose, assert_array_equal

import natac
from natac.api.first_policy import first_policy
from natac.online.settings import Nac
from natac.online.slices import ROWS_HELD, Sliced
from natac.policies.convolutional import Convolutional
from natac.policies.networks import Mlp, weight_count
from natac.policies.normaliser import Scaling
from natac.policies.pictures import WithPictures, pictures_in
from natac.simulators.recipe import Recipe
from natac.simulators.sampling import Sampling
from natac.simulators.simulator import Simulator

from batches import batch_of
from support import SMALL, Spot

FRAME = spaces.Box(0, 255, (20, 31, 3), np.uint8)


def network_and_weights(space):
    network = Convolutional.of(WithPictures(space), Mlp((0, 8, 3)))
    weights = 0.2 * np.random.default_rng(0).standard_normal(weight_count(network), np.float32)
    return replace(network, scaling=Scaling(0, 1, 10)), weights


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
    network, weights = network_and_weights(FRAME)
    ((first, first_bias, second, second_bias),) = network.kernels(weights)

    def convolved(maps, kernel, stride):
        layout = ("NHWC", "HWIO", "NHWC")
        return jax.lax.conv_general_dilated(
            maps, kernel, (stride,) * 2, "VALID", None, None, layout
        )

    maps = np.pad(np.float32(frames / 255), [(0, 0), (0, 1), (0, 2), (0, 0)])
    maps = jax.nn.relu(convolved(maps, first.reshape(3, 3, 3, 16), 3) + first_bias)
    maps = jax.nn.relu(convolved(maps, second.reshape(3, 3, 16, 32), 2) + second_bias)
    expected = network.head.apply(weights[: weight_count(network.head)], np.reshape(maps, (5, -1)))

    rows = network.observations.encode(frames)
    assert rows.dtype == np.uint8
    assert_allclose(network.row_by_row(weights)(rows), expected, atol=1e-4)
    turned = WithPictures(spaces.Box(0, 255, (3, 20, 31), np.uint8))
    assert_array_equal(turned.encode(frames.transpose(0, 3, 1, 2)), rows)


def test_slices_give_the_whole_batch_s_outputs_and_gradient():
    network, weights = network_and_weights(FRAME)
    rng = np.random.default_rng(1)
    rows = rng.integers(256, size=(ROWS_HELD + 21, network.observations.size), dtype=np.uint8)

    order = rng.permutation(len(rows))

    def both(network, inputs):
        outputs, back = jax.vjp(lambda x: network.apply(x, jnp.asarray(inputs)), weights)
        return outputs, back(outputs)[0] / len(rows)

    sliced = Sliced(network.observations, network.head, network.scaling, jnp.asarray(rows))
    by_number = jax.jit(partial(both, sliced))(order[:, None])
    for found, wanted in zip(by_number, jax.jit(partial(both, network))(rows[order]), strict=True):
        assert_allclose(found, wanted, atol=1e-3)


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
    policy = first_policy(simulator, Nac(), None, False, seed=0)
    with closing(simulator.collector(policy, 3, 1 if mode else 2, None)) as collector:
        collector.restore({})
        batch, _, frames = collector.collect(policy, Sampling(20), 1)
    assert len(np.unique(frames, axis=0)) == len(frames) < 1.5 * 60
    before, after = frames[batch.observations[..., 0]], frames[batch.next_observations[..., 0]]
    assert ((after - before).sum(axis=2) == np.prod(FRAME.shape)).all()
    assert_array_equal((before[1:] == after[:-1]).all(axis=2), ~batch.ended[:-1])


def test_pictures_in_a_dict_are_learned_resumed_and_exported():
    options = SMALL | {"steps": 2000}
    run = natac.load(natac.train(Spot, **options).path)
    assert natac.evaluate(run, env=Spot, episodes=100)["return_mean"] > 0.95
    part = natac.train(Spot, callback=lambda row: row["iteration"] < 8, **options)
    resumed = natac.resume(part.path, env=Spot, workers=2)
    assert_array_equal(resumed.policy.weights, run.policy.weights)

    seen = [Spot().reset(seed=seed)[0] for seed in range(9)]
    stacked = {key: np.stack([x[key] for x in seen]) for key in seen[0]}
    session = onnxruntime.InferenceSession(natac.export(run))
    shares = session.run(None, {f"observation_{key}": x for key, x in stacked.items()})[1]
    assert_allclose(np.log(shares), np.log(run.policy.probabilities(stacked)), atol=1e-3)
    with pytest.raises(natac.NatacError, match="NaN"):
        run.policy.act(seen[0] | {"switch": np.float32([np.nan])})


def test_a_run_from_before_convolutions_keeps_its_network():
    run = natac.train(Spot, steps=200, pictures=False, **SMALL)
    record = json.loads((run.path / "run.json").read_text())
    del record["settings"]["pictures"]
    (run.path / "run.json").write_text(json.dumps(record))
    assert isinstance(natac.resume(run.path, steps=400, env=Spot, workers=1).policy.network, Mlp)
