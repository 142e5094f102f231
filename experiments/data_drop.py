"""Does data drop lower the bias of TD on a slowly mixing chain, and where does `auto` fall?"""

import tempfile

import gymnasium as gym
import numpy as np

import natac
from experiments.chains import walk
from experiments.common import arguments, column, publish
from natac import tabular
from natac.offline.n_step_td import Windows, run_td
from natac.reports import plots

STAY, GAMMA = 0.98, 0.5
CHAIN = tabular.MDP([[[STAY, 1 - STAY]], [[1 - STAY, STAY]]], [1, 0], GAMMA)
FEATURES = np.array([[[0.4]], [[1.0]]])
POLICY = CHAIN.uniform_policy()
UPDATES, SAMPLES = 200, 12_800


def final_weight(drop, updates, rng):
    """TD(0) on one transition of every M, with the step size ∝ log H / H of Lemma 4."""
    states = walk(CHAIN, POLICY, drop * updates, rng)[0]
    here, there = states[:-1:drop], states[1::drop]
    spans = Windows(CHAIN.rewards[here, 0], np.full(updates, GAMMA), updates + np.arange(updates))
    weights, encoded = np.zeros((1, 1)), FEATURES[np.append(here, there), 0]
    step_sizes = np.full(updates, 7 * np.log(updates) / updates)
    run_td(weights, encoded, np.zeros(2 * updates, np.int64), spans, step_sizes)
    return weights.item()


def automatic_drop():
    with tempfile.TemporaryDirectory() as folder:
        run = natac.train(
            lambda: gym.wrappers.TimeLimit(CHAIN.env(), 2000),
            drop="auto",
            batch_size=16,
            workers=1,
            out=folder,
            callback=lambda row: False,
        )
    return run.result["drop"]


def main():
    args = arguments(__doc__)
    repeats, rng = 200 if args.quick else 4000, np.random.default_rng(0)
    exact = tabular.projected_fixed_point(CHAIN, POLICY, POLICY, 1, FEATURES).item()
    mixing, auto = tabular.mixing_time(CHAIN, POLICY), automatic_drop()
    rows = []
    for budget in ("updates", "samples"):
        for drop in sorted({1, 2, 4, 8, 16, 64, 128, auto}):
            updates = UPDATES if budget == "updates" else SAMPLES // drop
            errors = np.array([final_weight(drop, updates, rng) for _ in range(repeats)]) - exact
            rows.append(
                {
                    "equal": budget,
                    "drop": drop,
                    "bias": abs(errors.mean()),
                    "bias_margin": 1.96 * errors.std() / np.sqrt(repeats),
                    "rms_error": np.sqrt((errors**2).mean()),
                    "mixing_time": mixing,
                    "auto": auto,
                }
            )

    figure, axes = plots.panels(2)
    for axis, budget, size in zip(axes, ("updates", "samples"), (UPDATES, SAMPLES), strict=True):
        drop, bias, margin, rms = (
            column(rows, name, equal=budget)
            for name in ("drop", "bias", "bias_margin", "rms_error")
        )
        axis.errorbar(drop, bias, margin, marker="o", label="bias")
        axis.plot(drop, rms, "o-", label="root mean square error")
        axis.axvline(mixing, color="grey", linestyle="--", label=f"mixing time, {mixing}")
        axis.axvline(auto, color="grey", linestyle=":", label=f"--drop auto, {auto}")
        axis.set(xscale="log", ylim=0, xlabel="M", title=f"Equal {budget}: {size:,}")
    axes[0].set_ylabel(f"error of the last weight (w* = {exact:.2f})")
    axes[1].legend(frameon=False, fontsize=8)
    publish(args.out, "data_drop", rows, figure)


if __name__ == "__main__":
    main()
