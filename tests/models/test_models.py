"""The regressions, against closed forms and functions that are known."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import softmax

from natac.models.balancing import BalancingScores
from natac.models.design import Design
from natac.models.levels import Agreement
from natac.models.logistic import Logistic, merged_classes
from natac.models.network import Network, Tasks
from natac.models.ridge import ridge_on_all
from natac.models.stack import Examples, regress

FOLDS = np.arange(2000) % 5
X = np.random.default_rng(0).normal(size=(2000, 10))
MATRIX = np.c_[np.ones(2000), X]
NOTHING = X[:, :0]


def test_the_networks_gradient_is_that_of_its_loss():
    rng = np.random.default_rng(1)
    tasks = Tasks(np.eye(3)[rng.integers(3, size=50)], *rng.normal(size=(2, 50, 2)))
    network = Network(X[:50], tasks, FOLDS[:50], [0])
    parameters, direction = rng.normal(0, 0.2, (2, *network._parameters.shape))
    batch = X[None, :50], tasks.take(np.arange(50)[None])
    ends = [network._loss(parameters + x * direction, *batch)[0] for x in (1e-6, -1e-6)]
    slope = np.vdot(network._gradient(parameters, *batch), direction)
    assert slope == pytest.approx((ends[0] - ends[1]) / 2e-6, rel=1e-4)


def test_the_network_finds_a_bend_across_columns_that_trees_and_ridge_miss():
    truth = abs(X[:, :6] @ np.resize([1, -1], 6)) / 1.5 - 1.3
    target = np.random.default_rng(1).normal(truth, 0.5)[:, None]
    found = Network(X, Tasks(NOTHING, target, NOTHING), FOLDS, range(5))(X, FOLDS).targets
    stacked = regress(Examples.of(MATRIX, FOLDS, 5), target)(MATRIX, FOLDS)
    assert np.var(found[:, 0] - truth) < 0.05 < 0.2 < np.var(stacked[:, 0] - truth)


def test_no_score_comes_from_a_model_that_saw_its_row():
    noise = np.random.default_rng(1).normal(size=(2000, 1))
    scores = BalancingScores(Examples.of(MATRIX, FOLDS, 5), Tasks(NOTHING, noise, NOTHING), True)
    honest, seen = (
        scores(MATRIX, x).columns.T @ noise / 2000**0.5 for x in (FOLDS, (FOLDS + 1) % 5)
    )
    assert honest.max() < 4 < 8 < seen.max()


def test_logistic_regression_finds_the_propensities_among_the_open_labels():
    rng = np.random.default_rng(1)
    allowed = np.c_[np.ones((2000, 2), bool), rng.random(2000) < 0.7]
    truth = softmax(np.c_[0 * X[:, 0], 1.5 * X[:, 0], X[:, 1]] - 99 * ~allowed, axis=1)
    labels = (rng.random((2000, 1)) > truth.cumsum(axis=1)).sum(axis=1)
    tasks = Tasks(np.eye(3)[labels], X[:, :1], NOTHING)
    scores = BalancingScores(Examples.of(MATRIX, FOLDS, 5), tasks, True)(MATRIX, FOLDS)
    found = Logistic(scores, labels, np.arange(3), allowed)(scores, allowed)
    assert abs(found - truth).mean() < 0.05 < 0.15 < abs(truth.mean(axis=0) - truth).mean()
    assert not found[~allowed].any()


def test_logistic_regression_settles_on_a_rare_label_that_the_scores_nearly_separate():
    truth = softmax(np.c_[0 * X[:, 0], 8 * (X[:, 0] - 1.6)], axis=1)
    labels, anything = 1 * (np.random.default_rng(1).random(2000) < truth[:, 1]), NOTHING > 0
    tasks = Tasks(np.eye(2)[labels], X[:, :1], NOTHING)
    scores = BalancingScores(Examples.of(MATRIX, FOLDS, 5), tasks, True)(MATRIX, FOLDS)
    assert (
        abs(Logistic(scores, labels, np.arange(2), anything)(scores, anything) - truth).mean()
        < 0.02
    )


def test_rare_labels_share_a_class():
    labels = np.repeat([0, 1, 2, 3], [6, 50, 90, 6])
    assert merged_classes(labels, 4).tolist() == [2, 1, 0, 2]


def test_a_strong_block_does_not_loosen_the_penalty_on_an_idle_one():
    target, ones = np.random.default_rng(1).normal(20 * X[:, 0]), np.ones(2000)
    pooled, apart = (ridge_on_all(X, target, ones, blocks) for blocks in ((), (1,)))
    assert_allclose([pooled[0], apart[0]], 20, atol=0.1)
    assert np.linalg.norm(apart[1:]) < 0.7 * np.linalg.norm(pooled[1:])


def test_a_shops_number_is_an_id_and_an_age_is_not():
    rng = np.random.default_rng(1)
    number = rng.integers(50, size=2000)
    means = np.c_[rng.normal(size=50)[number], np.sin(number / 8), 0 * number]
    assert Agreement.of(number, rng.normal(means)).marks_an_id(4).tolist() == [True, False, False]


def test_a_levels_mean_never_holds_the_rows_own_outcome():
    rng = np.random.default_rng(1)
    shop = rng.integers(400, size=(2000, 1))

    def correlation(targets):
        column = Design(NOTHING, shop, targets, FOLDS)(NOTHING, shop, FOLDS)[:, -1]
        return np.corrcoef(column, targets[:, 0])[0, 1]

    assert correlation(X[:, :1]) < 0.05 < 0.4 < correlation(X[:, :1] + rng.normal(size=400)[shop])
