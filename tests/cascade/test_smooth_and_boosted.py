import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import make_classification, make_friedman1
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.kernel_ridge import KernelRidge
from sklearn.metrics import log_loss
from sklearn.tree import DecisionTreeRegressor

from weald import DeepForestRegressor
from weald._base.losses import SQUARED_ERROR
from weald._engine.boosting import BoostingJob, bin_table
from weald._engine.predict import sum_values
from weald._kernels.boosting.state import BoostingParameters
from weald.cascade.members import kernel_ridge

from .test_default import alone


def boost(X, y, n_levels, parameters, n_seen):
    bins, folds = bin_table(X, np.array(n_levels), 255), (np.arange(len(y)) < n_seen).astype(int)
    job = BoostingJob(
        bins=bins,
        parameters=parameters,
        loss_state=SQUARED_ERROR.kernel_state,
        targets=y[None],
        starting_values=np.zeros(1),
        weights=np.ones(len(y)),
        folds=folds,
        seeds=np.array([5]),
        max_rounds=10,
    )
    return bins, job([0])[0]


@pytest.mark.parametrize("seed", range(5))
def test_a_full_step_without_penalty_is_scikit_learns_best_first_tree(seed):
    random = np.random.RandomState(seed)
    X = random.randint(40, size=(600, 5)).astype(np.float32)
    X[random.rand(600) < 0.2, 1] = np.nan
    y = np.sin(X[:, 0] / 5) + np.nan_to_num(X[:, 1], nan=8 * seed) / 20 + 0.3 * random.randn(600)
    bins, booster = boost(X, y, [0] * 5, BoostingParameters(1.0, 12, 1e-9, 0.5, 1.0, 1.0), 600)
    expected = DecisionTreeRegressor(max_leaf_nodes=12).fit(X, y).predict(X)
    np.testing.assert_allclose(sum_values(booster.trees(bins, 0, 1), X)[:, 0], expected, atol=1e-4)


@pytest.mark.parametrize("n_levels", [3, 15, 16, 200])
def test_stored_trees_send_held_rows_where_training_did(n_levels):
    random = np.random.RandomState(n_levels)
    X = np.c_[random.randint(n_levels, size=3000), random.randn(3000, 2)].astype(np.float32)
    y = np.cos(X[:, 0]) * X[:, 1] + X[:, 0] % 2 + X[:, 2]
    X[random.rand(3000, 3) < [0.1, 0.1, 0]] = X[-20:, 2:] = np.nan
    bins, booster = boost(
        X, y.astype(float), [n_levels, 0, 0], BoostingParameters(0.3, 20, 1.0, 2.0, 0.7, 0.7), 2000
    )
    errors = sum_values(booster.trees(bins, 0, 9), X[2000:])[:, 0] - y[2000:]
    assert errors @ errors == pytest.approx(booster.losses[9], rel=1e-9)
    assert booster.losses[9] < 0.7 * booster.losses[0]


@pytest.mark.parametrize("n_classes", [2, 4])
def test_boosted_classes_are_as_good_as_scikit_learns(n_classes):
    X, y = make_classification(3000, 10, n_informative=6, n_classes=n_classes, random_state=0)
    ours, theirs = (
        log_loss(y[1000:], model.fit(X[:1000], y[:1000]).predict_proba(X[1000:]))
        for model in (alone("boosted"), HistGradientBoostingClassifier(max_iter=40, max_leaf_nodes=10))
    )
    assert ours < 1.03 * theirs


def test_boosted_numbers_are_as_good_as_scikit_learns():
    X, y = make_friedman1(2000, noise=1, random_state=0)
    ours, theirs = (
        model.fit(X[:1000], y[:1000]).score(X[1000:], y[1000:])
        for model in (alone("boosted", DeepForestRegressor), HistGradientBoostingRegressor(max_leaf_nodes=10))
    )
    assert ours > theirs - 0.005


def test_boosting_learns_the_frequent_ones_of_very_many_categories():
    random = np.random.RandomState(0)
    codes = np.where(
        random.rand(3000) < 0.7, random.randint(20, size=3000) * 37, random.randint(900, size=3000)
    )
    X, y = pd.DataFrame({"code": [f"c{code}" for code in codes]}), (codes % 74 == 0)
    assert alone("boosted").fit(X[:2000], y[:2000]).score(X[2000:], y[2000:]) > 0.99


def test_with_every_row_a_landmark_it_is_kernel_ridge_regression(monkeypatch):
    monkeypatch.setattr(kernel_ridge, "_PENALTIES", (0.5,))
    monkeypatch.setattr(kernel_ridge, "_landmarks", lambda design_matrix, *_: design_matrix.T.copy())
    X, y = make_friedman1(300, random_state=0)
    X[200:] = X[200:].clip(X[:200].min(axis=0), X[:200].max(axis=0))
    model = alone("kernel", DeepForestRegressor).fit(X[:200], y[:200])
    scaled, mean = (X - X[:200].mean(axis=0)) / X[:200].std(axis=0), y[:200].mean()
    oracle = KernelRidge(0.5, kernel="rbf", gamma=model.members_[0][0].gamma_)
    expected = oracle.fit(scaled[:200], y[:200] - mean).predict(scaled[200:]) + mean
    np.testing.assert_allclose(model.predict(X[200:]), expected, atol=1e-3)
