"""Logs in which all is drawn at random, and the true gain of any policy on them.

One random function of the columns sways both the action and the reward, so every log is
confounded, and every cause is in a column.
"""

import numpy as np
import polars as pl
from scipy.special import expit, softmax

from benchmarks.fit.known_logs import draw
from benchmarks.verdict.confounded_logs import GAMMA, real_table
from benchmarks.verdict.random_functions import random_function

REAL_TABLES = (
    ("ggplot2", "diamonds"),
    ("AER", "CPS1988"),
    ("ISLR", "Wage"),
    ("modeldata", "mlc_churn"),
    ("modeldata", "credit_data"),
    ("AER", "HealthInsurance"),
    ("Ecdat", "Computers"),
)
TEST_ROWS, TEST_EPISODES = 20_000, 4000


def log_uniform(rng, low, high):
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def synthetic_table(rng, rows=40_000):
    """Correlated columns: bell-shaped, skewed, flags and labels."""
    size = round(log_uniform(rng, 5, 30))
    shared = rng.normal(size=(rows, 2)) @ rng.normal(0, rng.uniform(0, 0.7), (2, size))
    shapes = (
        lambda x: x.round(3),
        lambda x: np.exp(0.6 * x).round(3),
        lambda x: 1 * (x > 0.3),
        lambda x: np.array([*"cadbe"])[np.digitize(x, [-1, -0.3, 0.3, 1])],
    )
    chosen = rng.choice(4, size, p=[0.7, 0.12, 0.09, 0.09])
    columns = zip(chosen, (shared + rng.normal(size=(rows, size))).T, strict=True)
    return pl.DataFrame({f"x{n}": shapes[shape](x) for n, (shape, x) in enumerate(columns)})


def as_numbers(table, rng):
    """The standardised matrix that the random functions see. Each label stands for a number."""
    columns = []
    for column in table:
        if not column.dtype.is_numeric():
            codes = column.cast(pl.String).fill_null("").rank("dense").to_numpy()
            column = pl.Series(rng.normal(size=codes.max() + 1)[codes])
        values = column.cast(float).fill_nan(None).fill_null(strategy="mean").to_numpy()
        columns.append(((values - values.mean()) / (values.std() or 1)).clip(-3, 3))
    return np.column_stack(columns)


class World:
    """Of six seeds in a row, four have one step and labels, one episodes, and one amounts."""

    def __init__(self, seed, has_effect, kinds):
        rng = np.random.default_rng([seed, has_effect])
        self._seed = rng.integers(2**32)
        self.setting = {4: "episodes", 5: "amounts"}.get(seed % 6, "labels")
        self.is_real = rng.random() < 0.4
        source = REAL_TABLES[rng.integers(len(REAL_TABLES))]
        table = real_table(*source) if self.is_real else synthetic_table(rng)
        self._table = table.rename({name: f"x{n}" for n, name in enumerate(table.columns)})
        self._numbers = as_numbers(table, rng)
        self.rows = round(log_uniform(rng, 1000, 6000))
        self._steps = int(rng.integers(3, 13)) if self.setting == "episodes" else 1
        self._ending = rng.choice([0, 0.1])
        many = round(log_uniform(rng, 3, 5 if self.setting == "episodes" else 30))
        self.actions = 2 if rng.random() < 0.55 else many
        self.has_propensities = self.setting != "amounts" and rng.random() < 0.2
        self.noise = rng.choice(["normal", "coin", "skewed"], p=[0.6, 0.2, 0.2])

        # In episodes the last column is a stock, which actions move and which then fades.
        usual = self._matrix(rng.integers(len(table), size=5000), rng.normal(size=5000))
        self._cause, self._habit, self._rest, *self._benefits = (
            random_function(rng, kinds, usual) for _ in range(5)
        )
        self._leanings = rng.permutation(np.linspace(-1, 1, self.actions))
        self._habits = rng.normal(0, 0.3, self.actions)
        self._popularity = rng.normal(0, 0.4, self.actions)
        self._selection, self._confounding = rng.uniform(0.3, 1.5), rng.uniform(0.5, 2)
        self._spread, self._jitter = log_uniform(rng, 0.5, 2), rng.uniform(0.6, 1.5)
        self._effect = has_effect * log_uniform(rng, 0.2, 1.2)
        self._loadings = rng.normal(size=(3, self.actions)) * rng.uniform(0.2, 1, (3, 1))
        self._memory, self._pushes = rng.uniform(0.3, 0.9), rng.normal(0, 0.4, self.actions)

    @property
    def options(self):
        return {"one_step": self.setting != "episodes", "amount": self.setting == "amounts"}

    def _matrix(self, people, stock):
        return np.column_stack([self._numbers[people], *[stock] * (self._steps > 1)])

    def _frame(self, people, stock):
        frame = self._table[people]
        return frame.with_columns(stock=stock.round(3)) if self._steps > 1 else frame

    def _logger(self, x):
        logits = np.outer(self._selection * self._cause(x), self._leanings) + self._popularity
        logits += np.outer(self._habit(x), self._habits)
        return 0.1 / self.actions + 0.9 * softmax(logits, axis=1)

    def _logged_amounts(self, x, rng):
        centre = 10 + self._selection * self._cause(x) + 0.3 * self._habit(x)
        return rng.normal(centre, self._jitter).round(2)

    def _mean(self, x, action, stock=0.0):
        first, second = (benefit(x) for benefit in self._benefits)
        if self.setting == "amounts":
            best = 10 + np.array([1, 1, 0.5]) * self._loadings[:, 0] @ [first**0, first, second]
            lift = -np.hypot(1, action - best)
        else:
            lift = np.vecdot(np.column_stack([first**0, first, second]), self._loadings.T[action])
        index = self._confounding * self._cause(x) + 0.5 * self._rest(x) + 0.5 * stock
        index = index + self._effect * lift
        return {"normal": index, "coin": expit(index), "skewed": np.exp(index / 3)}[self.noise]

    def _reward(self, mean, rng):
        if self.noise == "coin":
            return 1.0 * (rng.random(len(mean)) < mean)
        if self.noise == "skewed":
            return mean * rng.lognormal(-(self._spread**2) / 8, self._spread / 2, len(mean))
        return rng.normal(mean, self._spread)

    def _play(self, policy, count, rng):
        """Each step's rows, with the mean reward. No `policy` stands for the logger."""
        people, going = rng.integers(len(self._table), size=count), np.ones(count, bool)
        stock = rng.normal(size=count) * (self._steps > 1)
        for step in range(self._steps):
            x, frame = self._matrix(people, stock), self._frame(people, stock)
            if policy is None and self.setting == "amounts":
                action = self._logged_amounts(x, rng)
            else:
                shares = policy.probabilities(frame) if policy else self._logger(x)
                chosen = draw(shares.cumsum(axis=1), rng)
                action = np.array(policy.actions)[chosen] if policy else chosen
                frame = frame.with_columns(propensity=shares[np.arange(count), chosen])
            outcome = {"action": action, "reward": self._mean(x, action, stock)}
            yield frame.with_columns(episode=np.arange(count), step=step, **outcome).filter(going)
            if self._steps > 1:
                pushed = self._memory * stock + self._effect * self._pushes[action]
                stock = rng.normal(pushed, np.sqrt(1 - self._memory**2))
                going = going & (rng.random(count) > 2 * self._ending * expit(-stock))

    def log(self):
        rng = np.random.default_rng([self._seed, 0])
        log = pl.concat(self._play(None, self.rows // self._steps, rng))
        log = log.with_columns(reward=self._reward(log["reward"].to_numpy(), rng))
        unlogged = ["propensity"] * (not self.has_propensities)
        return log.drop(unlogged + ["episode", "step"] * (self._steps == 1), strict=False)

    def gain(self, policy):
        """The policy and the logger meet the same people and the same luck."""

        def value(policy):
            steps = self._play(policy, count, np.random.default_rng([self._seed, 1]))
            return sum(GAMMA**n * x["reward"].sum() for n, x in enumerate(steps)) / count

        count = TEST_EPISODES if self._steps > 1 else TEST_ROWS
        return value(policy) - value(None) if self._effect else 0.0
