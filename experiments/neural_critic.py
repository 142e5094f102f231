"""Lemmas 4 and 5 of the NAC-DD paper: the critic's error and bias against H and against width.

The minimiser ζ* is not unique, so both are measured on (1 − γ)·Q, weighted by d^π. Repeats share
ζ₀, as the lemmas condition on it. The squared bias has the repeats' own noise taken out.
"""

import jax
import numpy as np

from experiments.chains import walk
from experiments.common import arguments, column, draw_claim, draw_fitted, publish
from natac import tabular
from natac.online.critics.projected_td import QNetwork, Transitions
from natac.reports import plots

MDP = tabular.garnet(4, 2, 0.5, branching=4)
POLICY, DROP = MDP.uniform_policy(), 5
PAIRS = np.eye(MDP.rewards.size, dtype=np.float32)


def transitions(blocks, rng):
    states, actions = walk(MDP, POLICY, blocks * DROP, rng)
    pair = states * MDP.actions + actions
    here, there = pair[:-1:DROP], pair[1::DROP]
    rewards = np.float32((1 - MDP.gamma) * MDP.rewards.ravel()[here])
    return Transitions(PAIRS[here], rewards, np.full(blocks, MDP.gamma, np.float32), PAIRS[there])


def measure(blocks, width, repeats):
    rng, network = np.random.default_rng(0), QNetwork(len(PAIRS), (width, width))
    start = network.init(rng)

    @jax.jit
    def learn(samples):
        step_size = 30 * np.log(blocks) / blocks / network.mean_squared_gradient(start, PAIRS)
        learned = network.projected_td(start, samples, step_size, radius=100)[0]
        return network(learned.weights, learned.signs, PAIRS)

    estimates = np.array([learn(transitions(blocks, rng)) for _ in range(repeats)], float)
    errors = estimates - (1 - MDP.gamma) * MDP.q(POLICY).ravel()
    weights = (tabular.stationary_distribution(MDP, POLICY)[:, None] * POLICY).ravel()
    noise = weights @ errors.var(axis=0, ddof=1) / repeats
    return {
        "H": blocks,
        "width": width,
        "squared_error": weights @ (errors**2).mean(axis=0),
        "squared_bias": weights @ errors.mean(axis=0) ** 2 - noise,
        "bias_resolution": noise,
    }


def main():
    args = arguments(__doc__)
    repeats = 8 if args.quick else 48
    sweeps = {
        "H": [
            (blocks, 32)
            for blocks in ((250, 4000) if args.quick else (250, 500, 1000, 2000, 4000, 16_000))
        ],
        "width": [
            (2000, width) for width in ((2, 16) if args.quick else (2, 4, 8, 16, 32, 64, 128))
        ],
    }
    rows = [
        {"against": name} | measure(*size, repeats)
        for name, sizes in sweeps.items()
        for size in sizes
    ]

    figure, axes = plots.panels(2)
    for axis, name, power in zip(axes, sweeps, (-1, -0.5), strict=True):
        x, error, bias, resolution = (
            column(rows, key, against=name)
            for key in (name, "squared_error", "squared_bias", "bias_resolution")
        )
        draw_fitted(axis, x, error, "squared error")
        seen = bias > 2 * resolution
        axis.plot(x[seen], bias[seen], "o", color=plots.COLOURS[1], label="squared bias")
        axis.plot(
            x[~seen],
            2 * resolution[~seen],
            "v",
            color=plots.COLOURS[1],
            mfc="none",
            label="bias too small to resolve",
        )
        draw_claim(axis, x, error[0], power, f"Lemma 4's slope, {power}")
        axis.set_xlabel("H, at width 32" if name == "H" else "width, at H = 2,000")
        axis.legend(frameon=False, fontsize=8)
    publish(args.out, "neural_critic", rows, figure)


if __name__ == "__main__":
    main()
