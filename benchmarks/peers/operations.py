"""Two problems of operations research, each with the simple rules that people run today."""

from functools import partial

import gymnasium as gym
import numpy as np
from gymnasium import spaces


class Queue(gym.Env):
    """How many desks to staff in each quarter of an hour? Desks cost, and so does waiting.

    Arrivals peak twice a day. Those who find the waiting room full are turned away.
    """

    DESKS, ROOM, PERIODS = 8, 20, 96
    SERVED_BY_A_DESK, DESK_COST = 1.5, 1.0
    observation_space = spaces.Box(np.float32([0, -1, -1]), np.float32([ROOM, 1, 1]))
    action_space = spaces.Discrete(DESKS + 1)

    def __init__(self, waiting_cost=0.25, refusal_cost=3.0):
        self.waiting_cost, self.refusal_cost = waiting_cost, refusal_cost

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.waiting, self.period = 0, 0
        return self.observe(), {}

    def observe(self):
        angle = 2 * np.pi * self.period / self.PERIODS
        return np.float32([self.waiting, np.sin(angle), np.cos(angle)])

    def step(self, desks):
        rate = 5 - 3.5 * np.cos(4 * np.pi * self.period / self.PERIODS)
        arrived, served = self.np_random.poisson([rate, self.SERVED_BY_A_DESK * desks]).tolist()
        present = max(self.waiting + arrived - served, 0)
        self.waiting, self.period = min(present, self.ROOM), self.period + 1
        refused = present - self.waiting
        cost = self.DESK_COST * desks + self.waiting_cost * self.waiting
        cost += self.refusal_cost * refused
        return self.observe(), -cost, False, self.period == self.PERIODS, {"refused": refused}


class Inventory(gym.Env):
    """The lost-sales problem of Zipkin, *Old and New Methods for Lost-Sales Inventory Systems*,
    with orders of any size: a lead time of 4, Poisson demand of 5, and a penalty of 9."""

    LEAD_TIME, DEMAND, HOLDING_COST, PENALTY, PERIODS = 4, 5, 1.0, 9.0, 200
    observation_space = spaces.Box(0, np.inf, (LEAD_TIME,))
    action_space = spaces.Box(0, 15, (1,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.pipeline, self.period = [float(self.DEMAND)] * self.LEAD_TIME, 0
        return np.float32(self.pipeline), {}

    def step(self, order):
        stock, *on_order = *self.pipeline, float(order[0])
        left = stock - self.np_random.poisson(self.DEMAND)
        self.pipeline, self.period = [max(left, 0) + on_order[0], *on_order[1:]], self.period + 1
        cost = max(self.HOLDING_COST * left, -self.PENALTY * left)
        return np.float32(self.pipeline), -cost, False, self.period == self.PERIODS, {}


def always(action, observation):
    return action


def base_stock(level, pipeline):
    return np.float32([np.clip(level - pipeline.sum(), 0, 15)])


FIXED_STAFFING = [partial(always, desks) for desks in range(Queue.DESKS + 1)]
BASE_STOCK = [partial(base_stock, level) for level in range(20, 36)]

gym.register("Queue-v0", Queue)
gym.register("Inventory-v0", Inventory)
