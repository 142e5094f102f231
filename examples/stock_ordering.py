"""How many cases should a shop order each evening? natac beside the best base-stock rule.

Milk keeps for four days, weekends are busy, a delivery takes two nights and costs a fee, and the
fridge holds only so much. Run: python examples/stock_ordering.py
"""

import argparse
from functools import partial

import gymnasium as gym
import numpy as np
from gymnasium import spaces

import natac

MEAN_DEMAND = (2, 2, 2, 3, 5, 7, 3)  # Cases, from Monday.
PRICE, COST, DELIVERY_FEE, STORAGE = 10, 6, 4, 0.2
SHELF_LIFE, FRIDGE, LARGEST_ORDER, DAYS = 4, 20, 12, 91


class Shop(gym.Env):
    observation_space = spaces.Dict(
        stock=spaces.Box(0, FRIDGE, (SHELF_LIFE,)),  # Oldest first.
        on_its_way=spaces.Box(0, LARGEST_ORDER, (1,)),
        weekday=spaces.Discrete(7),
    )
    action_space = spaces.Discrete(LARGEST_ORDER + 1)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.stock, self.on_its_way, self.day = [0] * (SHELF_LIFE - 1) + [3], 3, 0
        return self._observe()

    def step(self, order):
        demand, sold = int(self.np_random.poisson(MEAN_DEMAND[self.day % 7])), 0
        for age, cases in enumerate(self.stock):
            taken = min(cases, demand - sold)
            self.stock[age] -= taken
            sold += taken
        self.stock, self.on_its_way = [*self.stock[1:], self.on_its_way], order
        self.day += 1
        costs = COST * order + DELIVERY_FEE * (order > 0) + STORAGE * sum(self.stock)
        observation, info = self._observe()
        # The quarter ends but the shop goes on: that is truncation, not termination.
        return observation, PRICE * sold - costs, False, self.day == DAYS, info

    def _observe(self):
        observation = {
            "stock": np.float32(self.stock),
            "on_its_way": np.float32([self.on_its_way]),
            "weekday": self.day % 7,
        }
        room = FRIDGE - sum(self.stock) - self.on_its_way
        return observation, {"action_mask": np.arange(LARGEST_ORDER + 1) <= room}


def base_stock(level, observation, mask):
    """Order what brings the stock, and what is on its way, up to a fixed level."""
    shortfall = level - observation["stock"].sum() - observation["on_its_way"][0]
    return int(np.clip(shortfall, 0, mask.sum() - 1))


def profits(act, seeds):
    shop, totals = Shop(), np.zeros(len(seeds))
    for quarter, seed in enumerate(seeds):
        observation, info = shop.reset(seed=seed)
        for _ in range(DAYS):
            observation, profit, _, _, info = shop.step(act(observation, mask=info["action_mask"]))
            totals[quarter] += profit
    return totals


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", default="300k")
    run = natac.train(Shop, steps=parser.parse_args().steps, gamma=0.9)

    rules = {level: partial(base_stock, level) for level in range(FRIDGE + 1)}
    level = max(rules, key=lambda level: profits(rules[level], range(1000, 1050)).mean())
    by_rule, by_natac = (profits(act, range(100)) for act in (rules[level], run.policy.act))
    gain = by_natac - by_rule
    print("Mean profit in the same 100 fresh quarters:")
    print(f"  best base-stock rule (up to {level} cases): {by_rule.mean():.0f}")
    print(f"  natac: {by_natac.mean():.0f}")
    print(f"  gain: {gain.mean():+.0f} ± {1.96 * gain.std(ddof=1) / len(gain) ** 0.5:.0f}")
    print(f"Report: {natac.report(run, out=run.path / 'report.html')}")


if __name__ == "__main__":
    main()
