"""Small environments and logs with known answers, and a way to run the command."""

import json
import os
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import gymnasium as gym
import numpy as np
import polars as pl
from gymnasium import spaces

ROOT = Path(__file__).parents[1]
ENVIRONMENT = os.environ | {"PYTHONPATH": str(ROOT / "tests")}
# The same shapes in many tests let them share one compiled update.
SMALL = {"envs": 4, "batch_size": 200, "workers": 1}
SMALL_FLAGS = ["--envs", 4, "--batch-size", 200]
SMALL_REPLAY = {
    "algo": "nac-replay",
    "hidden": "16",
    "critic_hidden": "48,48",
    "critic_minibatch": 64,
    "warm_up": 500,
    "workers": 1,
}


def command_line(*args):
    return [sys.executable, "-m", "natac", *map(str, args)]


def command(*args):
    return subprocess.run(command_line(*args), capture_output=True, text=True, env=ENVIRONMENT)


def result_of(*args):
    done = command(*args, "--json")
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


class Drift(gym.Env):
    """Push a noisy point to 0. It reuses its observation array, as some real simulators do."""

    observation_space = spaces.Box(-np.inf, np.inf, (1,))
    action_space = spaces.Discrete(3, start=-1)

    def __init__(self, fault=None, after=120):
        self.fault, self.after = fault, after
        self.point, self.steps = np.zeros(1, np.float32), 0

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.point[:] = 2 * self.np_random.normal()
        return self.point, {}

    def step(self, action):
        assert self.action_space.contains(action)
        self.steps += 1
        self.point += 0.3 * action + 0.1 * self.np_random.normal()
        reward = -abs(float(self.point[0]))
        if self.fault == "unseeded":
            self.point += np.random.default_rng().normal()
        elif self.fault == "chatty":
            print("stepping")
        elif self.fault and self.steps > self.after:
            if self.fault == "raise":
                raise ValueError("the valve is stuck")
            if self.fault == "die":
                os._exit(7)
            if self.fault == "reward":
                reward = np.inf
            if self.fault == "observation":
                self.point[:] = np.nan
        return self.point, reward, False, False, {"distance": -reward}


gym.register("Drift-v0", Drift, max_episode_steps=23, disable_env_checker=True)


class Constant(gym.Env):
    """One state that pays 1 a step, and ends after `length` steps by `ending`, or never."""

    observation_space = spaces.Discrete(1)
    action_space = spaces.Discrete(2)

    def __init__(self, ending=None, length=5):
        self.ending, self.length = ending, length

    def reset(self, *, seed=None, options=None):
        self.steps = 0
        return 0, {}

    def step(self, action):
        self.steps += 1
        over = self.steps == self.length
        return 0, 1.0, over and self.ending == "terminated", over and self.ending == "truncated", {}


class Everything(gym.Env):
    """Every supported space at once. Each part of the action earns 1 for matching its cue."""

    observation_space = spaces.Dict(
        cue=spaces.Discrete(2, start=5),
        rest=spaces.Tuple(
            [
                spaces.Box(-1, 1, (2, 2)),
                spaces.MultiDiscrete([2, 3], start=[1, -1]),
                spaces.MultiBinary(2),
            ]
        ),
    )
    action_space = spaces.Dict(
        dial=spaces.Box(np.float32([[10], [-0.3]]), np.float32([[20], [0.1]])),
        rest=spaces.Tuple(
            [spaces.Discrete(3, start=-1), spaces.MultiDiscrete([2, 2]), spaces.MultiBinary(1)]
        ),
    )

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        draw = self.np_random
        rest = (
            draw.uniform(-1, 1, (2, 2)).astype(np.float32),
            draw.integers([1, -1], [3, 2]),
            draw.integers(2, size=2).astype(np.int8),
        )
        self.observation = {"cue": int(draw.integers(5, 7)), "rest": rest}
        return self.observation, {}

    def action_masks(self):
        """The best-paid choice is closed half of the time."""
        return [True, True, bool(self.observation["rest"][2][0]), *[True] * 6]

    def step(self, action):
        assert self.action_space.contains(action)
        choice, pair, bit = action["rest"]
        assert self.action_masks()[choice + 1]
        cue = self.observation["cue"] - 5
        near = 1 - abs(action["dial"][0, 0] - (12 + 6 * cue)) / 10
        return self.observation, near + choice + sum(pair == cue) + (bit[0] == cue), True, False, {}


class Doors(gym.Env):
    """Two of four doors are open, and the observation says which."""

    observation_space = spaces.Dict(action_mask=spaces.MultiBinary(4), light=spaces.Box(0, 1, (1,)))
    action_space = spaces.Discrete(4)

    def __init__(self, strict=True):
        self.strict = strict

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.open = self.np_random.permutation(np.int8([0, 0, 1, 1]))
        return {"action_mask": self.open, "light": np.ones(1, np.float32)}, {}

    def step(self, action):
        assert self.open[action] or not self.strict
        return self.reset()[0], float(action), self.np_random.random() < 0.3, False, {}


gym.register("Doors-v0", Doors)


class Spot(gym.Env):
    """Name the half that the spot is in. The other parts say nothing."""

    observation_space = spaces.Dict(
        frame=spaces.Box(0, 1, (2, 16, 18)),
        grey=spaces.Box(0, 255, (16, 16), np.uint8),
        switch=spaces.Box(-9, 9, (1,)),
    )
    action_space = spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        side, switched, top = self.np_random.integers([2, 2, 12])
        frame, self.answer = np.zeros((2, 16, 18), np.float32), side
        frame[1, top : top + 4, 10 * side : 10 * side + 5] = 0.7
        grey = self.np_random.integers(50, size=(16, 16), dtype=np.uint8)
        self.seen = {"frame": frame, "grey": grey, "switch": np.float32([3 - 6 * switched])}
        return self.seen, {}

    def step(self, action):
        return self.seen, float(action == self.answer), True, False, {}


class Glimpse(gym.Env):
    """One half of a small picture is lit at first. Name it at each of three steps."""

    observation_space, action_space = spaces.Box(0, 255, (16, 16), np.uint8), spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.side, self.time = self.np_random.integers(2), 0
        return np.uint8(np.tile(255 * (np.arange(16) // 8 == self.side), (16, 1))), {}

    def step(self, action):
        self.time, dark = self.time + 1, np.zeros((16, 16), np.uint8)
        return dark, float(action == self.side), self.time == 3, False, {"side": self.side}


def neural_policy(env, weights=None, hidden=(), gain=1.0, masked=False, squash=False, **parts):
    """For the spaces of `env`. With `weights`, it is one matrix and the noise."""
    from natac.policies.actions import Actions
    from natac.policies.mlp import Mlp
    from natac.policies.neural.network import Network
    from natac.policies.neural.normaliser import Normaliser
    from natac.policies.neural.observations import Observations
    from natac.policies.neural.pictures import pictures_in
    from natac.policies.neural.policy import NeuralPolicy

    seen = Observations(env.observation_space, pictures_in(env.observation_space))
    actions = Actions(env.action_space, squash)
    head = Mlp((*hidden, actions.network_outputs), gain, biased=weights is None)
    network = Network.of(seen, head, **parts)
    if weights is None:
        weights = [*network.initial(np.random.default_rng(0)), *[0] * actions.continuous]
    normaliser = Normaliser.neutral(seen.numbers + network.core.size)
    own = {"has_own_network": "own" in parts}
    return NeuralPolicy(
        seen, actions, network, np.float32(weights), normaliser, 10.0, masked, **own
    )


def with_spaces(observations, actions):
    return SimpleNamespace(observation_space=observations, action_space=actions)


def batch_with(**fields):
    from natac.simulators.batch import Batch

    ends = dict.fromkeys(["terminated", "truncated", "restarted"], np.False_)
    return Batch(*[None] * 8)._replace(**ends | {"signals": {}} | fields)


def saved(text, name="log.csv"):
    Path(name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return name


def read_log(source, known=None, **columns):
    """The opened log, its first shard, and the notes."""
    # Workers import this file for its environments, and need none of these.
    from natac.errors import collecting_notes
    from natac.logs.columns import Columns
    from natac.logs.read import open_log

    with collecting_notes() as notes, open_log(source, Columns(**columns), 0, known) as opened:
        return opened, opened.log.shards[0], notes


def offers(rows=3000, seed=0):
    """One decision a row. A call pays for Pro customers, and a discount for the young."""
    rng = np.random.default_rng(seed)
    plan, age = rng.choice(["Basic", "Pro"], rows), rng.uniform(20, 70, rows).round(1)
    action = rng.choice(["call", "discount", "none"], rows)
    reward = offer_value(plan, age, action) + rng.normal(0, 0.3, rows)
    columns = {"plan": plan, "age": age, "action": action, "reward": reward.round(4)}
    return pl.DataFrame(columns | {"propensity": 1 / 3})


def offer_value(plan, age, action):
    call, discount = np.where(plan == "Pro", 1, -1), (45 - age) / 25
    return (action == "call") * call + (action == "discount") * discount


def trajectory(mdp, policy, steps, seed=0):
    env, rng = mdp.env(), np.random.default_rng([seed, 1])
    state, rows, cumulative = env.reset(seed=seed)[0], [], policy.cumsum(axis=1)
    for draw in rng.random(steps):
        action = int(cumulative[state, :-1].searchsorted(draw))
        following, reward = env.step(action)[:2]
        rows.append((state, action, reward, policy[state, action]))
        state = following
    return pl.DataFrame(rows, ["state", "action", "reward", "propensity"], orient="row")
