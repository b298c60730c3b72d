import os
import signal
import threading

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.datasets import make_friedman1
from sklearn.exceptions import NotFittedError
from sklearn.utils.estimator_checks import parametrize_with_checks

import weald
from weald import BoostedTreesClassifier, BoostedTreesRegressor
from weald._engine import boosting

pytestmark = pytest.mark.filterwarnings("ignore::weald.io.tables.TableWarning")
LOSSES = ["squared_error", "absolute_error", "huber", "quantile", "poisson", "gamma", "tweedie"]


@pytest.fixture
def random():
    return np.random.RandomState(0)


def weights_are_not_copies(_):
    reason = "bins, folds and the least rows of a leaf go by rows and not by weight"
    return {f"check_sample_weight_equivalence_on_{form}_data": reason for form in ("dense", "sparse")}


@parametrize_with_checks(
    [kind(n_estimators=n) for kind in (BoostedTreesClassifier, BoostedTreesRegressor) for n in ("auto", 40)],
    expected_failed_checks=weights_are_not_copies,
)
def test_estimator_checks(estimator, check):
    check(estimator)


def test_a_number_of_rounds_is_kept_and_gives_no_score():
    model = BoostedTreesRegressor(n_estimators=7).fit(*make_friedman1(200, random_state=0))
    assert len(model.ensemble_.trees) == model.n_estimators_ == model.n_iter_ == 7
    assert np.isnan(model.validation_score_)


def test_the_default_stops_early_on_noise_and_scores_it_at_chance(random):
    X = random.randn(1500, 10)
    model = BoostedTreesClassifier(random_state=0).fit(X, random.randint(2, size=1500))
    assert model.n_estimators_ < 30 and model.validation_scores_["roc_auc"] < 0.54


def test_the_default_takes_small_trees_for_a_sum_and_large_ones_for_interactions(random):
    X = random.uniform(-1, 1, (6000, 6))
    additive, joint = np.sin(3 * X).sum(axis=1), 8.0 * (X[:, :5] > -0.4).all(axis=1)
    small, large = (
        BoostedTreesRegressor(random_state=0).fit(X, y + 0.3 * random.randn(6000)).max_leaf_nodes_
        for y in (additive, joint + np.sin(9 * X[:, 5] * X[:, 0] + 4 * X[:, 1] * X[:, 2]))
    )
    assert small < large


def test_its_own_score_is_that_of_new_rows():
    X, y = make_friedman1(6000, noise=2, random_state=0)
    model = BoostedTreesRegressor(random_state=0).fit(X[:3000], y[:3000])
    assert -0.03 < model.validation_score_ - model.score(X[3000:], y[3000:]) < 0.015


def test_groups_are_found_and_held_out_together(random):
    customers = np.arange(200).repeat(8)
    X = pd.DataFrame({"customer_id": customers, "age": random.rand(200)[customers], "z": random.rand(1600)})
    model = BoostedTreesClassifier(random_state=0).fit(X, random.randint(2, size=200)[customers])
    assert model.validation_basis_ == "new_groups" and model.validation_score_ < 0.62


def test_a_drifting_table_is_scored_on_later_rows(random):
    drift = random.randn(3000).cumsum()
    X = pd.DataFrame({"day": pd.date_range("2020", periods=3000), "x": random.randn(3000)})
    model = BoostedTreesRegressor(random_state=0).fit(X, drift + X.x)
    assert model.validation_basis_ == "later_rows" and model.validation_score_ < 0.5


def test_validation_rows_choose_the_length_and_are_not_learned_from():
    X, y = make_friedman1(1500, noise=1, random_state=0)
    agreeing, contrary = (
        BoostedTreesRegressor(random_state=0).fit(X[:1000], y[:1000], X_val=X[1000:], y_val=y_val)
        for y_val in (y[1000:], 30 - y[1000:])
    )
    assert contrary.n_estimators_ == 1 < 50 < agreeing.n_estimators_
    assert agreeing.validation_score_ == pytest.approx(agreeing.score(X[1000:], y[1000:]), abs=0.01)
    assert np.corrcoef(contrary.predict(X), y)[0, 1] > 0


def test_bad_validation_rows_are_refused(random):
    X, y = random.randn(40, 2), np.arange(40) % 2
    with pytest.raises(ValueError, match="must be given together"):
        BoostedTreesClassifier().fit(X, y, X_val=X)
    with pytest.raises(ValueError, match="y_val has the class 2"):
        BoostedTreesClassifier().fit(X, y, X_val=X, y_val=y + 1)


@pytest.mark.parametrize("quantile", [0.1, 0.5, 0.9])
def test_a_quantile_has_that_part_of_the_new_rows_below_it(quantile, random):
    X = random.rand(8000, 2)
    y = 3 * X[:, 0] + (0.2 + X[:, 1]) * random.randn(8000)
    model = BoostedTreesRegressor("quantile", quantile=quantile, random_state=0).fit(X[:4000], y[:4000])
    assert np.mean(y[4000:] < model.predict(X[4000:])) == pytest.approx(quantile, abs=0.03)


@pytest.mark.parametrize("loss", ["absolute_error", "huber"])
def test_robust_losses_ignore_wild_targets(loss, random):
    X = random.rand(2000, 2)
    y = np.where(random.rand(2000) < 0.03, 1e5, X[:, 0])
    predictions = BoostedTreesRegressor(loss, n_estimators=60).fit(X, y).predict(X)
    assert np.median(np.abs(predictions - X[:, 0])) < 0.05


@pytest.mark.parametrize(("loss", "bad"), [("poisson", -1), ("tweedie", -0.5), ("gamma", 0)])
def test_a_target_that_a_loss_cannot_take_is_named_by_its_row(loss, bad, random):
    y, weights = np.ones(30), np.arange(30.0)  # the first row is dropped, which must not shift the number
    y[17] = bad
    with pytest.raises(ValueError, match=rf"row 17 \(counting from 0\) has {bad}"):
        BoostedTreesRegressor(loss).fit(random.rand(30, 2), y, weights)


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("n_rows", [1, 2, 3, 30])
def test_a_constant_target_is_predicted(loss, n_rows, random):
    X = random.rand(n_rows, 2)
    np.testing.assert_allclose(BoostedTreesRegressor(loss).fit(X, [4.0] * n_rows).predict(X), 4, rtol=1e-5)


@pytest.mark.parametrize("n_estimators", ["auto", 3])
def test_a_single_class_is_certain(n_estimators, random):
    X = random.rand(20, 2)
    assert (BoostedTreesClassifier(n_estimators=n_estimators).fit(X, ["a"] * 20).predict_proba(X) == 1).all()


def test_class_weights_raise_a_rare_classes_recall(random):
    X = random.randn(3000, 2)
    y = X[:, 0] + 2 * random.randn(3000) > 3.5
    plain, balanced = (BoostedTreesClassifier(class_weight=each).fit(X, y) for each in (None, "balanced"))
    assert plain.predict(X[y]).mean() < 0.2 < 0.5 < balanced.predict(X[y]).mean()


def test_thousands_of_columns_and_their_importances(random):
    X = random.randn(400, 3000)
    model = BoostedTreesRegressor(n_estimators=5).fit(X, 2 * X[:, 2999] + X[:, 7])
    assert list(np.argsort(-model.feature_importances_)[:2]) == [2999, 7]
    assert model.feature_importances_.sum() == pytest.approx(1)


@pytest.mark.parametrize("loss", ["log_loss", *LOSSES])
def test_a_saved_model_gives_the_same_bits(loss, random, tmp_path):
    X = pd.DataFrame({"x": random.rand(600), "code": random.zipf(1.3, 600).astype(str) + "c"})
    y = 1 + X.x + X.code.str.len()
    kind, y = (BoostedTreesClassifier, y.round() % 3) if loss == "log_loss" else (BoostedTreesRegressor, y)
    weald.save(model := kind(loss, learning_rate=0.4).fit(X, y), tmp_path / "m.weald")
    loaded = weald.load(tmp_path / "m.weald")
    np.testing.assert_array_equal(loaded.predict(X), model.predict(X))
    np.testing.assert_array_equal(loaded.feature_importances_, model.feature_importances_)
    assert loaded.get_params() == model.get_params() and loaded.validation_score_ == model.validation_score_


def test_progress_counts_rounds(capsys):
    BoostedTreesRegressor(n_estimators=25, verbose=1).fit(*make_friedman1(100))
    assert "25/25" in capsys.readouterr().err


@pytest.mark.parametrize("n_jobs", [1, 2])
def test_ctrl_c_stops_the_threads_and_leaves_no_model(n_jobs, monkeypatch, request):
    former = signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, former))
    monkeypatch.setattr(boosting, "SHARD_ROWS", 128)
    calls, boost = [], boosting.boost

    def interrupted(*arguments):
        calls.append(len(calls))
        if len(calls) == 3:
            os.kill(os.getpid(), signal.SIGINT)
        boost(*arguments)

    monkeypatch.setattr(boosting, "boost", interrupted)
    model = BoostedTreesRegressor(n_estimators=10**5, n_jobs=n_jobs)
    with pytest.raises(KeyboardInterrupt):
        model.fit(*make_friedman1(1000))
    for thread in threading.enumerate():
        if thread.name.startswith("weald"):
            thread.join()
    assert len(calls) < 2000
    with pytest.raises(NotFittedError):
        model.predict([[0] * 10])


def test_not_even_the_mean_comes_from_validation_rows(random):
    X = random.randn(2500, 3)
    model = BoostedTreesClassifier(random_state=0)
    model.fit(X[:500], random.rand(500) < 0.1, X_val=X[500:], y_val=random.rand(2000) < 0.9)
    assert model.predict_proba(X)[:, 1].mean() < 0.2 and model.validation_score_ < 0.2
    wild = np.r_[1e4, X[2001:, 0]]
    model = BoostedTreesRegressor(random_state=0).fit(X[:2000], X[:2000, 0], X_val=X[2000:], y_val=wild)
    assert abs(model.predict(X).mean()) < 0.1


def test_nan_beside_a_sparse_table_is_refused(random):
    X, y = random.rand(40, 2), random.rand(40)
    with pytest.raises(ValueError, match="X_val has NaN"):
        BoostedTreesRegressor().fit(sparse.csr_array(X), y, X_val=X * np.nan, y_val=y)


def test_a_sharp_step_in_a_small_table_is_put_in_its_place_and_the_total_is_right(random):
    X = random.randn(3600, 12)
    y = np.where(X[:, 0] > 1.5, 10 + X[:, 1], 0)
    model = BoostedTreesRegressor("tweedie", random_state=0).fit(X[:600], y[:600])
    assert model.score(X[600:], y[600:]) > 0.88
    assert model.predict(X[:600]).sum() == pytest.approx(y[:600].sum())


def test_trees_of_one_leaf_go_into_the_base_score():
    X = np.random.default_rng(0).random((300, 2))
    model = weald.BoostedTreesClassifier(n_estimators=200, learning_rate=1.0).fit(X, X[:, 0] > 0.5)
    assert len(model.ensemble_.trees) < 100 and model.score(X, X[:, 0] > 0.5) == 1
