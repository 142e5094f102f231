"""Growing boosted trees with LightGBM, and taking them out as plain arrays."""

from typing import Any, NamedTuple

import numpy as np

from natac.errors import NatacError
from natac.models.forest import LEAVES, Forest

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


class Style(NamedTuple):
    settings: dict[str, Any]
    patience: int
    """Rounds with no gain on the held-out rows. With 0, those rows are not looked at."""
    rounds: int = 300


# These were set on the tuning tasks of benchmarks/fit/tables.py.
QUICK = Style({"num_leaves": 8, "learning_rate": 0.25, "min_data_in_leaf": 20}, patience=5)
CAREFUL = Style({"num_leaves": LEAVES, "learning_rate": 0.15, "min_data_in_leaf": 10}, patience=12)
ALL_COLUMNS = CAREFUL._replace(settings=CAREFUL.settings | {"feature_fraction": 1.0})
RANDOM_CUTS = CAREFUL._replace(
    settings=CAREFUL.settings | {"extra_trees": True, "learning_rate": 0.2}
)
PROBE = QUICK._replace(patience=0, rounds=6)
ALL_BINS = 5000
"""Shared among the columns, so that a narrow table gets finer cuts."""
KEPT_SPLITS = 5
FEWEST_ROWS = 40
SHIFT = 1000.0
"""LightGBM cuts right beside 0. Away from 0 it cuts half-way between values, as flags need."""


class Binned(NamedTuple):
    """Some columns of a matrix, binned once for all the trees that split them."""

    dataset: Any
    columns: np.ndarray
    rows: np.ndarray
    """Those of the dataset that are in use."""
    splits: dict[bytes, tuple[Any, ...]]

    @classmethod
    def of(cls, matrix: np.ndarray, columns: np.ndarray) -> "Binned":
        if not len(columns) or len(matrix) < FEWEST_ROWS:
            return cls(None, columns, np.arange(len(matrix)), {})
        shifted = np.add(matrix[:, columns], SHIFT, dtype=float)
        bins = {"max_bin": int(np.clip(ALL_BINS // len(columns), 63, 255))}
        dataset = lightgbm.Dataset(shifted, np.zeros(len(matrix)), params=COMMON | bins)
        return cls(dataset.construct(), columns, np.arange(len(matrix)), {})

    def split(self, *sides: np.ndarray) -> tuple[Any, ...]:
        """A dataset for each side. The latest few are kept, as many targets share their folds."""
        rows = [self.rows[side] for side in sides]
        key = b"|".join(x.tobytes() for x in rows)
        if key not in self.splits:
            if len(self.splits) >= KEPT_SPLITS:
                del self.splits[next(iter(self.splits))]
            self.splits[key] = tuple(self.dataset.subset(x.tolist()).construct() for x in rows)
        return self.splits[key]


def boost(
    binned: Binned,
    target: np.ndarray,
    root_weights: np.ndarray,
    held_out: np.ndarray,
    style: Style,
    output: int,
) -> Forest:
    """Minimises Σ(target − root_weight · trees)², until the `held_out` rows gain no more."""
    counted = abs(root_weights) > 1e-3
    sides = np.flatnonzero(counted & ~held_out), np.flatnonzero(counted & held_out)
    if binned.dataset is None or len(sides[0]) < FEWEST_ROWS or not len(sides[1]):
        return Forest.blank()
    mean_weight = np.mean(root_weights[counted] ** 2)
    unit = np.sqrt(np.mean(target[counted] ** 2) / mean_weight) or 1.0

    training, checking = binned.split(*sides)
    for dataset, rows in zip((training, checking), sides, strict=True):
        dataset.set_field("label", target[rows] / root_weights[rows] / unit)
        dataset.set_field("weight", root_weights[rows] ** 2 / mean_weight)

    # Not `lightgbm.train`, whose set-up takes longer than these few small trees do.
    settings = {**COMMON, **style.settings, "seed": int(sides[1][0])}
    booster = lightgbm.Booster(settings, training).add_valid(checking, "held out")
    losses: list[float] = []
    while len(losses) < style.rounds and not booster.update():
        losses.append(booster.eval_valid()[0][2] if style.patience else -len(losses))
        if len(losses) - np.argmin(losses) > style.patience > 0:
            break
    text = booster.model_to_string(num_iteration=int(np.argmin(losses or [0])) + 1)
    trees = [_fields(x) for x in text.split("\nTree=")[1:]]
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
