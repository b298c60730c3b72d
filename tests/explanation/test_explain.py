import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import metrics
from sklearn.calibration import calibration_curve
from sklearn.linear_model import LinearRegression
from sklearn.svm import LinearSVC

import weald
from weald.explanation import effects


def table(n_rows=400, seed=0):
    random = np.random.default_rng(seed)
    X = pd.DataFrame(
        {
            "size": random.normal(size=n_rows),
            "soil": random.choice(["clay", "loam", "sand"], n_rows),
            "sown": pd.Timestamp("2024-01-01", tz="Europe/Oslo")
            + pd.to_timedelta(np.arange(n_rows) * 157 % n_rows, "D"),
            "rested": pd.to_timedelta(random.integers(100, size=n_rows), "h"),
            "grade": pd.Categorical(random.choice(["low", "high"], n_rows), ["low", "high"], ordered=True),
            "watered": random.random(n_rows) < 0.5,
            "blank": None,
        }
    )
    score = 2 * X["size"] + 2 * (X["soil"] == "loam") + random.normal(size=n_rows)
    return X, score.rename("crop"), pd.Series(np.where(score > 0.5, "rich", "poor"), name="kind")


def forest(**options):
    return weald.RandomForestClassifier(**{"n_estimators": 30, "random_state": 0} | options)


def test_training_rows_are_scored_out_of_bag():
    X, _, y = table()
    model = forest(oob_score=True).fit(X, y)
    result, shares = weald.explain(model, X, y), model.oob_decision_function_
    assert result.basis == result.importances.basis == "out-of-bag"
    assert_array_equal(result.predictions, shares)
    assert result.scores.loc["accuracy"].tolist() == [model.oob_score_, y.value_counts(normalize=True).max()]
    assert_array_equal(result.confusion, metrics.confusion_matrix(y, model.classes_[shares.argmax(axis=1)]))
    assert_array_equal(result.importances.importances, model.permutation_importance(X, y).importances)
    assert "400 out-of-bag rows" in repr(result)


def test_held_out_scores_and_calibration_are_scikit_learns():
    X, _, y = table(800)
    model = forest(min_samples_leaf=5).fit(X[::2], y[::2])
    result, shares = weald.explain(model, X[1::2], y[1::2]), model.predict_proba(X[1::2])[:, 1]
    assert result.basis == "held-out"
    assert result.scores.loc["roc_auc", "model"] == pytest.approx(metrics.roc_auc_score(y[1::2], shares))
    assert_allclose(
        result.calibration[["observed", "predicted"]].T,
        calibration_curve(y[1::2] == "rich", shares, n_bins=10),
    )


def test_seen_rows_are_never_passed_off_as_new():
    X, _, y = table(2000)
    model = forest(n_estimators=5).fit(X[:1500], y[:1500])
    shuffled = X[:1500].sample(frac=1, random_state=0)
    for rows, basis in ((shuffled, "training"), (X[:300], "training"), (X, "partly seen")):
        result = weald.explain(model, rows, y[rows.index], columns=[])
        assert result.basis == basis
        assert "flatter" in repr(result)
    assert result.share_seen == pytest.approx(0.75, abs=0.06)
    assert weald.explain(model, shuffled, y[shuffled.index], held_out=True, columns=[]).basis == "training"


@pytest.mark.parametrize(
    ("model", "basis"),
    [
        (weald.DecisionTreeClassifier(max_depth=4), "cross-validated"),
        (weald.ExtraTreesRegressor(10), "cross-validated"),
        (weald.BaggingRegressor(), "cross-validated"),
        (weald.BaggingClassifier(n_estimators=30, oob_score=True), "out-of-bag"),
        (weald.WeightedForestClassifier(20, oob_score=True), "out-of-bag"),
        (weald.DeepForestClassifier(n_trees=8, max_levels=1), "cross-validated"),
        (weald.DeepForestRegressor(n_trees=8, max_levels=1), "cross-validated"),
    ],
)
def test_every_kind_of_model(model, basis):
    X, crop, kind = table()
    y = kind if hasattr(model, "predict_proba") else crop
    model.set_params(random_state=0).fit(X, y)
    result = weald.explain(model, X, y, n_repeats=2, columns=["soil"])
    is_own = hasattr(model, "validation_")
    assert (result.basis, result.importances.basis) == (basis, "training" if is_own else "cross-validated")
    assert result.is_from_fit == result.importances.is_expected == is_own
    assert list(result.importances.to_frame().index[:2]) == ["size", "soil"]


def test_both_ways_to_importances_agree(monkeypatch):
    X, _, y = table()
    model, (new, _, truth) = forest().fit(X, y), table(seed=1)
    fast = weald.explain(model, new, truth).importances
    monkeypatch.setattr(effects, "BaseForest", type(None))
    slow = weald.explain(model, new, truth).importances
    assert_allclose(slow.importances, fast.importances, atol=1e-12)
    assert_allclose(slow.standard_error, fast.standard_error, atol=1e-12)


def test_partial_dependence_sets_each_value_in_every_row():
    X, y, _ = table()
    model = weald.RandomForestRegressor(10, random_state=0).fit(X, y)
    result = weald.explain(model, pl.from_pandas(X), pl.from_pandas(y))
    assert set(result.dependence) == set(X) - {"blank"}
    assert list(result.dependence["grade"].index) == ["low", "high"]
    for name, curve in result.dependence.items():
        by_hand = [model.predict(X.assign(**{name: value})).mean() for value in curve.index]
        assert_allclose(curve["prediction"], by_hand)
    assert_allclose(result.residuals["residual"], y[result.rows] - result.predictions)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_a_wide_table_is_narrowed_to_the_columns_that_matter(form):
    X = np.random.default_rng(0).normal(size=(600, 400))
    y = 3 * X[:, 7] + 2 * X[:, 333]
    model = LinearRegression().fit(X, y)
    result = weald.explain(model, form(X), y, n_repeats=2)
    assert result.basis == "possibly seen"
    assert len(result.importances.names) <= 60
    assert list(result.importances.to_frame().index[:2]) == ["x7", "x333"]
    curve = result.dependence["x7"]
    assert_allclose(np.diff(curve["prediction"]) / np.diff(curve.index), 3)


def test_missing_and_unknown_labels():
    X, _, y = table()
    model, (new, _, truth) = forest().fit(X, y), table(seed=1)
    truth[:5], truth[5:8] = None, "barren"
    result = weald.explain(model, new, truth)
    assert len(result.rows) == 395
    assert result.confusion.loc["barren"].sum() == 3
    assert result.confusion["barren"].sum() == 0


def test_bad_input_is_named():
    X, _, y = table()
    model = forest().fit(X, y)
    for arguments, message in (
        ((model, X, y[1:]), "400 rows"),
        ((model, X, y == "rich"), "No label in y"),
        ((model, X.drop(columns="soil"), y), "soil"),
        ((forest(), X, y), "not fitted"),
        ((LinearSVC().fit(X[["size"]], y), X[["size"]], y), "predict_proba"),
    ):
        with pytest.raises((ValueError, TypeError), match=message):
            weald.explain(*arguments)


def test_a_memorised_column_neither_scores_nor_matters_on_the_training_table():
    random = np.random.default_rng(0)
    X, y = random.normal(size=(800, 3)), random.integers(2, size=800)
    y[0] = 2  # a class that one copy never meets
    result = weald.explain(weald.ExtraTreesClassifier(30, random_state=0).fit(X, y), X, y, columns=[])
    assert sorted(result.rows) == list(range(800))
    assert result.scores.iloc[0, 0] == pytest.approx(0.5, abs=0.06)
    assert (result.importances.importances_mean < 3 * result.importances.standard_error).all()


@pytest.mark.parametrize(
    "model", [weald.DeepForestClassifier(members=["random"], n_trees=10), weald.WeightedForestClassifier(20)]
)
def test_copies_hold_out_the_groups_of_the_fit(model, tmp_path):
    random, groups = np.random.RandomState(0), np.arange(100).repeat(6)
    X, y = random.rand(100, 6)[groups] + random.rand(600, 6) / 1000, random.randint(2, size=100)[groups]
    weald.save(model.set_params(random_state=0).fit(X, y, groups=groups), tmp_path / "m.weald")
    result = weald.explain(weald.load(tmp_path / "m.weald"), X, y, n_repeats=1)
    assert result.basis == "cross-validated"
    assert result.scores["model"]["accuracy"] < 0.7
