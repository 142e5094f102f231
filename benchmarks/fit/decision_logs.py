"""Logs of single decisions whose true effects are known, for limits and for small trees.

Action 0 does nothing, and action 1 is the one that is limited.
"""

import numpy as np
from scipy.special import expit, softmax

from benchmarks.verdict.confounded_logs import (
    Decisions,
    coin,
    columns,
    diamonds,
    either,
    job_seekers,
    normal_columns,
    real_table,
    resampled,
    scaled,
)


def customers(rng, rows):
    plan = rng.choice(["Basic", "Plus", "Pro", "Team"], rows, p=[0.4, 0.3, 0.2, 0.1])
    return normal_columns(rng, rows, 20).with_columns(plan=plan)


def at_random(actions):
    return lambda frame: np.full((len(frame), actions), 1 / actions)


def task(people, base, lifts, logger, **details):
    def means(frame):
        return base(frame)[:, None] + np.column_stack([np.zeros(len(frame)), *lifts(frame)])

    return Decisions(people, means, logger, rule=None, **details)


def spending(frame):
    first, fourth, fifth = columns(frame, "x0", "x3", "x4")
    return first + np.sin(2 * fourth) + 0.5 * fifth


def calls(confounded=False):
    """A smooth effect. The confounded logger calls big spenders, and shuns those who gain most."""

    def lifts(frame):
        second, third, plan = columns(frame, "x1", "x2", "plan")
        return [0.4 + 0.6 * second + 0.3 * third + 0.5 * (plan == "Pro")]

    def logger(frame):
        return either(0.03 + 0.94 * expit(spending(frame) - frame["x1"].to_numpy() - 0.5))

    return task(customers, spending, lifts, logger if confounded else at_random(2))


def crossed():
    """Two columns that matter only together, and a third that matters a little by itself."""

    def lifts(frame):
        second, third, sixth = columns(frame, "x1", "x2", "x5")
        return [np.where((second > 0.2) == (third > -0.3), 0.8, -0.8) + 0.3 * sixth]

    return task(customers, spending, lifts, at_random(2), propensities=True)


def steps():
    """The best policy is itself a small tree, which a greedy search can find."""

    def lifts(frame):
        second, third, sixth = columns(frame, "x1", "x2", "x5")
        first_pays = np.where(second > 0.37, third < 0.83, sixth > 1.12)
        return [np.where(first_pays, 1.0, -1.0)]

    return task(customers, spending, lifts, at_random(2), propensities=True)


def three_offers():
    def lifts(frame):
        second, third, plan = columns(frame, "x1", "x2", "plan")
        return [0.3 + second * (third > -0.5), np.isin(plan, ["Plus", "Team"]) - 0.5 - 0.3 * second]

    def logger(frame):
        return softmax(np.outer(spending(frame), [-0.5, 0.5, 0]), axis=1)

    return task(customers, spending, lifts, logger)


def faint():
    """A purchase that an e-mail makes a little likelier."""

    def lifts(frame):
        second, plan = columns(frame, "x1", "plan")
        return [0.06 * np.tanh(second) + 0.01, 0.08 * (plan == "Basic") - 0.03]

    def base(frame):
        return 0.1 + 0.2 * expit(spending(frame))

    return task(customers, base, lifts, at_random(3), noise=coin, propensities=True, rows=20_000)


def churn():
    """A telephone company's customers. Those who complain get the calls."""
    table = real_table("modeldata", "mlc_churn").drop("churn")

    def traits(frame):
        return scaled(frame, table, "total_day_minutes", "number_customer_service_calls")

    def lifts(frame):
        minutes, complaints = traits(frame)
        abroad = frame["international_plan"].to_numpy() == "yes"
        return [0.8 * np.maximum(minutes, -0.5) + 1.2 * abroad - 0.2 * complaints]

    def logger(frame):
        return either(0.05 + 0.9 * expit(1.2 * traits(frame)[1] - 0.5))

    return task(resampled(table), lambda frame: -traits(frame)[1], lifts, logger)


def wages():
    """A course that pays for the young and the schooled, and a grant for some regions."""
    table = real_table("AER", "CPS1988")

    def lifts(frame):
        education, experience = scaled(frame, table, "education", "experience")
        far = np.isin(frame["region"].to_numpy(), ["south", "west"])
        return [1.5 * expit(2 * education - 2 * experience) - 0.4, 0.6 * far - 0.3]

    def base(frame):
        return np.log(frame["wage"].to_numpy())

    def logger(frame):
        return softmax(np.outer(base(frame) - 6, [0.7, -0.7, 0]), axis=1)

    return task(resampled(table), base, lifts, logger)


TUNED = {
    "calls": calls,
    "calls, confounded": lambda: calls(confounded=True),
    "crossed": crossed,
    "steps": steps,
    "three offers": three_offers,
    "faint": faint,
}
HELD_OUT = {"churn": churn, "wages": wages, "job seekers": job_seekers, "diamonds": diamonds}
"""Nothing in limits or trees was chosen by these."""
TASKS = TUNED | HELD_OUT
