"""Where weald departs from scikit-learn on purpose, and faults that users have reported elsewhere."""

import pickle
import threading
import tracemalloc

import numpy as np
import pytest
from scipy import sparse
from sklearn.metrics import accuracy_score, r2_score

from tests.forest.tables import BAGGING, FORESTS, NAMES, TREES, answers, small, table
from tests.parity.oracle import assert_same, assert_same_model, assert_same_trees, fit_both

STEPS = np.arange(40.0)
REGRESSORS = [name for name in NAMES if "Regressor" in name]


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(
    "column", [STEPS * 1e-9, STEPS * 1e-300, 1.7e9 + STEPS, STEPS * 1e-12 - 1, STEPS.astype(int) + 2**40]
)
def test_a_column_of_merging_values_is_split(name, form, column):
    X, y = form(column[:, None]), (STEPS >= 20).astype(int)
    model = small(name, **{} if name in TREES else {"bootstrap": False}).fit(X, y)
    np.testing.assert_array_equal(model.predict(X), y)


def test_thresholds_of_a_rescued_column_are_in_the_users_units():
    tree = small("DecisionTreeClassifier").fit(1.7e9 + STEPS[:, None], STEPS >= 20)
    assert tree.tree_.threshold[0] == 1.7e9 + 19.5
    assert list(tree.predict([[0], [3e38], [1.7e9 + 19.4], [1.7e9 + 19.6]])) == [False, True, False, True]
    with pytest.raises(ValueError, match="infinity"):
        tree.predict([[np.inf]])


@pytest.mark.parametrize("column", [STEPS * 1e-6, 1.7e9 + STEPS * 256, np.r_[STEPS[1:] * 1e-9, 1.0]])
def test_other_columns_are_untouched(column):
    X = column[:, None]
    assert_same_model(*fit_both("ExtraTreesRegressor", X, STEPS % 7, n_estimators=3, random_state=0), X)


@pytest.mark.parametrize("name", REGRESSORS)
@pytest.mark.parametrize(("scale", "shift"), [(1e-10, 0), (2.0**-200, 0), (1, 1e12)])
def test_targets_whose_variance_would_be_lost(name, scale, shift):
    X = STEPS[:, None]
    options = {} if name in TREES else {"bootstrap": False}
    predictions = small(name, **options).fit(X, STEPS * scale + shift).predict(X)
    np.testing.assert_allclose((predictions - shift) / scale, STEPS, atol=1e-3)


@pytest.mark.parametrize("criterion", ["squared_error", "absolute_error", "poisson"])
@pytest.mark.parametrize("limit", ["min_impurity_decrease", "ccp_alpha"])
def test_parameters_stay_in_the_users_units(criterion, limit):
    X, y = table("Regressor")
    y, scale = np.abs(y), 2.0**-40
    unit = scale**2 if criterion == "squared_error" else scale
    plain = small("DecisionTreeRegressor", criterion=criterion, **{limit: 0.005}).fit(X, y)
    tiny = small("DecisionTreeRegressor", criterion=criterion, **{limit: 0.005 * unit}).fit(X, y * scale)
    assert 3 < plain.get_n_leaves() < 50
    np.testing.assert_allclose(tiny.predict(X) / scale, plain.predict(X))
    np.testing.assert_allclose(np.sort(tiny.tree_.impurity) / unit, np.sort(plain.tree_.impurity), atol=1e-12)


@pytest.mark.parametrize("name", FORESTS + BAGGING)
def test_rows_never_left_out_are_nan_and_not_scored(name):
    classifies = "Classifier" in name
    y = STEPS >= 20 if classifies else 100 + STEPS
    with pytest.warns(UserWarning, match="do not have OOB scores"):
        model = small(name, n_estimators=2, bootstrap=True, oob_score=True).fit(STEPS[:, None], y)
    values = model.oob_decision_function_[:, 1] if classifies else model.oob_prediction_
    always_drawn = np.isin(STEPS, np.intersect1d(*model.estimators_samples_))
    assert_same(np.isnan(values), always_drawn)
    score, predictions = (accuracy_score, values > 0.5) if classifies else (r2_score, values)
    assert model.oob_score_ == score(y[~always_drawn], predictions[~always_drawn]) > 0.8


@pytest.mark.parametrize("name", FORESTS + BAGGING)
def test_threads_change_no_bit(name):
    X, y = table(name, 300)
    X, rows = X[:, :3].round(), table(name, 6000)[0][:, :3]
    one, two = (small(name, n_estimators=24, n_jobs=n_jobs).fit(X, y) for n_jobs in (1, 2))
    assert_same_trees(two, one)
    for _ in range(3):
        assert_same(answers(two, rows), answers(one, rows))


@pytest.mark.parametrize("name", ["RandomForestClassifier", "BaggingClassifier"])
def test_one_row_starts_no_thread(name, monkeypatch):
    X, y = table(name)
    model = small(name, n_estimators=100, n_jobs=-1).fit(X, y)
    monkeypatch.setattr(threading.Thread, "start", None)
    assert model.predict(X[:1]) == y[0]


def test_int8_constraints_keep_their_sign():
    X, y = table("Classifier")
    signs = np.array([1, 0, 0, 0, 0], np.int8)
    model = small("RandomForestClassifier", monotonic_cst=signs).fit(X, y > 0)
    assert_same_trees(model, small("RandomForestClassifier", monotonic_cst=[1, 0, 0, 0, 0]).fit(X, y > 0))
    assert signs[0] == 1
    assert (model.predict_proba(X + signs)[:, 1] >= model.predict_proba(X)[:, 1]).all()


@pytest.mark.parametrize("name", ["DecisionTreeClassifier", "DecisionTreeRegressor"])
def test_being_missing_is_a_split(name):
    y = np.arange(8) // 4
    X = np.c_[np.arange(8) % 2, np.where(y == 0, np.nan, np.arange(8))]
    for seed in range(20):
        stump = small(name, max_depth=1, min_impurity_decrease=0.25, random_state=seed).fit(X, y)
        assert stump.get_n_leaves() == 2
    X, y = np.array([[7], [7], [7], [np.nan], [np.nan]]), [0, 0, 0, 1, 1]
    assert list(small(name).fit(X, y).predict(X)) == y


@pytest.mark.parametrize("name", ["ExtraTreeClassifier", "ExtraTreeRegressor"])
def test_random_cuts_beside_nan_have_finite_impurities(name):
    X = np.array([[1], [2], [np.nan], [4], [5], [np.nan]])
    for seed in range(30):
        assert np.isfinite(small(name, random_state=seed).fit(X, np.arange(6) % 3).tree_.impurity).all()


@pytest.mark.parametrize("name", NAMES)
def test_one_row_has_all_the_weight(name):
    X, y = table(name, 40)
    np.testing.assert_allclose(small(name).fit(X, y, STEPS == 7).predict(X), y[7])


def test_a_model_of_many_classes_is_small():
    X = np.random.default_rng(0).normal(size=(2000, 5))
    y = (X[:, 0] + X[:, 1]).argsort().argsort() * 26 // len(X)
    ours, theirs = fit_both("RandomForestClassifier", X, y, n_estimators=5, random_state=0)
    assert len(pickle.dumps(ours)) < len(pickle.dumps(theirs)) / 5


@pytest.mark.parametrize("name", ["RandomForestClassifier", "BaggingClassifier"])
def test_scratch_for_prediction_does_not_grow_with_the_trees(name):
    rows, peaks = table(name, 20_000)[0], []
    for n_estimators in (20, 200):
        model = small(name, n_estimators=n_estimators).fit(*table(name))
        model.predict(rows[:1])
        tracemalloc.start()
        model.predict(rows)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.05 * peaks[0]
