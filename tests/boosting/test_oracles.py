"""The booster against a naive twin, scikit-learn, and itself by other routes."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.special import expit, softmax
from sklearn.datasets import make_classification, make_friedman1
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.metrics import log_loss
from sklearn.tree import DecisionTreeRegressor

from weald import BoostedTreesClassifier, BoostedTreesRegressor
from weald._base.dataset import Dataset
from weald._base.losses import SQUARED_ERROR
from weald._engine import boosting, predict
from weald._engine.targets import Targets
from weald._kernels.boosting.refitting import weighted_quantile
from weald.boosting.training import Folds, Settings, Trainer

RATE, L2, LEAVES, ROUNDS = 0.3, 2.0, 5, 4
TWIN = {"learning_rate": RATE, "l2_regularization": L2, "max_leaf_nodes": LEAVES, "min_samples_leaf": 1}


def naive_leaves(X, gradients, hessians):
    """Masks of a tree's leaves, grown best split first by trying every one."""

    def worth(rows):
        return gradients[rows].sum() ** 2 / (hessians[rows].sum() + L2)

    leaves = [np.ones(len(X), bool)]
    while len(leaves) < LEAVES:
        splits = [
            (i, rows & (column <= value), rows & (column > value))
            for i, rows in enumerate(leaves)
            for column in X.T
            for value in np.unique(column[rows])[:-1]
        ]
        i, left, right = max(splits, key=lambda s: worth(s[1]) + worth(s[2]) - worth(leaves[s[0]]))
        leaves[i : i + 1] = left, right
    return leaves


def naive_boost(X, start, derivatives, weights):
    raw = np.tile(start, (len(X), 1))
    for _ in range(ROUNDS):
        gradients, hessians = (weights[:, None] / weights.mean() * each for each in derivatives(raw))
        for output, (g, h) in enumerate(zip(gradients.T, hessians.T, strict=True)):
            for rows in naive_leaves(X, g, h):
                raw[rows, output] -= RATE * g[rows].sum() / (h[rows].sum() + L2)
    return raw


def coarse_table(seed):
    random = np.random.RandomState(seed)
    X = random.randint(12, size=(400, 3)).astype(float)
    return X, np.sin(X[:, 0] / 2) + X[:, 1] / 8 + 0.5 * random.randn(400), random.uniform(0.5, 2, 400)


@pytest.mark.parametrize("seed", range(3))
def test_squared_error_equals_the_naive_twin(seed):
    X, y, weights = coarse_table(seed)
    start = [np.average(y, weights=weights)]
    expected = naive_boost(X, start, lambda raw: (raw - y[:, None], np.ones_like(raw)), weights)
    model = BoostedTreesRegressor(n_estimators=ROUNDS, **TWIN).fit(X, y, weights)
    np.testing.assert_allclose(model.predict(X), expected[:, 0], atol=1e-5)


@pytest.mark.parametrize("seed", range(3))
def test_poisson_equals_the_naive_twin(seed):
    X, y, weights = coarse_table(seed)
    y = np.exp(y).round()
    mean = np.average(y, weights=weights)
    expected = naive_boost(X, [0.0], lambda raw: (np.exp(raw) - y[:, None] / mean, np.exp(raw)), weights)
    model = BoostedTreesRegressor("poisson", n_estimators=ROUNDS, **TWIN).fit(X, y, weights)
    np.testing.assert_allclose(model.predict(X), mean * np.exp(expected[:, 0]), rtol=1e-4)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_log_loss_equals_the_naive_twin(n_classes):
    X, y, weights = coarse_table(n_classes)
    y = np.digitize(y, [0.5, 1.2][: n_classes - 1])
    truth, logits = np.eye(n_classes)[y], np.log(np.bincount(y, weights))
    link, start = (expit, np.diff(logits)) if n_classes == 2 else (lambda raw: softmax(raw, axis=1), logits)
    truth = truth[:, -len(start) :]
    raw = naive_boost(X, start, lambda raw: (link(raw) - truth, link(raw) * (1 - link(raw))), weights)
    model = BoostedTreesClassifier(n_estimators=ROUNDS, **TWIN).fit(X, y, weights)
    np.testing.assert_allclose(model.predict_proba(X)[:, -len(start) :], link(raw), atol=1e-4)


@pytest.mark.parametrize("seed", range(5))
def test_a_full_step_without_penalty_is_scikit_learns_best_first_tree(seed):
    random = np.random.RandomState(seed)
    X = random.randint(40, size=(600, 5)).astype(np.float32)
    X[random.rand(600) < 0.2, 1] = np.nan
    y = np.sin(X[:, 0] / 5) + np.nan_to_num(X[:, 1], nan=8 * seed) / 20 + 0.3 * random.randn(600)
    shape = {"max_leaf_nodes": 12, "min_samples_leaf": 1 + 9 * seed, "max_depth": 7 - seed}
    model = BoostedTreesRegressor(n_estimators=1, learning_rate=1, l2_regularization=0, **shape).fit(X, y)
    expected = DecisionTreeRegressor(**shape).fit(X, y).predict(X)
    np.testing.assert_allclose(model.predict(X), expected, atol=1e-4)


@pytest.mark.parametrize("seed", range(20))
def test_weighted_quantile_is_numpys(seed):
    random = np.random.RandomState(seed)
    values, weights, level = random.randint(9, size=30) * 1.0, random.rand(30), random.rand()
    expected = np.quantile(values, level, weights=weights, method="inverted_cdf")
    assert weighted_quantile(values, weights, level * weights.sum()) == expected


def mixed_table(n_levels, n_rows=3000):
    random = np.random.RandomState(n_levels)
    X = np.c_[random.randint(n_levels, size=n_rows), random.randn(n_rows, 2)].astype(np.float32)
    y = np.cos(X[:, 0]) * X[:, 1] + X[:, 0] % 2 + X[:, 2]
    X[random.rand(n_rows, 3) < [0.1, 0.1, 0]] = X[-20:, 2:] = np.nan
    return X, y.astype(float)


@pytest.mark.parametrize("n_levels", [3, 15, 16, 40, 100])
def test_stored_trees_send_held_out_rows_where_training_did(n_levels):
    X, y = mixed_table(n_levels)
    data, folds = Dataset(X, np.array([n_levels, 0, 0]), Targets.numbers(y)), np.arange(3000) // 2000
    trainer = Trainer(data, SQUARED_ERROR, Folds(folds, [[1]]), None, 255, None)
    (booster,) = trainer.grow(Settings(max_iter=10, learning_rate=0.3, max_features=0.7), [5])
    (trees,) = trainer.trees(0, booster, 9)
    errors = predict.sum_values(trees, X[2000:]) - data.scaled_targets[2000:]
    assert (errors**2).sum() / 2 == pytest.approx(booster.losses[9, 0], rel=1e-9)
    assert booster.losses[9, 0] < 0.7 * booster.losses[0, 0]


@pytest.mark.parametrize("n_levels", [3, 30, 31, 200])
@pytest.mark.parametrize("order", "CF")
def test_a_batch_gets_the_bits_of_its_single_rows(n_levels, order):
    X, y = mixed_table(n_levels)
    model = BoostedTreesRegressor(n_estimators=20, categorical_features=[0]).fit(X, y)
    X = np.array(X[-300:], order=order)
    X[::7, 0] = 1000
    one_by_one = np.concatenate([model.predict(X[row : row + 5]) for row in range(0, 300, 5)])
    np.testing.assert_array_equal(model.predict(X), one_by_one)


@pytest.mark.parametrize("form", [sparse.csr_array, sparse.csc_matrix])
def test_a_sparse_table_gives_the_dense_ones_model(form):
    random = np.random.RandomState(0)
    X = random.randint(-9, 9, (500, 20)) * (random.rand(500, 20) < 0.3)
    y = X[:, 0] + np.abs(X[:, 1]) + random.randn(500)
    dense, stored = (BoostedTreesRegressor(n_estimators=20).fit(each, y) for each in (X, form(X)))
    np.testing.assert_array_equal(stored.predict(form(X)), dense.predict(X))


@pytest.mark.parametrize("loss", ["squared_error", "quantile", "log_loss"])
@pytest.mark.parametrize("n_estimators", [15, "auto"])
def test_threads_inside_a_tree_change_no_bit(loss, n_estimators, monkeypatch):
    monkeypatch.setattr(boosting, "SHARD_ROWS", 128)
    monkeypatch.setattr("weald.boosting.training.cpu_count", lambda: 3)
    X, y = mixed_table(20, 900)
    kind, y = (BoostedTreesClassifier, y.round() % 3) if loss == "log_loss" else (BoostedTreesRegressor, y)
    options = {"n_estimators": n_estimators, "learning_rate": 0.5, "subsample": 0.7, "random_state": 0}
    one, *more = (kind(loss, categorical_features=[0], n_jobs=n, **options).fit(X, y) for n in (1, 2, 3))
    for model in more:
        np.testing.assert_array_equal(model.ensemble_.outputs[0].values, one.ensemble_.outputs[0].values)
        assert repr(model.validation_scores_) == repr(one.validation_scores_)


@pytest.mark.parametrize("n_classes", [2, 4])
def test_classes_are_as_good_as_scikit_learns(n_classes):
    X, y = make_classification(3000, 10, n_informative=6, n_classes=n_classes, random_state=0)
    theirs = HistGradientBoostingClassifier(max_iter=40, max_leaf_nodes=10)
    ours, theirs = (
        log_loss(y[1000:], model.fit(X[:1000], y[:1000]).predict_proba(X[1000:]))
        for model in (BoostedTreesClassifier(random_state=0), theirs)
    )
    assert ours < 1.03 * theirs


@pytest.mark.parametrize("loss", ["squared_error", "absolute_error", "poisson", "gamma"])
def test_numbers_are_as_good_as_scikit_learns(loss):
    X, y = make_friedman1(2000, noise=1, random_state=0)
    ours, theirs = (
        model.fit(X[:1000], y[:1000] + 5).score(X[1000:], y[1000:] + 5)
        for model in (BoostedTreesRegressor(loss, random_state=0), HistGradientBoostingRegressor(loss))
    )
    assert ours > theirs - 0.005


def test_the_frequent_ones_of_very_many_categories_are_learned():
    random = np.random.RandomState(0)
    is_frequent = random.rand(3000) < 0.7
    codes = np.where(is_frequent, random.randint(20, size=3000) * 37, random.randint(900, size=3000))
    X, y = pd.DataFrame({"code": [f"c{code}" for code in codes]}), (codes % 74 == 0)
    assert BoostedTreesClassifier(n_estimators=30).fit(X[:2000], y[:2000]).score(X[2000:], y[2000:]) > 0.99
