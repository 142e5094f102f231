"""Fit EconML's DRPolicyTree to each log in two set-ups, and print its actions for the new rows.

Both give it its models, since its own search among them takes about a minute a log.
"""

import json
import sys

import numpy as np
from econml.policy import DRPolicyTree
from lightgbm import LGBMClassifier, LGBMRegressor
from sklearn.dummy import DummyClassifier
from sklearn.linear_model import LogisticRegression, RidgeCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

BOOSTED = {"n_estimators": 150, "learning_rate": 0.07, "num_leaves": 12, "verbose": -1}
MODELS = {
    "linear": (
        make_pipeline(StandardScaler(), RidgeCV([1, 10, 100, 1000])),
        make_pipeline(StandardScaler(), LogisticRegression()),
    ),
    "boosted": (
        LGBMRegressor(**BOOSTED),
        LGBMClassifier(**BOOSTED | {"n_estimators": 60, "num_leaves": 6}),
    ),
}
# An honest tree, the default, would choose its splits on only half of the rows.
TREE = {"honest": False, "min_samples_leaf": 50, "min_propensity": 0.01, "cv": 3}


def actions(path, depth, set_up):
    log, (outcome, logger) = np.load(path), MODELS[set_up]
    logger = DummyClassifier() if log["randomised"] else logger
    tree = DRPolicyTree(
        model_regression=outcome, model_propensity=logger, max_depth=depth, random_state=0, **TREE
    )
    tree.fit(log["reward"], log["action"], X=log["states"])
    return tree.predict(log["new_states"]).tolist()


if __name__ == "__main__":
    job = json.loads(sys.argv[1])
    print(json.dumps([{x: actions(path, job["depth"], x) for x in MODELS} for path in job["logs"]]))
