"""Algorithm 4 under Fact E.1 and under Theorem 2.2's first two terms; QNPG under Theorem D.1.

The theorems' ξ is a maximum over all policies. Here it is over the iterates, which is smaller.
"""

import numpy as np

from experiments.common import arguments, column, publish
from natac import tabular
from natac.reports import plots
from natac.tabular import bounds

MDP = tabular.garnet(8, 3, 0.8, branching=8)
LOGGER, STEP_SIZE = MDP.uniform_policy(), np.log(3)


def main():
    args = arguments(__doc__)
    count, rng = 30 if args.quick else 1000, np.random.default_rng(0)
    coarse = np.dstack([np.ones((8, 3)), rng.normal(size=(8, 3, 11))])
    coarse /= abs(coarse).sum(axis=2).max()
    n = tabular.smallest_safe_n(MDP, LOGGER, 0.5)
    cases = {
        "Algorithm 4, one-hot": ("Fact E.1", tabular.npg(MDP, LOGGER, n, count, STEP_SIZE)),
        "Algorithm 4, 12 features": (
            "Theorem 2.2, A₁ + A₂",
            tabular.npg(MDP, LOGGER, n, count, STEP_SIZE, coarse),
        ),
        "QNPG, one-hot": ("Theorem D.1", tabular.qnpg(MDP, count, STEP_SIZE)),
        "QNPG, 12 features": ("Theorem D.1", tabular.qnpg(MDP, count, STEP_SIZE, coarse)),
    }
    figure, axes = plots.panels(2, 2, size=(4.4, 2.9))
    rows, marks = [], np.unique(np.geomspace(1, count, 10).round().astype(int))
    for axis, (case, (claim, (policies, errors))) in zip(axes, cases.items(), strict=True):
        gaps, last = (
            MDP.optimal_value() - np.array(list(map(MDP.value, policies))),
            claim == "Fact E.1",
        )
        for t in marks:
            gap = max(gaps[t], 0.0) if last else gaps[:t].mean()
            bound = (
                bounds.fact_e_1(MDP, t, STEP_SIZE)
                if last
                else bounds.theorem_d_1(MDP, t, errors[:t].max())
            )
            rows.append(
                {"case": case, "iterations": t, "gap": gap, "bound": bound, "xi": errors[:t].max()}
            )
        label = "gap of the last iterate" if last else "gap averaged over iterates"
        axis.loglog(marks, column(rows, "gap", case=case).clip(1e-8), "o-", label=label)
        axis.loglog(marks, column(rows, "bound", case=case), label=claim)
        axis.axhline(1 / (1 - MDP.gamma), color="grey", linestyle=":", label="largest possible gap")
        axis.set(title=case, xlabel="iterations")
        axis.legend(fontsize=8, edgecolor="none", framealpha=1)
    publish(args.out, "exact_actor", rows, figure)


if __name__ == "__main__":
    main()
