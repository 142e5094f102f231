"""Corollary 2.2.1 of the off-policy paper: does the gap fall as budget^(−1/3)?

Each budget is a fit of its own, with T ∝ budget^(1/3) actor steps, K = budget/T critic steps and
α ∝ 1/K. The constants make 1M match the defaults. The default learner gets the same samples.
"""

import numpy as np

from experiments.chains import logged_walk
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
from natac.logs.columns import Columns
from natac.logs.read import open_log
from natac.offline.algorithms import nac, nac_td
from natac.offline.counts import Counts
from natac.offline.feature_choice import one_hot_features
from natac.offline.fit import SAMPLE_ROWS
from natac.offline.settings import Nac, NacTd
from natac.policies.tables.fitted import FittedPolicy
from natac.reports import plots

LABELS = {
    "mean_gap": "nac-td, averaged over iterates",
    "last_gap": "nac-td, last iterate",
    "default_gap": "nac, the default",
}


def gaps(seed, budget, iterations):
    mdp, rng = look_ahead_mdp(seed), np.random.default_rng(0)
    with open_log(logged_walk(mdp, budget, seed), Columns(continuing=True), 0) as opened:
        log = opened.log
        sample = log.sample(SAMPLE_ROWS, rng)
        statistics = Counts(log, one_hot_features(log, sample.rows.states), sample)
        paper = nac_td.iterates(statistics, log.folds, NacTd(mdp.gamma, iterations), rng)
        policies = [policy for policy, _ in paper]
        policies.append([*nac.iterates(statistics, log.folds, Nac(mdp.gamma), rng)][-1][0])
    *earlier, last, default = (
        relative_gap(mdp, FittedPolicy(policy, opened.schema).probabilities(np.arange(mdp.states)))
        for policy in policies
    )
    return np.mean([1, *earlier]), last, default  # π₀ is uniform, so its relative gap is 1.


def main():
    args, rows = arguments(__doc__), []
    for budget in (
        (3000, 100_000) if args.quick else (10**4, 10**5, 3 * 10**5, 10**6, 3 * 10**6, 10**7)
    ):
        iterations = round(budget ** (1 / 3) / 5)
        found = [gaps(seed, budget, iterations) for seed in range(1 if args.quick else 5)]
        means = dict(zip(LABELS, np.mean(found, axis=0), strict=True))
        rows.append({"budget": budget, "T": iterations} | means)

    budgets = column(rows, "budget")
    figure, (axis,) = plots.panels(size=(5.6, 4.4))
    for name, label in LABELS.items():
        draw_fitted(axis, budgets, column(rows, name), label)
    draw_claim(axis, budgets, rows[0]["mean_gap"], -1 / 3, "claimed slope, −1/3")
    axis.set(xlabel="logged steps", ylabel="gap, as a share of the uniform policy's")
    figure.legend(frameon=False, loc="outside lower center")
    fitted = {"slope": slope(budgets, column(rows, "mean_gap"))}
    publish(args.out, "off_policy_rate", [row | fitted for row in rows], figure)


if __name__ == "__main__":
    main()
