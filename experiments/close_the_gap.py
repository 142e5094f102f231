"""Both papers' algorithms with default settings, through `natac.train` and `natac.fit`: the share
of the gap between the uniform policy and the optimum that each closes in 1M steps."""

import tempfile

import gymnasium as gym
import numpy as np

import natac
from experiments.chains import logged_walk
from experiments.common import arguments, column, look_ahead_mdp, publish, relative_gap
from natac.reports import plots


def closed(seed, steps):
    mdp = look_ahead_mdp(seed)
    with tempfile.TemporaryDirectory() as folder:
        options = {"gamma": mdp.gamma, "out": folder, "overwrite": True}
        runs = {
            # The limit is for the closing evaluation. The chain mixes in a few steps.
            "nac-dd-theory": natac.train(
                lambda: gym.wrappers.TimeLimit(mdp.env(), 1000),
                algo="nac-dd-theory",
                keep="last",
                steps=steps,
                **options,
            ),
            "nac-td": natac.fit(
                logged_walk(mdp, steps, seed), algo="nac-td", continuing=True, **options
            ),
        }
    states = np.arange(mdp.states)
    return {
        name: 1 - relative_gap(mdp, run.policy.probabilities(states)) for name, run in runs.items()
    }


def main():
    args = arguments(__doc__)
    seeds, steps = (1, 100_000) if args.quick else (5, 1_000_000)
    rows = [{"mdp": seed} | closed(seed, steps) for seed in range(seeds)]
    figure, (axis,) = plots.panels(size=(5.6, 3.4))
    for shift, algo in ((-0.2, "nac-dd-theory"), (0.2, "nac-td")):
        shares = column(rows, algo)
        axis.bar(np.arange(seeds) + shift, shares, 0.4, label=f"{algo}: mean {shares.mean():.1%}")
    axis.set(xlabel="MDP", ylabel="share of the gap closed", ylim=(0, 1))
    figure.legend(frameon=False, loc="outside upper center", ncols=2)
    publish(args.out, "close_the_gap", rows, figure)


if __name__ == "__main__":
    main()
