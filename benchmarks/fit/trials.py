"""Small randomised trials in which one arm is best for all. How much of its gain does `fit` get?"""

import argparse
import tempfile
import warnings

import numpy as np
import polars as pl

import natac

STATES = {
    "8 quantities": lambda rng, rows: rng.normal(size=(rows, 8)),
    "3 flags": lambda rng, rows: rng.integers(2, size=(rows, 3)),
    "one id of 30 values": lambda rng, rows: rng.integers(30, size=(rows, 1)),
}
EFFECT = 0.3
"""In standard deviations of the noise."""


def trial(state, seed):
    """The share of the best arm's gain that natac gets, and that the highest mean reward gets."""
    rng = np.random.default_rng(seed)
    rows, arms = rng.integers(500, 1001), rng.integers(2, 5)
    x, action = STATES[state](rng, rows), rng.integers(arms, size=rows)
    reward = rng.normal(0.5 * np.sin(x[:, 0]) + EFFECT * (action == 1))
    log = pl.DataFrame(x).with_columns(action=action, reward=reward)
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(action="ignore"):
        policy = natac.fit(log, one_step=True, out=folder).policy
        share = policy.probabilities(pl.DataFrame(STATES[state](rng, 5000)))[:, 1].mean()
    picked = np.argmax(np.bincount(action, reward) / np.bincount(action)) == 1
    return (np.array([share, picked]) - 1 / arms) / (1 - 1 / arms)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--logs", type=int, default=20)
    parser.add_argument("--first-seed", type=int, default=0, help="tuning used 1000 and up")
    args = parser.parse_args()
    print("| state | natac | the arm with the highest mean |\n|---|---|---|")
    for state in STATES:
        shares = np.mean([trial(state, args.first_seed + n) for n in range(args.logs)], axis=0)
        print(f"| {state} | {shares[0]:.0%} | {shares[1]:.0%} |", flush=True)


if __name__ == "__main__":
    main()
