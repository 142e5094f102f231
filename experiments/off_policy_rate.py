"""Corollary 2.2.1 of the off-policy paper: does the gap fall as budget^(−1/3)?

Each budget is a fit of its own, with T ∝ budget^(1/3) actor steps, K = budget/T critic steps and
α ∝ 1/K. The constants make 1M match the defaults. The default learner gets the same samples.
"""

import tempfile

import numpy as np

import natac
from experiments.chains import uniform_log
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
from natac.runs import plots


def gap(mdp, log, **options):
    with tempfile.TemporaryDirectory() as folder:
        run = natac.fit(log, continuing=True, gamma=mdp.gamma, out=folder, **options)
    return relative_gap(mdp, run.policy.probabilities(np.arange(mdp.states)))


def main():
    args = arguments(__doc__)
    mdps, rows = [look_ahead_mdp(seed) for seed in range(1 if args.quick else 5)], []
    for budget in (
        (3000, 100_000) if args.quick else (3000, 10**4, 3 * 10**4, 10**5, 3 * 10**5, 10**6)
    ):
        iterations = round(budget ** (1 / 3) / 5)
        logs = [(mdp, uniform_log(mdp, budget, seed)) for seed, mdp in enumerate(mdps)]
        paper = np.mean([gap(*pair, algo="nac-td", iterations=iterations) for pair in logs])
        default = np.mean([gap(*pair) for pair in logs])
        rows.append({"budget": budget, "T": iterations, "nac-td": paper, "nac": default})

    budgets = column(rows, "budget")
    figure, (axis,) = plots.panels(size=(5.6, 3.8))
    for algo in ("nac-td", "nac"):
        draw_fitted(axis, budgets, column(rows, algo), algo)
    draw_claim(axis, budgets, rows[0]["nac-td"], -1 / 3, "claimed slope, −1/3")
    axis.set(xlabel="logged steps", ylabel="gap, as a share of the uniform policy's")
    axis.legend(frameon=False)
    fitted = {"slope": slope(budgets, column(rows, "nac-td"))}
    publish(args.out, "off_policy_rate", [row | fitted for row in rows], figure)


if __name__ == "__main__":
    main()
