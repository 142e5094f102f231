"""The deadly triad: the off-policy critic's error against its lookahead n."""

import numpy as np

from experiments.common import arguments, column, publish
from experiments.td_tools import TRIAD, TRIAD_FEATURES, TRIAD_TARGET, td_iterates
from natac import tabular
from natac.reports import plots
from natac.tabular.projected import mean_update

STEPS, STEP_SIZE = 900_000, 2e-4


def main():
    args = arguments(__doc__)
    logger, rows = TRIAD.uniform_policy(), []
    safe = tabular.smallest_safe_n(TRIAD, logger)
    for n in (1, 4, 7) if args.quick else range(1, 15):
        exact = tabular.projected_fixed_point(TRIAD, TRIAD_TARGET, logger, n, TRIAD_FEATURES).item()
        pull = mean_update(TRIAD, TRIAD_TARGET, logger, n, TRIAD_FEATURES)[0].item()
        errors = [
            abs(
                td_iterates(
                    TRIAD, TRIAD_TARGET, TRIAD_FEATURES, n, np.full(STEPS, STEP_SIZE), seed
                )[50:]
                - exact
            ).mean()
            for seed in range(1 if args.quick else 9)
        ]
        noiseless = exact * (1 - STEP_SIZE * pull) ** np.linspace(STEPS / 2, STEPS)
        rows.append(
            {
                "n": n,
                "error": float(np.median(errors)),
                "error_without_noise": float(noiseless.mean()),
                "stable_in_the_mean": pull > 0,
                "smallest_safe_n": safe,
            }
        )

    figure, (axis,) = plots.panels(size=(5.6, 3.8))
    stable = min(row["n"] for row in rows if row["stable_in_the_mean"])
    axis.semilogy(column(rows, "n"), column(rows, "error"), "o-", label="Algorithm 1, median seed")
    axis.axvline(stable, color="grey", linestyle=":", label=f"first stable n, {stable}")
    axis.axvline(safe, color="grey", linestyle="--", label=f"smallest safe n, {safe}")
    axis.set(xlabel="n", ylabel="mean |w − w*| over the second half")
    axis.legend(frameon=False)
    publish(args.out, "deadly_triad", rows, figure)


if __name__ == "__main__":
    main()
