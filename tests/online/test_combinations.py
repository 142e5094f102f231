"""Memory, pictures, masks and the user's own network, with each learner and kind of simulator."""

import itertools
from functools import partial

import equinox as eqx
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

from batches import batch_of
from support import neural_policy, with_spaces

pytestmark = pytest.mark.filterwarnings("ignore::natac.NatacWarning")
ACTIONS = spaces.Discrete(3)


def observed(pictures):
    cue = spaces.Box(0, 255, (16, 16), np.uint8) if pictures else spaces.Box(0, 255, (2,))
    return spaces.Dict(action_mask=spaces.MultiBinary(3), cue=cue)


def shown(xp, pictures, side, time):
    """The first step lights one side, and the second asks which. Action 2 is always closed."""
    cue = 255 * (xp.arange(2) == side) * (time == 0)
    cue = xp.tile(cue.repeat(8), (16, 1)).astype(np.uint8) if pictures else cue.astype(np.float32)
    return {"action_mask": xp.array([1, 1, 0], np.int8), "cue": cue}


class Cue(gym.Env):
    action_space = ACTIONS

    def __init__(self, pictures):
        self.pictures, self.observation_space = pictures, observed(pictures)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.side, self.time = self.np_random.integers(2), 0
        return shown(np, self.pictures, self.side, 0), {}

    def step(self, action):
        assert action != 2
        self.time += 1
        reward = float(action == self.side) / 2
        return shown(np, self.pictures, self.side, self.time), reward, self.time == 2, False, {}


class PureCue:
    def __init__(self, pictures):
        self.pictures = pictures

    def observation_space(self, params):
        return observed(self.pictures)

    def action_space(self, params):
        return ACTIONS

    def reset(self, key, params):
        side = jax.random.randint(key, (), 0, 2)
        return shown(jnp, self.pictures, side, 0), (side, 0)

    def step(self, key, state, action, params):
        side, time = state[0], state[1] + 1
        reward = (action == side) / 2 - 100 * (action == 2)
        return shown(jnp, self.pictures, side, time), (side, time), reward, time == 2, False, {}


def module(shape, outputs, key):
    return eqx.nn.MLP(shape[0], outputs, 8, 1, jnp.tanh, key=key)


SIMULATORS = {
    "copies": lambda pictures: partial(Cue, pictures),
    "vector": lambda pictures: partial(batch_of, partial(Cue, pictures), AutoresetMode.NEXT_STEP),
    "jax": lambda pictures: lambda: (PureCue(pictures), None),
}
LEARNERS = {
    "nac": {"batch_size": 64, "cg_steps": 5},
    "nac-replay": {
        "batch_size": 64,
        "critic_minibatch": 16,
        "warm_up": 0,
        "updates_per_step": 0.6,
        "kl": 0.02,
        "critic_step_size": 0.01,
    },
}
# Each learner meets each simulator and each part. `--whole-grid` walks all 48.
SOME = [
    ("nac", "copies", "memory pictures own"),
    ("nac", "vector", "own"),
    ("nac", "jax", "memory"),
    ("nac-replay", "copies", ""),
    ("nac-replay", "vector", "memory pictures"),
    ("nac-replay", "jax", "pictures own"),
]


def pytest_generate_tests(metafunc):
    if "parts" in metafunc.fixturenames:
        choices = itertools.product(["", "memory"], ["", "pictures"], ["", "own"])
        every = itertools.product(LEARNERS, SIMULATORS, map(" ".join, choices))
        whole = metafunc.config.getoption("whole_grid")
        metafunc.parametrize(("algo", "kind", "parts"), list(every) if whole else SOME)


def test_they_learn_resume_act_and_export(algo, kind, parts):
    env, memory = SIMULATORS[kind]("pictures" in parts), "memory" in parts
    own = {"network": module, "critic": module} if "own" in parts else {}
    sizes = {} if own and not memory else {"hidden": 16, "critic_hidden": 16}
    options = {"algo": algo, "memory": memory, "envs": 4, "workers": 1, "eval_episodes": 1}
    options |= {"steps": 960, "callback": lambda row: row["iteration"] < 8}
    path = natac.train(env, **options, **LEARNERS[algo], **sizes, **own).path
    natac.resume(path, env=env, workers=1, **own)
    run = natac.load(path, network=own.get("network"))
    assert bool(run.policy.observations.pictures) == ("pictures" in parts)

    session, sides = onnxruntime.InferenceSession(natac.export(run)), np.array([0, 1])
    carried = {"memory": run.policy.initial_memory(2)} if memory else {}
    for time in range(2):
        each = [shown(np, "pictures" in parts, side, time) for side in sides]
        seen = {key: np.stack([x[key] for x in each]) for key in each[0]}
        probabilities = run.policy.probabilities(seen, episode_start=time == 0)
        actions = run.policy.act(seen, episode_start=time == 0)
        assert (actions == sides).all() == (memory or time == 0)
        inputs = {
            "observation_cue": seen["cue"],
            "observation_action_mask": np.int64(seen["action_mask"]),
        }
        exported = session.run(None, inputs | carried)
        assert_array_equal(exported[0], actions)
        assert_allclose(exported[1], probabilities, atol=1e-4)
        assert not probabilities[:, 2].any()
        carried = {"memory": exported[2]} if memory else {}


class Layers(eqx.Module):
    """The usual ones."""

    layers: list

    def __init__(self, shape, outputs, key):
        first, second = jax.random.split(key)
        self.layers = [
            eqx.nn.Conv2d(shape[0], 4, 3, stride=2, padding=1, key=first),
            jax.nn.relu,
            eqx.nn.MaxPool2d(2, 1),
            eqx.nn.GroupNorm(2, 4),
            eqx.nn.AvgPool2d(2, 2),
            jnp.ravel,
            eqx.nn.LayerNorm(48),
            lambda x: jax.nn.gelu(x) + jax.nn.silu(x) * jax.nn.softmax(x) + jax.nn.softplus(x),
            lambda x: jnp.concatenate([jax.nn.elu(x[:30:2]), *jnp.split(jax.nn.leaky_relu(x), 2)]),
            eqx.nn.Linear(63, outputs, key=second),
        ]

    def __call__(self, values):
        for layer in self.layers:
            values = layer(values)
        return values


def test_the_usual_layers_of_an_own_network_export_and_another_is_refused_by_name():
    env = with_spaces(spaces.Box(0, 255, (3, 16, 18), np.uint8), spaces.Box(-99, 99, (5,)))
    policy = neural_policy(env, own=Layers)
    frames = np.random.default_rng(0).integers(256, size=(7, 3, 16, 18), dtype=np.uint8)
    (exported,) = onnxruntime.InferenceSession(policy.to_onnx()).run(None, {"observation": frames})
    assert_allclose(exported, policy.act(frames), atol=1e-3)
    assert np.median(exported.std(axis=0)) > 1

    def sorting(shape, outputs, key):
        return eqx.nn.Sequential(
            [eqx.nn.Linear(shape[0], outputs, key=key), eqx.nn.Lambda(jnp.sort)]
        )

    with pytest.raises(natac.NatacError, match="JAX's sort"):
        neural_policy(Cue(False), own=sorting).to_onnx()
