import gymnasium as gym
import numpy as np
import onnxruntime
import polars as pl
import pytest
from gymnasium import spaces
from numpy.testing import assert_array_equal

import natac
from natac.policies.actions import Actions

from support import SMALL, Constant, Doors


def test_a_mask_in_the_observation_holds_everywhere():
    run = natac.load(natac.train(Doors, steps=400, **SMALL).path)  # A closed door raises.
    assert natac.evaluate(run, env=Doors, greedy=False)["episodes"] == 20
    assert natac.resume(run.path, steps=600, env=Doors, workers=1).result["steps"] == 600
    natac.collect(Doors, episodes=5, out="log.csv")
    assert pl.read_csv("log.csv").drop_nulls()["propensity"].unique().to_list() == [0.5]

    run, only = natac.load(run.path), np.eye(4, dtype=np.int8)
    seen = {"action_mask": only, "light": np.zeros((4, 1), np.float32)}
    assert run.policy.act(seen).tolist() == [0, 1, 2, 3]
    inputs = {"observation_action_mask": only.astype(np.int64), "observation_light": seen["light"]}
    assert_array_equal(onnxruntime.InferenceSession(natac.export(run)).run(None, inputs)[1], only)


def test_a_mask_that_reset_does_not_give_is_named():
    class Late(Constant):
        def step(self, action):
            return *super().step(action)[:4], {"action_mask": [1, 0]}

    with pytest.warns(natac.NatacWarning, match="reset gives none"):
        natac.collect(lambda: Late("truncated"), episodes=1, out="log.csv")


PARTS = spaces.Discrete(3), spaces.Discrete(3)


@pytest.mark.parametrize("rows", [2, 3, 5])
@pytest.mark.parametrize(
    ("space", "nest"),
    [
        (spaces.Dict(a=PARTS[0], b=PARTS[1]), lambda a, b: {"a": a, "b": b}),
        (spaces.Tuple(PARTS), lambda a, b: (a, b)),
        (spaces.MultiDiscrete([3, 3]), lambda a, b: (a, b)),
    ],
)
def test_a_batch_of_masks_keeps_each_with_its_row(space, nest, rows):
    flat = np.eye(3, dtype=np.int8)[np.random.default_rng(0).integers(3, size=(rows, 2))]
    each = [nest(*row) for row in flat]

    def make(mask):
        env = Constant()
        env.reset = lambda **_: (0, {"action_mask": mask})
        return lambda: env

    from_vector = gym.vector.SyncVectorEnv(list(map(make, each))).reset()[1]["action_mask"]
    flat_rows = flat.reshape(rows, 6)
    for form in (from_vector, each, tuple(each), nest(flat[:, 0], flat[:, 1]), tuple(flat_rows)):
        assert_array_equal(Actions(space).read_mask(form, rows), flat_rows)


@pytest.mark.parametrize(
    ("mask", "message"),
    [
        ({"a": np.ones((3, 2)), "b": np.ones((2, 3))}, "3 rows, for 2"),
        ({"a": np.ones((2, 3)), "B": np.ones((2, 3))}, "'B', and no 'b'"),
        (np.tile([0, -np.inf], (2, 3)), "below 0"),
    ],
)
def test_a_mask_that_would_be_misread_is_refused(mask, message):
    with pytest.raises(natac.NatacError, match=message):
        Actions(spaces.Dict(a=PARTS[0], b=PARTS[1])).read_mask(mask, 2)
