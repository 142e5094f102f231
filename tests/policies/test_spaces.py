import json

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import natac
from natac.policies.actions import Actions
from natac.policies.neural.normaliser import Normaliser
from natac.policies.neural.observations import Observations
from natac.spaces import describe, rebuild

from support import Constant, Everything

ODD_BOXES = [
    spaces.Box(0, np.inf, (2,)),
    spaces.Box(-np.inf, -5, (), np.float64),
    spaces.Box(0, 255, (2, 2), np.uint8),
    spaces.Box(0, 1, (2,), bool),
    spaces.Box(np.finfo(np.float32).min, np.finfo(np.float32).max),
]


@pytest.mark.parametrize(
    "space", [Everything.observation_space, Everything.action_space, *ODD_BOXES]
)
def test_a_space_survives_json(space):
    assert rebuild(json.loads(json.dumps(describe(space), allow_nan=False))) == space


def test_encoding_agrees_with_gymnasium():
    env = Everything()
    observation, space = env.reset(seed=0)[0], env.observation_space
    assert_array_equal(Observations(space).encode(observation), spaces.flatten(space, observation))


@pytest.mark.parametrize("observation", [-1, 3, 1.5, [[1]], "a"])
def test_an_observation_outside_its_space_is_refused(observation):
    with pytest.raises(natac.NatacError, match="does not fit"):
        Observations(spaces.Discrete(3)).encode(observation)


@given(st.floats(-1e3, 1e3), st.floats(1e-2, 1e3), st.floats(-3, 3))
def test_actions_are_scaled_and_never_leave_their_bounds(low, width, sample):
    space = spaces.Box(np.float32(low), np.float32(low + width))
    actions = Actions(space).each(np.float32([[sample], [-1], [1]]))
    assert all(map(space.contains, actions))
    assert_allclose(actions[0], low + width * (np.clip(sample, -1, 1) + 1) / 2, atol=1e-3)


@pytest.mark.parametrize("space", ODD_BOXES)
def test_odd_boxes_get_actions_that_they_contain(space):
    actions = Actions(space)
    samples = np.linspace(-3, 3, 7, dtype=np.float32)[:, None].repeat(actions.sample_size, 1)
    assert all(space.contains(np.asarray(action)) for action in actions.each(samples))
    assert len(np.unique(actions.stacked(samples))) > 1


def test_a_mask_may_be_nested_like_its_space():
    nested = {"rest": (np.int8([1, 0, 1]), (np.int8([1, 0]), np.int8([0, 1])), None)}
    assert Actions(Everything.action_space).read_mask(nested).tolist() == [
        [1, 0, 1, 1, 0, 0, 1, 1, 1]
    ]


@pytest.mark.parametrize(("mask", "message"), [([0, 0, 0], "every choice"), ([1, 1], "2 entries")])
def test_an_unusable_mask_is_refused(mask, message):
    with pytest.raises(natac.NatacError, match=message):
        Actions(spaces.Discrete(3)).read_mask(mask)


@pytest.mark.parametrize(
    ("space", "message"),
    [
        (spaces.Dict(note=spaces.Text(5)), r"see nothing.*\['note'\] \(a Text"),
        (spaces.Discrete(10**9), "30,000"),
    ],
)
def test_an_unsupported_space_is_refused_by_name_before_anything_is_written(
    space, message, tmp_path
):
    with pytest.raises(natac.NatacError, match=message):
        natac.train(lambda: gym.wrappers.TransformObservation(Constant(), str, space))
    assert not list(tmp_path.iterdir())


def test_the_normaliser_equals_the_moments_of_all_it_saw():
    rows = np.random.default_rng(0).normal(5, 3, (30, 2))
    normaliser = Normaliser.neutral(2)
    for part in np.split(rows, [4, 19]):
        normaliser = normaliser.updated(part, np.array([True, False]))
    assert_allclose(normaliser.mean, [rows[:, 0].mean(), 0])
    assert_allclose(normaliser.variance, [rows[:, 0].var(), 1])


def test_entries_that_are_often_zero_share_the_variance_of_one_one_hot_block():
    rng = np.random.default_rng(0)
    dense, one_hot = rng.normal(5, 3, (4000, 2)), 7 * np.eye(40)[rng.integers(40, size=4000)]
    contacts = rng.normal(size=(4000, 30)) * (rng.random((4000, 30)) < np.linspace(0.01, 0.8, 30))

    def normalised(rows, counts_zeros=True):
        normaliser = Normaliser.neutral(rows.shape[1], counts_zeros)
        for part in np.split(rows, [100]):
            normaliser = normaliser.updated(part, np.ones(rows.shape[1], bool))
        shift, scale = normaliser.shift_and_scale()
        return (rows - shift) * scale

    mixed = np.hstack([dense, contacts])
    variances = normalised(mixed).var(axis=0)
    assert_allclose([*variances[:2], variances[2:].sum()], 1, rtol=1e-3)
    assert_allclose(np.ptp(normalised(one_hot), axis=0), 1, rtol=0.03)
    assert_allclose(normalised(mixed, counts_zeros=False).var(axis=0), 1, rtol=1e-3)
