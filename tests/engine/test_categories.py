"""Categorical columns through every tree and forest."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
import sklearn.tree
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import is_classifier

import weald

KINDS = ("DecisionTree", "ExtraTree", "RandomForest", "ExtraTrees")
CRITERIA = {"Classifier": ("gini", "entropy"), "Regressor": ("squared_error", "absolute_error", "poisson")}
CASES = [(kind + task, name) for kind in KINDS for task, names in CRITERIA.items() for name in names]


def labels(codes):
    return np.char.add("level ", codes.astype(str)).astype(object)


def table(n_rows=400, n_levels=12, n_classes=3, seed=0):
    random = np.random.default_rng(seed)
    codes = random.integers(n_levels, size=n_rows)
    X = pd.DataFrame(
        {
            "few": labels(random.integers(3, size=n_rows)),
            "number": random.normal(size=n_rows).round(2),
            "many": labels(codes),
            "two": labels(random.integers(2, size=n_rows)),
        }
    )
    effect = random.permutation(n_levels)[codes] / n_levels + 0.1 * X["number"].to_numpy()
    y = np.searchsorted(np.quantile(effect, np.arange(1, n_classes) / n_classes), effect)
    return X.mask(random.random(X.shape) < 0.05), y


def make(name, **options):
    size = {"n_estimators": 6} if name.startswith(("RandomForest", "ExtraTrees")) else {}
    return getattr(weald, name)(random_state=0, **size | options)


def values(model, X):
    return model.predict_proba(X) if is_classifier(model) else model.predict(X)[:, None]


def as_places(tree, X):
    """The table as the numbers that `tree_.threshold` refers to."""
    orders = {3: ["level 0", "level 1"]} | tree.category_order
    columns = [
        cells.map({level: place for place, level in enumerate(orders[i])}) if i in orders else cells
        for i, (_, cells) in enumerate(X.items())
    ]
    return np.column_stack(columns).astype(np.float32)


def walk_by_hand(tree, X):
    places, nodes = as_places(tree, X), np.zeros(len(X), int)
    for _ in range(tree.max_depth):
        cells = places[np.arange(len(X)), tree.feature[nodes]]
        left = np.where(np.isnan(cells), tree.missing_go_to_left[nodes], cells <= tree.threshold[nodes])
        children = np.where(left, tree.children_left[nodes], tree.children_right[nodes])
        nodes = np.where(children < 0, nodes, children)
    return nodes


@pytest.mark.parametrize(("name", "criterion"), CASES)
def test_predictions_follow_the_tree_arrays_and_category_orders(name, criterion):
    X, y = table()
    model = make(name, criterion=criterion).fit(X, y)
    new = table(n_levels=15, seed=1)[0]
    trees = [member.tree_ for member in getattr(model, "estimators_", [model])]
    by_hand = np.mean([tree.value[walk_by_hand(tree, new), 0] for tree in trees], axis=0)
    assert_allclose(values(model, new), by_hand)
    for tree, rows in zip(trees, getattr(model, "estimators_samples_", [np.arange(len(X))]), strict=True):
        reached = np.bincount(walk_by_hand(tree, X)[rows], minlength=tree.node_count)
        leaves = tree.children_left < 0
        assert_array_equal(reached[leaves], tree.weighted_n_node_samples[leaves])


@pytest.mark.parametrize(("n_rows", "n_levels"), [(300, 3), (900, 40), (3000, 255), (3000, 256), (3000, 700)])
@pytest.mark.parametrize("name", ["DecisionTreeClassifier", "DecisionTreeRegressor"])
def test_a_tree_is_scikit_learns_tree_on_the_ordered_column(name, n_rows, n_levels):
    X, y = table(n_rows, n_levels)
    ours = make(name).fit(X, y).tree_
    theirs = getattr(sklearn.tree, name)(random_state=0).fit(as_places(ours, X), y).tree_
    assert_array_equal(ours.feature, theirs.feature)
    assert_array_equal(ours.threshold, theirs.threshold)


@pytest.mark.parametrize("name", [kind + task for kind in KINDS for task in CRITERIA])
def test_every_spelling_of_a_table_gives_one_model(name):
    X, y = table()
    expected = values(make(name).fit(X, y), X)
    polars = pl.from_pandas(X)
    typed = X.astype({"few": "category", "many": "category"})
    for other in (polars, polars.cast({"many": pl.Categorical}), typed):
        assert_array_equal(values(make(name).fit(other, y), other), expected)
    codes = X.apply(lambda cells: cells if cells.name == "number" else cells.astype("category").cat.codes)
    codes = codes.mask(X.isna()).to_numpy(float)
    assert_array_equal(values(make(name, categorical_features=[0, 2, 3]).fit(codes, y), codes), expected)


@pytest.mark.parametrize("name", ["RandomForestClassifier", "ExtraTreesRegressor"])
def test_an_unseen_level_is_missing(name):
    X, y = table()
    model = make(name).fit(X, y)
    assert_array_equal(values(model, X.assign(many="new")), values(model, X.assign(many=None)))


@pytest.mark.parametrize("name", ["RandomForestClassifier", "ExtraTreesRegressor"])
def test_threads_and_warm_starts_change_no_bit(name):
    X, y = table(1500, 300)
    expected = values(make(name, n_estimators=30).fit(X, y), X)
    assert_array_equal(values(make(name, n_estimators=30, n_jobs=3).fit(X, y), X), expected)
    staged = make(name, n_estimators=7, warm_start=True).fit(X, y).set_params(n_estimators=30)
    assert_array_equal(values(staged.fit(X, y), X), expected)


def test_one_cut_finds_the_best_subset_of_levels():
    random = np.random.default_rng(0)
    codes = random.integers(30, size=900)
    X, y = pd.DataFrame({"code": labels(codes)}), random.integers(2, size=30)[codes]
    assert make("DecisionTreeClassifier", max_depth=1).fit(X, y).score(X, y) == 1


@pytest.mark.parametrize("n_classes", [2, 7, 300])
def test_any_number_of_classes(n_classes):
    codes = np.arange(3000) % 600
    X, y = pd.DataFrame({"code": labels(codes)}), codes % n_classes
    assert make("RandomForestClassifier").fit(X, y).score(X, y) > 0.99


def test_several_outputs_weights_and_pruning():
    X, y = table()
    both, weights = np.column_stack([y, y > 0]), np.random.default_rng(0).random(len(y)) * 1e-200
    assert (make("RandomForestClassifier").fit(X, both).predict(X) == both).mean() > 0.95
    assert make("ExtraTreesRegressor").fit(X, both).score(X, both) > 0.95
    assert make("RandomForestClassifier", ccp_alpha=0.01).fit(X, y, weights).score(X, y) > 0.75


def test_random_labels_give_chance_out_of_bag():
    random = np.random.default_rng(0)
    X, y = pd.DataFrame({"code": labels(random.integers(1000, size=6000))}), random.integers(2, size=6000)
    forest = make("RandomForestClassifier", n_estimators=40, oob_score=True).fit(X, y)
    assert forest.oob_score_ == pytest.approx(0.5, abs=0.03)


def test_a_rows_label_does_not_reach_its_out_of_bag_vote():
    X, y = table(n_levels=100)
    other = np.r_[(y[0] + 1) % 3, y[1:]]
    forests = [
        make("RandomForestClassifier", n_estimators=40, oob_score=True).fit(X, each) for each in (y, other)
    ]
    assert_array_equal(*(forest.oob_decision_function_[0] for forest in forests))


@pytest.mark.parametrize("n_levels", [100, 700, 10**9])
@pytest.mark.parametrize("name", ["RandomForestClassifier", "RandomForestRegressor"])
def test_a_useless_column_of_many_levels_does_little_harm(name, n_levels):
    random = np.random.default_rng(0)
    X = pd.DataFrame(random.normal(size=(3000, 4)), columns=list("abcd"))
    y = (X.sum(axis=1) + random.normal(size=3000) > 0).astype(int)
    cluttered = X.assign(code=labels(random.integers(n_levels, size=3000)))
    clean, noisy = (
        make(name, n_estimators=40).fit(each[:1500], y[:1500]).score(each[1500:], y[1500:])
        for each in (X, cluttered)
    )
    assert noisy > clean - 0.02
