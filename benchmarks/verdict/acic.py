"""`fit` and `score` on ten logs of the 2016 Atlantic Causal Inference Conference's challenge.

They have real covariates and simulated outcomes (Dorie and others, "Automated versus Do-It-Yourself
Methods for Causal Inference"). The PyPI package `causallib` ships them: install it first.
"""

import argparse
import tempfile
import warnings
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import polars as pl

import natac


def cells(result, truth):
    gain = result["gain"]
    verdict = "held back" if result["held_back"] else result["verdict"]
    return verdict, f"{gain['low']:.2f} to {gain['high']:.2f}", f"{truth:.2f}"


def main():
    argparse.ArgumentParser(description=__doc__).parse_args()
    warnings.simplefilter("ignore", natac.NatacWarning)
    folder = Path(find_spec("causallib").origin).parent / "datasets/data/acic_challenge_2016"
    x = pl.read_csv(folder / "x.csv", infer_schema_length=None)
    print(
        "| log | `fit` | its interval | true gain | `score --always 1` | its interval | true gain |"
    )
    print("|---" * 7 + "|")
    for number in range(1, 11):
        z, y0, y1, mu0, mu1 = pl.read_csv(folder / f"zymu_{number}.csv").to_numpy().T
        log = x.with_columns(action=z.astype(int), reward=np.where(z, y1, y0))
        with tempfile.TemporaryDirectory() as out:
            run = natac.fit(log, one_step=True, out=out)
        fitted = cells(run.result, np.mean((run.policy.probabilities(x)[:, 1] - z) * (mu1 - mu0)))
        scored = cells(natac.score(log, one_step=True, always=1), np.mean((1 - z) * (mu1 - mu0)))
        print(f"| {number} | {' | '.join(fitted + scored)} |", flush=True)


if __name__ == "__main__":
    main()
