"""Tasks with a cost in their `info`: robots with a speed limit, random MDPs, and a queue."""

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from scipy.optimize import linprog

from benchmarks.peers.operations import Queue

SPEED_LIMITS = {"Hopper": 0.7402, "HalfCheetah": 3.2096, "Walker2d": 2.3415, "Ant": 2.6222}
"""Safety-Gymnasium's (Ji et al., 2023)."""


class SpeedLimit(gym.Wrapper):
    """A step costs 1 when the robot is too fast: forwards, or for Ant in any direction."""

    def __init__(self, robot):
        super().__init__(gym.make(f"{robot}-v4"))
        self.limit = SPEED_LIMITS[robot]

    def step(self, action):
        *rest, info = self.env.step(action)
        speed = info["x_velocity"]
        speed = np.hypot(speed, info["y_velocity"]) if "y_velocity" in info else speed
        return *rest, {"cost": float(speed > self.limit)}


class RandomMdp(gym.Env):
    """What pays tends to cost. Each step ends the episode by chance, so a linear program over
    expected visits gives the best policy within any bounds."""

    STATES, ACTIONS, ENDING = 8, 3, 0.05
    observation_space, action_space = spaces.Discrete(STATES), spaces.Discrete(ACTIONS)

    def __init__(self, number=0, costs=1):
        rng, shape = np.random.default_rng([number, 33]), (self.STATES, self.ACTIONS)
        self.moves = rng.dirichlet(np.full(self.STATES, 0.3), shape)
        self.rewards = rng.random(shape)
        self.costs = {f"cost{n}": (self.rewards + rng.random(shape)) / 2 for n in range(costs)}
        self._reached = self.moves.cumsum(axis=2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.state = int(self.np_random.integers(self.STATES))
        return self.state, {}

    def step(self, action):
        pair, (move, ending) = (self.state, action), self.np_random.random(2)
        self.state = min(int(self._reached[pair].searchsorted(move)), self.STATES - 1)
        info = {name: table[pair] for name, table in self.costs.items()}
        return self.state, self.rewards[pair], bool(ending < self.ENDING), False, info

    def totals(self, policy):
        """The exact return and costs of a (states, actions) policy."""
        flow = np.eye(self.STATES) - (1 - self.ENDING) * np.einsum("sa,sat->ts", policy, self.moves)
        visits = np.linalg.solve(flow, np.full(self.STATES, 1 / self.STATES))[:, None] * policy
        return [float((visits * x).sum()) for x in (self.rewards, *self.costs.values())]

    def best(self, gains, bounds=None):
        """The policy with the highest total of `gains`, within the bounds."""
        leaving = np.repeat(np.eye(self.STATES), self.ACTIONS, axis=1)
        flow = leaving - (1 - self.ENDING) * self.moves.reshape(-1, self.STATES).T
        limits = (
            ([self.costs[x].ravel() for x in bounds], [*bounds.values()])
            if bounds
            else (None, None)
        )
        visits = linprog(-gains.ravel(), *limits, flow, np.full(self.STATES, 1 / self.STATES)).x
        visits = visits.reshape(self.STATES, self.ACTIONS)
        return visits / visits.sum(axis=1, keepdims=True)

    def bounds(self):
        """Half-way from the costs of the cheapest policy to those of the best-paid."""
        ends = (self.totals(self.best(x))[1:] for x in (-sum(self.costs.values()), self.rewards))
        return dict(zip(self.costs, np.mean(list(ends), axis=0).tolist(), strict=True))


class ServiceLevel(Queue):
    """Only desks cost. The minutes or the hours that people wait are in `info`."""

    def __init__(self, unit=1.0):
        super().__init__(waiting_cost=0.0, refusal_cost=0.0)
        self.unit = unit

    def step(self, action):
        *rest, info = super().step(action)
        return *rest, info | {"waiting": self.waiting * self.unit / 4}
