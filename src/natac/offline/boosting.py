"""Growing boosted trees with LightGBM, and taking them out as plain arrays."""

from typing import Any, NamedTuple

import numpy as np

from natac.errors import NatacError
from natac.policies.features.forest import LEAVES, Forest

try:
    import lightgbm
except OSError as error:
    raise NatacError(
        "LightGBM needs the OpenMP library: run `apt install libgomp1` or `brew install libomp`."
    ) from error

COMMON = {
    "verbose": -1,
    "num_threads": 1,
    "deterministic": True,
    "force_col_wise": True,
    "bin_construct_sample_cnt": 10_000,
    "feature_pre_filter": False,
    "boost_from_average": False,
    "lambda_l2": 1.0,
    "feature_fraction": 0.7,
}
# These were set on the tuning tasks of benchmarks/tables.py.
QUICK = {"num_leaves": 8, "learning_rate": 0.25, "min_data_in_leaf": 20, "early_stopping_round": 5}
CAREFUL = {
    "num_leaves": LEAVES,
    "learning_rate": 0.15,
    "min_data_in_leaf": 10,
    "early_stopping_round": 12,
}
ALL_COLUMNS = CAREFUL | {"feature_fraction": 1.0}
RANDOM_CUTS = CAREFUL | {"extra_trees": True, "learning_rate": 0.2}
ALL_BINS = 5000
"""Shared among the columns, so that a narrow table gets finer cuts."""
MAX_ROUNDS = 300
FEWEST_ROWS = 40
SHIFT = 1000.0
"""LightGBM cuts right beside 0. Away from 0 it cuts half-way between values, as flags need."""


class Binned(NamedTuple):
    """Some columns of a matrix, binned once for all the trees that split them."""

    dataset: Any
    columns: np.ndarray

    @classmethod
    def of(cls, matrix: np.ndarray, columns: np.ndarray) -> "Binned":
        if not len(columns) or len(matrix) < FEWEST_ROWS:
            return cls(None, columns)
        shifted = np.add(matrix[:, columns], SHIFT, dtype=float)
        bins = {"max_bin": int(np.clip(ALL_BINS // len(columns), 63, 255))}
        dataset = lightgbm.Dataset(shifted, np.zeros(len(matrix)), params=COMMON | bins)
        return cls(dataset.construct(), columns)


def boost(
    binned: Binned,
    target: np.ndarray,
    root_weights: np.ndarray,
    held_out: np.ndarray,
    style: dict[str, Any],
    output: int,
) -> Forest:
    """Minimises Σ(target − root_weight · trees)², until the `held_out` rows gain no more."""
    counted = abs(root_weights) > 1e-3
    sides = np.flatnonzero(counted & ~held_out), np.flatnonzero(counted & held_out)
    if binned.dataset is None or len(sides[0]) < FEWEST_ROWS or not len(sides[1]):
        return Forest.blank()
    mean_weight = np.mean(root_weights[counted] ** 2)
    unit = np.sqrt(np.mean(target[counted] ** 2) / mean_weight) or 1.0

    def subset(rows: np.ndarray) -> Any:
        dataset = binned.dataset.subset(rows).construct()
        dataset.set_label(target[rows] / root_weights[rows] / unit)
        return dataset.set_weight(root_weights[rows] ** 2 / mean_weight)

    settings = COMMON | style | {"seed": int(sides[1][0])}
    training, checking = map(subset, sides)
    booster = lightgbm.train(settings, training, MAX_ROUNDS, [checking], keep_training_booster=True)
    trees = [_fields(text) for text in booster.model_to_string().split("\nTree=")[1:]]
    trees = [tree for tree in trees if len(tree["leaf_value"]) > 1]

    forest = Forest.blank(len(trees))
    forest.output[:] = output
    for n, tree in enumerate(trees):
        splits = len(tree["threshold"])
        forest.column[n, :splits] = binned.columns[tree["split_feature"].astype(int)]
        forest.threshold[n, :splits] = tree["threshold"] - SHIFT
        forest.children[n, :splits] = np.column_stack([tree["left_child"], tree["right_child"]])
        forest.value[n, : splits + 1] = unit * tree["leaf_value"]
    return forest


def _fields(text: str) -> dict[str, np.ndarray]:
    lines = dict(line.split("=") for line in text.split("\n\n")[0].splitlines()[1:])
    wanted = "split_feature", "threshold", "left_child", "right_child", "leaf_value"
    return {name: np.array(lines[name].split(), float) for name in wanted}
