"""Theorems 2.1 and A.2 of the off-policy paper: the error floor of a constant step size, and the
decay under diminishing ones. The MDP is small enough for a safe n to be practical."""

import numpy as np

from experiments.common import arguments, column, draw_claim, draw_fitted, publish
from experiments.td_tools import td_iterates
from natac import tabular
from natac.reports import plots
from natac.tabular import bounds

MDP = tabular.garnet(2, 2, 0.5)
TARGET, FEATURES = np.array([[0.7, 0.3], [0.4, 0.6]]), np.eye(4).reshape(2, 2, 4)
CONTRACTION = 0.5
N = tabular.smallest_safe_n(MDP, MDP.uniform_policy(), CONTRACTION)
SETUP = bounds.Sampled(MDP, MDP.uniform_policy(), N, CONTRACTION)


def squared_errors(step_sizes, seeds, marks=None):
    runs = [td_iterates(MDP, TARGET, FEATURES, N, step_sizes, seed, marks) for seed in range(seeds)]
    return ((np.array(runs) - MDP.q(TARGET).ravel()) ** 2).sum(axis=2).mean(axis=0)


def main():
    args = arguments(__doc__)
    steps, seeds = (100_000, 4) if args.quick else (1_000_000, 20)
    limit, rows = bounds.largest_step_size(SETUP, TARGET), []
    for size in (3e-3, 1e-2, 3e-2) if args.quick else (3e-4, 1e-3, 3e-3, 1e-2, 3e-2, 1e-1):
        error = squared_errors(np.full(steps, size), seeds // 4)[50:].mean()
        bound = bounds.theorem_2_1(SETUP, TARGET, size, steps)
        rows.append(
            {"power": 0.0, "step_size": size, "steps": steps, "error": error, "bound": bound}
        )
    marks = np.geomspace(steps / 100, steps, 5).round().astype(int)
    for power, size, offset in ((0.5, 0.5, 100), (0.75, 3.0, 100), (1.0, 30.0, 300)):
        errors = squared_errors(size / (np.arange(steps) + offset) ** power, seeds, marks)
        for mark, error in zip(marks, errors, strict=True):
            bound = bounds.theorem_a_2(SETUP, TARGET, size, offset, power, mark)
            rows.append(
                {"power": power, "step_size": size, "steps": mark, "error": error, "bound": bound}
            )

    figure, (floor, decay) = plots.panels(2)
    sizes, errors = (column(rows, name, power=0.0) for name in ("step_size", "error"))
    draw_fitted(floor, sizes, errors, "measured")
    draw_fitted(floor, sizes, column(rows, "bound", power=0.0), "Theorem 2.1")
    draw_claim(floor, sizes, errors[0], 1, "slope 1")
    floor.set(xlabel="constant step size α", ylabel="E‖w − w*‖²", title=f"The floor, at n = {N}")
    for power in (0.5, 0.75, 1.0):
        draw_fitted(decay, marks, column(rows, "error", power=power), f"η = {power}")
    decay.set(xlabel="steps k", title="Step sizes α/(k + h)^η")
    for axis in (floor, decay):
        axis.legend(frameon=False, fontsize=8)
    publish(args.out, "step_sizes", [row | {"largest_allowed": limit} for row in rows], figure)


if __name__ == "__main__":
    main()
