"""Logs whose action is an amount, with no propensities, and the true value of any policy.

A policy here is a function from a frame of states to amounts. `task.value()` is the logger's.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache

import numpy as np
import polars as pl
from scipy.special import expit

GAMMA = 0.99


def columns(frame, *names):
    return [frame[name].to_numpy() for name in names]


def bystanders(rng, count, size):
    """Columns that go with each other, and with nothing that matters."""
    shared = rng.normal(size=count)
    return {f"x{n}": 0.6 * shared + 0.8 * rng.normal(size=count) for n in range(size)}


@dataclass(frozen=True)
class Task:
    people: Callable
    move: Callable
    """From a frame, amounts and a generator to the rewards, their means, and the next frame."""
    logger: Callable
    """From a frame and a generator to amounts."""
    rule: Callable
    """A good policy, for `score` to judge."""
    episodes: int
    steps: int = 1

    @property
    def options(self):
        return {"amount": True} | ({"one_step": True} if self.steps == 1 else {"gamma": GAMMA})

    def play(self, policy, episodes, seed):
        """The world has a stream of its own, so that all policies meet the same luck."""
        world, logger = (np.random.default_rng([*seed, stream]) for stream in range(2))
        frame = self.people(world, episodes)
        for _ in range(self.steps):
            amounts = policy(frame) if policy else self.logger(frame, logger)
            amounts = np.broadcast_to(np.asarray(amounts, float), episodes)
            rewards, means, following = self.move(frame, amounts, world)
            yield frame.with_columns(action=amounts, reward=rewards), means
            frame = following

    def log(self, seed):
        steps = [frame for frame, _ in self.play(None, self.episodes, (seed, 1))]
        if self.steps == 1:
            return steps[0]
        ids = np.arange(self.episodes)
        numbered = [x.with_columns(episode=ids, step=step) for step, x in enumerate(steps)]
        return pl.concat(numbered).sort("episode", "step")

    def value(self, policy=None, rows=60_000):
        played = self.play(policy, rows // self.steps, (0, 2))
        return float(sum(GAMMA**step * means.mean() for step, (_, means) in enumerate(played)))

    def gain(self, policy, rows=60_000):
        return self.value(policy, rows) - _logged_value(self, rows)


@cache
def _logged_value(task, rows):
    return task.value(None, rows)


COST = 8.0


def shoppers(rng, count):
    return pl.DataFrame(
        {
            "income": rng.lognormal(3.8, 0.5, count),
            "rival_price": rng.uniform(14, 30, count),
            "visits": rng.poisson(3, count),
            "season": rng.uniform(0, 1, count),
            "channel": rng.choice(["shop", "web", "app"], count),
            **bystanders(rng, count, 10),
        }
    )


def demand(frame, price):
    """Sales fall off around what such a shopper will pay."""
    income, rival, visits, season = columns(frame, "income", "rival_price", "visits", "season")
    in_shop = frame["channel"].to_numpy() == "shop"
    will_pay = 8 + 0.5 * np.minimum(rival, 26) + 5 * np.tanh(np.log(income / 45) * 2)
    will_pay += 4 * (visits > 3) * in_shop
    return (6 + 2 * np.sin(2 * np.pi * season) + 2 * in_shop) * expit((will_pay - price) / 2.5)


def sell(frame, price, rng):
    sales = demand(frame, price)
    return (price - COST) * rng.poisson(sales), (price - COST) * sales, None


def best_price(frame):
    prices = np.arange(10, 30, 0.25)
    return prices[((prices - COST) * demand(frame, prices[:, None]).T).argmax(axis=1)]


def usual_price(frame, rng):
    """Follows the rival and the season, and so goes with demand, but hardly knows the shopper."""
    income, rival, season = columns(frame, "income", "rival_price", "season")
    usual = 12 + 0.35 * rival + 1.5 * np.sin(2 * np.pi * season) + np.log(income / 45)
    return (usual + rng.normal(0, 2.5, len(frame))).clip(9, None).round(2)


def sell_regardless(frame, price, rng):
    """The price changes nothing, and only goes with what does."""
    return sell(frame, np.full(len(frame), 18.0), rng)


def patients(rng, count):
    return pl.DataFrame(
        {
            "severity": rng.gamma(6, 0.7, count),
            "in_blood": np.zeros(count),
            "weight": rng.normal(75, 14, count).clip(40, 130),
            "kidney": rng.uniform(0.3, 1, count),
            "age": rng.integers(20, 90, count),
            **bystanders(rng, count, 7),
        }
    )


def treat(frame, dose, rng):
    """The drug lingers, longer with poor kidneys. More of it heals less, and harms more."""
    severity, in_blood, weight, kidney, age = columns(frame, *frame.columns[:5])
    in_blood = in_blood * (1 - 0.7 * kidney) + dose / weight * 2
    expected = severity * (1.05 - 0.45 * in_blood / (1 + in_blood)) + 0.3
    harm = (0.25 + 0.5 * (age > 65)) * in_blood**2
    luck, noise = rng.normal(size=(2, len(frame)))
    following = frame.with_columns(severity=expected * np.exp(0.12 * luck), in_blood=in_blood)
    return -expected - harm + 0.5 * noise, -expected - harm, following


def good_dose(frame):
    severity, in_blood, weight, kidney, age = columns(frame, *frame.columns[:5])
    target = np.where(age > 65, 0.55, 0.9) * severity**0.4
    return np.maximum(target - in_blood * (1 - 0.7 * kidney), 0) * weight / 2


def usual_dose(frame, rng):
    """The sicker get more, whatever their age or kidneys. The mildest often get none."""
    severity, weight = columns(frame, "severity", "weight")
    dose = (6 + 7 * severity + 0.1 * weight) * rng.lognormal(0, 0.45, len(frame))
    return dose.round(1) * (rng.random(len(frame)) > 0.4 * expit(3 - 1.5 * severity))


def treat_regardless(frame, dose, rng):
    return treat(frame, good_dose(frame) / 2, rng)


def near(rule, spread):
    return lambda frame, rng: np.maximum(rule(frame) + rng.normal(0, spread, len(frame)), 0)


PRICE = Task(shoppers, sell, usual_price, best_price, episodes=8000)
DOSE = Task(patients, treat, usual_dose, good_dose, episodes=1500, steps=6)
TASKS = {"price": PRICE, "dose": DOSE}
NULLS = {
    "price, no effect": replace(PRICE, move=sell_regardless),
    "price, expert": replace(PRICE, logger=near(best_price, 0.4)),
    "dose, no effect": replace(DOSE, move=treat_regardless),
    "dose, expert": replace(DOSE, logger=near(good_dose, 2.0)),
}
"""No policy gains anything, or next to nothing."""
