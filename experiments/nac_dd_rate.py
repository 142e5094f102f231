"""Theorem 1 of the NAC-DD paper: does the gap, averaged over iterates, fall as budget^(−1/2)?

Each budget T is a run of its own. K and the phase length N both grow as √T, M = 2·t_mix·⌊log₂K⌋,
H = N/M, and both inner step sizes are ∝ log H / H, equal to the defaults at the default H.
"""

import numpy as np

from experiments.common import (
    arguments,
    column,
    draw_claim,
    draw_fitted,
    look_ahead_mdp,
    publish,
    relative_gap,
    slope,
)
from experiments.theory_tools import TheoryOnMdp
from natac import tabular
from natac.online.settings import NacDdTheory
from natac.reports import plots

DEFAULTS = NacDdTheory()


def main():
    args = arguments(__doc__)
    mdps = [look_ahead_mdp(seed) for seed in range(2 if args.quick else 5)]
    times = (tabular.mixing_time, tabular.restart_mixing_time)
    mixing = max(time(mdp, mdp.uniform_policy()) for mdp in mdps for time in times)
    rows = []
    for budget in (
        (30_000, 1_000_000) if args.quick else (10**5, 3 * 10**5, 10**6, 3 * 10**6, 10**7)
    ):
        epochs = round(budget**0.5 / 20)
        drop = 2 * mixing * int(np.log2(epochs))
        blocks = round(budget / (2 * epochs * drop))
        scale = (np.log(blocks) / blocks) / (np.log(DEFAULTS.batch_size) / DEFAULTS.batch_size)
        steps = {x: scale * getattr(DEFAULTS, x) for x in ("critic_step_size", "npg_step_size")}
        theory = TheoryOnMdp(mdps[0], gamma=0.8, batch_size=blocks, drop=drop, **steps)
        gaps = np.array(
            [
                [relative_gap(mdp, policy) for policy in theory.policies(mdp, epochs, seed)]
                for seed, mdp in enumerate(mdps)
            ]
        )
        sizes = {"budget": budget, "K": epochs, "H": blocks, "M": drop}
        rows.append(sizes | {"mean_gap": gaps.mean(), "last_gap": gaps[:, -1].mean()})

    budgets, gaps = column(rows, "budget"), column(rows, "mean_gap")
    figure, (axis,) = plots.panels(size=(5.6, 3.8))
    draw_fitted(axis, budgets, gaps, "averaged over iterates")
    draw_fitted(axis, budgets, column(rows, "last_gap"), "last iterate")
    draw_claim(axis, budgets, gaps[0], -1 / 2, "claimed slope, −1/2")
    axis.set(xlabel="samples", ylabel="gap, as a share of the uniform policy's")
    axis.legend(frameon=False)
    publish(
        args.out, "nac_dd_rate", [row | {"slope": slope(budgets, gaps)} for row in rows], figure
    )


if __name__ == "__main__":
    main()
