"""Real tables as randomised logs: the action guesses a row's class, and earns 1 if it is right.

A log draws its rows from 70% of the table, and a policy is valued on the other 30%.
"""

from dataclasses import dataclass

import numpy as np
import polars as pl

from benchmarks.verdict.confounded_logs import real_table

LOG_ROWS = 10_000
TEST_ROWS = 10_000


@dataclass
class Guessing:
    states: pl.DataFrame
    classes: np.ndarray

    @classmethod
    def of(cls, table, label, dropped=()):
        table = table.drop_nulls(label)
        classes = np.unique(table[label].to_numpy(), return_inverse=True)[1]
        return cls(table.drop(label, "rownames", *dropped, strict=False), classes)

    @property
    def actions(self):
        return int(self.classes.max()) + 1

    def _split(self, seed):
        order = np.random.default_rng([seed, 0]).permutation(len(self.classes))
        return np.split(order, [int(0.7 * len(order))])

    def log(self, seed, rows=LOG_ROWS):
        rng, drawn = np.random.default_rng([seed, 1]), self._split(seed)[0][:rows]
        action = rng.integers(self.actions, size=len(drawn))
        reward = 1.0 * (action == self.classes[drawn])
        return self.states[drawn].with_columns(
            action=action, reward=reward, propensity=1 / self.actions
        )

    def value(self, policy, seed):
        """`policy` takes a frame to probabilities (rows, actions)."""
        tested = self._split(seed)[1][:TEST_ROWS]
        shares = policy(self.states[tested])
        return float(shares[np.arange(len(tested)), self.classes[tested]].mean())


def digits():
    from sklearn.datasets import load_digits

    pixels, label = load_digits(return_X_y=True)
    names = [f"pixel_{n}" for n in range(pixels.shape[1])]
    return Guessing.of(pl.DataFrame(pixels, names).with_columns(digit=label), "digit")


def table(package, item, label, *dropped):
    return lambda: Guessing.of(real_table(package, item), label, dropped)


TUNED = {
    "digits": digits,
    "diamonds": table("ggplot2", "diamonds", "cut"),
    "churn": table("modeldata", "mlc_churn", "churn"),
    "computing jobs": table("modeldata", "hpc_data", "class"),
    "working wives": table("Ecdat", "HI", "education", "wght"),
    "storms": table("dplyr", "storms", "status", "name"),
    "credit": table("modeldata", "credit_data", "Status"),
    "loan grades": table(
        "openintro", "loans_full_schema", "grade", "sub_grade", "interest_rate", "emp_title"
    ),
}
HELD_OUT = {
    "hotel bookings": table("modeldata", "hotel_rates", "market_segment", "arrival_date"),
    "computers": table("Ecdat", "Computers", "screen"),
    "crashes": table("DAAG", "nassCDS", "dvcat", "caseid"),
}
"""Chosen after the learner's constants were set."""
