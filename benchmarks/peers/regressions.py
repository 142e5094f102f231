"""What a data scientist would write: regress the reward, and take the best action.

Each comes with one model for each action, and LightGBM also with the action as a column.
"""

import numpy as np
import pandas as pd
from lightgbm import LGBMRegressor
from sklearn.impute import SimpleImputer
from sklearn.linear_model import Ridge, RidgeCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

SWEEPS = 8


def lightgbm():
    return LGBMRegressor(verbose=-1, n_jobs=1)


def ridge():
    alphas = np.logspace(-1, 4, 11)
    return make_pipeline(SimpleImputer(keep_empty_features=True), StandardScaler(), RidgeCV(alphas))


def plain_ridge():
    return make_pipeline(SimpleImputer(keep_empty_features=True), Ridge())


def encoder(states):
    """A function from a frame to a matrix, with a flag for each category."""

    def flagged(frame):
        return pd.get_dummies(pd.DataFrame(frame.select(states.columns).to_dict(as_series=False)))

    names = flagged(states).columns
    return lambda frame: flagged(frame).reindex(columns=names, fill_value=0).to_numpy(float)


def by_action(model):
    def fit(matrix, action, target):
        actions = range(action.max() + 1)
        models = [model().fit(matrix[action == x], target[action == x]) for x in actions]
        return lambda new: np.column_stack([own.predict(new) for own in models])

    return fit


def with_action_as_column(matrix, action, target):
    model = lightgbm().fit(np.c_[action, matrix], target, categorical_feature=[0])
    return lambda new: np.column_stack(
        [model.predict(np.c_[np.full(len(new), x), new]) for x in range(action.max() + 1)]
    )


PEERS = {
    "ridge": by_action(ridge),
    "plain ridge": by_action(plain_ridge),
    "LightGBM": by_action(lightgbm),
    "LightGBM, one model": with_action_as_column,
}


def greedy_policy(fit, log, gamma=0.99):
    """By fitted Q iteration, if the log has episodes. Gives a function to probabilities."""
    log = log.sort("episode", "step") if "episode" in log.columns else log
    encode = encoder(log.drop("episode", "step", "action", "reward", "propensity", strict=False))
    matrix, action, reward = encode(log), log["action"].to_numpy(), log["reward"].to_numpy()
    q = fit(matrix, action, reward)
    if "episode" in log.columns:
        linked = log["episode"].eq_missing(log["episode"].shift(-1)).to_numpy()
        for _ in range(SWEEPS - 1):
            q = fit(matrix, action, reward + gamma * linked * np.roll(q(matrix).max(axis=1), -1))
    return lambda frame: np.eye(action.max() + 1)[q(encode(frame)).argmax(axis=1)]
