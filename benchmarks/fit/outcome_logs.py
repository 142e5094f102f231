"""Real tables' columns with simulated offers: a reward, a spend and a satisfaction, all known.

Each seed draws its own table, effects and costs. Even seeds log their propensities. Odd ones have a
logging policy that follows the outcomes, and log none.
"""

from functools import cache

import numpy as np
import polars as pl
from scipy.optimize import brentq
from scipy.special import softmax

from benchmarks.verdict.confounded_logs import real_table

TABLES = [
    ("modeldata", "mlc_churn", "area_code", "account_length total_day_minutes total_eve_calls "
        "total_night_minutes total_intl_minutes"),
    ("Ecdat", "HI", "region", "experience husby whrswk kids618 kidslt6"),
    ("ggplot2", "diamonds", "cut", "carat depth table price y"),
    ("modeldata", "credit_data", "Records", "Seniority Time Age Expenses Amount"),
    ("Ecdat", "Computers", "cd", "price speed hd ads trend"),
]  # fmt: skip
ACTIONS = ["none", "letter", "visit"]
OUTCOMES = ["reward", "spend", "satisfaction"]
NOISE = 0.5
"""Of the reward and of the satisfaction, where offers move them by about 1."""
WARMTHS, TEST_ROWS = 4, 3000
SHAPES = [
    np.tanh,
    lambda z: np.sign(z) * 0.8,
    lambda z: np.sin(1.5 * z),
    lambda z: z.clip(-2, 2) / 1.3,
]


@cache
def covariates(number):
    package, item, label, numbers = TABLES[number]
    return real_table(package, item).select(label, *numbers.split()).drop_nulls()


class Offers:
    """With more than one step, offers warm a customer up, which pays later and makes visits dearer.
    The state then also holds the `warmth` and the `month`."""

    def __init__(self, seed, steps=1):
        self.seed, self.steps, rng = seed, steps, np.random.default_rng([seed, 0])
        self.table = covariates(seed // 2 % len(TABLES))
        self.label, self.has_propensities = self.table.columns[0], seed % 2 == 0
        z = self.table.drop(self.label).to_numpy().astype(float)
        z = ((z - z.mean(axis=0)) / z.std(axis=0)).clip(-3, 3)

        def wave():
            return SHAPES[rng.integers(len(SHAPES))](rng.choice([-1, 1]) * z[:, rng.integers(5)])

        base, zero = wave() + 0.5 * wave(), np.zeros(len(z))
        lifts = np.column_stack([zero, 0.4 + 0.6 * wave(), 0.8 + 0.8 * wave() + 0.4 * wave()])
        spends = np.column_stack([zero, np.exp(0.6 * wave()), 3 * np.exp(0.6 * wave())])
        moods = np.column_stack([zero, -0.3 + 0.6 * wave(), -0.8 + 0.7 * wave()])
        self._means = np.array([base[:, None] + lifts, spends, 0.5 * base[:, None] + moods])
        leaning = 0.0 if self.has_propensities else 0.6 * base[:, None] * [0, 1, 1]
        self.behaviour = softmax(np.log([0.5, 0.25, 0.25]) + leaning + 0 * lifts, axis=1)
        self.tested = rng.integers(len(z), size=TEST_ROWS) if steps > 1 else np.arange(len(z))
        self.warmths = WARMTHS if steps > 1 else 1
        # (action, warmth, next warmth): none cools, and the others warm.
        moves = [
            np.eye(self.warmths)[(np.arange(self.warmths) + x).clip(0, self.warmths - 1)]
            for x in (-1, 0, 1)
        ]
        self._moves = np.einsum("am,mwn->awn", [[0.4, 0.6, 0], [0, 0.6, 0.4], [0, 0.3, 0.7]], moves)

    def means(self, people, warmth):
        """(outcomes, people, actions)"""
        means, warmth = self._means[:, people].copy(), np.reshape(warmth, (-1, 1))
        means[0] += 0.3 * warmth
        means[1] *= 1 + 0.15 * warmth
        means[2] -= 0.1 * warmth
        return means

    def states(self, people, warmth, month):
        frame = self.table[people]
        return frame if self.steps == 1 else frame.with_columns(warmth=warmth, month=month)

    def play(self, people, policy, rng):
        """`policy` takes people, warmths and the month to probabilities."""
        warmth, parts, place = np.zeros(len(people), int), [], np.arange(len(people))
        for month in range(self.steps):
            probabilities = policy(people, warmth, month)
            action = rng.multinomial(
                1, probabilities / probabilities.sum(axis=1, keepdims=True)
            ).argmax(axis=1)
            reward, spend, mood = self.means(people, warmth)[:, place, action]
            parts.append(
                self.states(people, warmth, month).with_columns(
                    episode=place,
                    action=np.array(ACTIONS)[action],
                    reward=rng.normal(reward, NOISE),
                    spend=spend * rng.gamma(4, 1 / 4, len(people)),
                    satisfaction=rng.normal(mood, NOISE),
                    propensity=probabilities[place, action],
                )
            )
            warmth = rng.multinomial(1, self._moves[action, warmth]).argmax(axis=1)
        return pl.concat(parts)

    def logging_policy(self, people, warmth, month):
        return self.behaviour[people]

    def log(self, episodes, people=None):
        rng = np.random.default_rng([self.seed, 1])
        people = rng.integers(len(self.table), size=episodes) if people is None else people
        log = self.play(people, self.logging_policy, rng)
        return log.drop(
            *["episode"] * (self.steps == 1), *["propensity"] * (not self.has_propensities)
        )

    @property
    def options(self):
        return {"one_step": True} if self.steps == 1 else {"gamma": 1}

    def acting(self, policy):
        """A run's policy, as `play` and `values` take it."""
        order = [policy.actions.index(action) for action in ACTIONS]
        return lambda *where: policy.probabilities(self.states(*where))[:, order]

    def values(self, policy=None, weights=None):
        """(outcomes, tested people): exact totals of a policy, or else of the one that maximises
        the outcomes' sum by these `weights`."""
        people, later = self.tested, np.zeros((len(OUTCOMES), len(self.tested), self.warmths))
        for month in reversed(range(self.steps)):
            now = np.zeros_like(later)
            for warmth in range(min(self.warmths, month + 1)):
                q = self.means(people, warmth) + later @ self._moves[:, warmth].T
                if policy:
                    taken = policy(people, np.full(len(people), warmth), month)
                else:
                    taken = softmax(300 * np.tensordot(weights, q, 1), axis=1)
                now[..., warmth] = np.vecdot(q, taken)
            later = now
        return later[..., 0]

    def always(self, action):
        return lambda people, *_: np.tile(np.eye(len(ACTIONS))[action], (len(people), 1))

    def extremes(self, outcome):
        """The lowest and the highest mean that any policy gives."""
        own = np.eye(len(OUTCOMES))[outcome]
        return [self.values(weights=sign * own)[outcome].mean() for sign in (-1, 1)]

    def best_within(self, outcome, sign, level):
        """The best mean reward with sign·(the outcome's mean − level) ≤ 0, by Lagrange's price."""

        def at(price):
            return self.values(weights=np.eye(3)[0] - price * sign * np.eye(3)[outcome]).mean(
                axis=1
            )

        def excess(price):
            return sign * (at(price)[outcome] - level)

        return at(brentq(excess, 0, 100, xtol=1e-4) if excess(0) > 0 else 0)[0]
