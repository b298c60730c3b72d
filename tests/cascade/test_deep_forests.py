import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.datasets import load_digits, make_classification, make_friedman1
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.neighbors import KNeighborsClassifier
from sklearn.svm import LinearSVC
from sklearn.utils.estimator_checks import parametrize_with_checks

from weald import DeepForestClassifier, DeepForestRegressor, RandomForestClassifier
from weald.cascade import estimators

from .estimator_checks import resampling_differs

VARIANTS = {
    "bags": {},
    "folds": {"cv": 3, "members": ["random", "completely_random"]},
    "screening": {"screening": "auto", "max_growth": 2},
    "fixed screening": {"screening": 0.6, "cv": 3},
    "split weights": {"row_weights": "1-sqrt(p)", "criterion": "entropy"},
    "drawn weights": {"row_weights": "distance", "weight_strategy": "draw"},
    "exit": {"row_weights": "1-p", "exit_threshold": 0.7, "weight_strategy": "draw", "cv": 3},
    "foreign": {"members": ["extra", LogisticRegression()], "row_weights": "1-p^2"},
}
each_variant = pytest.mark.parametrize("options", VARIANTS.values(), ids=VARIANTS)


def deep(kind=DeepForestClassifier, **options):
    small = {"members": ["random", "extra"], "n_trees": 30, "max_levels": 3, "patience": None}
    small |= {"row_weights": None} if kind is DeepForestClassifier else {}
    return kind(**small | {"blend": False, "random_state": 0} | options)


@pytest.fixture(scope="module")
def table():
    X, y = make_classification(900, 12, n_informative=6, n_classes=3, class_sep=1.5, random_state=0)
    return X[:600], y[:600], X[600:], y[600:]


@parametrize_with_checks(
    [deep(kind, n_trees=10, max_levels=2) for kind in (DeepForestClassifier, DeepForestRegressor)],
    expected_failed_checks=resampling_differs,
)
def test_estimator_checks(estimator, check):
    check(estimator)


@each_variant
def test_learns_and_scores_itself_as_new_rows_would(options, table):
    X, y, X_new, y_new = table
    model = deep(**options).fit(X, y)
    stages = list(model.staged_predict_proba(X_new))
    assert len(stages) == model.n_levels_
    np.testing.assert_array_equal(stages[-1], model.predict_proba(X_new))
    np.testing.assert_allclose(stages[-1].sum(axis=1), 1)
    scores = [np.mean(labels == y_new) for labels in model.staged_predict(X_new)]
    assert min(scores) > 0.75
    np.testing.assert_allclose(model.level_scores_, scores, atol=0.07)


@each_variant
def test_bits_depend_on_neither_threads_nor_blocks(options, table, monkeypatch):
    X, y, X_new, _ = table
    expected = deep(**options).fit(X, y).predict_proba(X_new)
    model = pickle.loads(pickle.dumps(deep(**options, n_jobs=3).fit(X, y)))
    np.testing.assert_array_equal(model.predict_proba(X_new), expected)
    monkeypatch.setattr(estimators, "_CELLS_A_BLOCK", 1000)
    np.testing.assert_allclose(model.predict_proba(X_new), expected, rtol=0, atol=1e-15)


@each_variant
@pytest.mark.parametrize("columns", ["many", "one", "few values", "pairs"])
def test_random_labels_score_at_chance(options, columns):
    random = np.random.RandomState(0)
    X = {
        "many": random.randn(1000, 12),
        "one": random.randn(1000, 1),
        "few values": random.randint(2, size=(1000, 6)),
        "pairs": random.randn(500, 12).repeat(2, axis=0),
    }[columns]
    model = deep(**options).fit(X, random.randint(2, size=1000))
    np.testing.assert_allclose(model.level_scores_, 0.5, atol=0.07)


def test_identical_rows_do_not_give_their_labels_away():
    random = np.random.RandomState(0)
    X, y = random.randint(4, size=(2000, 3)), random.randint(2, size=2000)
    assert deep(n_trees=100).fit(X, y).level_scores_.max() < 0.6


@pytest.mark.parametrize(
    "options", [{}, {"cv": 3}, {"nested_scores": True}, {"members": [KNeighborsClassifier()]}]
)
def test_groups_are_held_out_whole(options):
    random = np.random.RandomState(0)
    subjects = np.arange(300).repeat(5)
    X, y = (
        random.randn(300, 8)[subjects] + 0.01 * random.randn(1500, 8),
        random.randint(2, size=300)[subjects],
    )
    assert deep(**options).fit(X, y).level_scores_[0] > 0.8
    assert deep(**options).fit(X, y, groups=subjects.astype(str)).level_scores_.max() < 0.62


def test_a_worse_level_does_not_decide():
    X, y = make_classification(300, 10, flip_y=0.5, random_state=1)
    model = deep(max_levels=20, patience=2).fit(X, y)
    best = model.level_scores_.argmax() + 1
    assert model.n_levels_ == best == len(model.level_scores_) - 2
    assert model.validation_score_ == model.level_scores_.max()
    np.testing.assert_array_equal(model.predict_proba(X), deep(max_levels=best).fit(X, y).predict_proba(X))


def test_depth_helps_where_forests_alone_fall_short():
    X = np.random.RandomState(0).rand(3000, 6)
    y = np.digitize(X.sum(axis=1), [2.3, 2.8, 3.2, 3.7])
    first, *_, last = deep().fit(X[:2000], y[:2000]).staged_predict(X[2000:])
    assert np.mean(last == y[2000:]) > np.mean(first == y[2000:]) + 0.02


def test_a_level_is_the_mean_of_its_forests():
    X, y = load_digits(return_X_y=True)
    seeds = np.random.RandomState(0)
    seeds.randint(2**31 - 1)  # the nested scores' seed
    sizes = zip((7, 9), seeds.randint(2**31 - 1, size=2), strict=True)
    forests = [RandomForestClassifier(n, max_depth=5, random_state=seed).fit(X, y) for n, seed in sizes]
    model = deep(members=forests, max_levels=1).fit(X, y)
    np.testing.assert_allclose(model.predict_proba(X), np.mean([f.predict_proba(X) for f in forests], axis=0))


def test_time_limit_stops_after_the_first_level(table):
    assert len(deep(time_limit=1e-9).fit(*table[:2]).level_scores_) == 1


def test_progress_goes_to_standard_error(table, capsys):
    deep(verbose=1).fit(*table[:2])
    printed = capsys.readouterr()
    assert "100%" in printed.err
    assert not printed.out


@pytest.mark.parametrize("options", [{}, {"cv": 3}, {"row_weights": "1-p", "weight_strategy": "draw"}])
def test_balanced_weights_still_learn_a_rare_class_from_held_out_votes(options):
    X, y = np.random.RandomState(0).randn(1000, 6), np.arange(1000) % 50 == 0
    X[y] += 4
    model = deep(class_weight="balanced", **options).fit(X[:500], y[:500])
    assert model.level_scores_.min() > 0.9
    assert model.predict(X[500:])[y[500:]].mean() >= 0.9


def test_rows_of_weight_zero_are_as_good_as_gone(table):
    X, y, X_new, _ = table
    kept = np.arange(600) % 3 > 0
    weighted = deep().fit(X, np.where(kept, y, 0), sample_weight=2.5 * kept)
    np.testing.assert_array_equal(
        weighted.predict_proba(X_new), deep().fit(X[kept], y[kept]).predict_proba(X_new)
    )


@each_variant
@pytest.mark.parametrize("y", [[0], [0, 1], [1, 1, 1, 1], [0, 0, 0, 0, 0, 0, 0, 1], [0, 1] * 30])
def test_few_rows_one_class_and_perfect_levels(options, y):
    X = np.array(y, float)[:, None].repeat(7, axis=1)
    shares = deep(**options).fit(X, y).predict_proba(X)
    np.testing.assert_allclose(shares.sum(axis=1), 1)
    assert shares[0].argmax() == 0 or len(y) == 2


@pytest.mark.parametrize("options", [{}, {"cv": 3, "screening": "auto"}])
def test_frames_with_text_and_gaps(options):
    random = np.random.RandomState(0)
    frame = pd.DataFrame({"town": random.choice(list("abcdefgh"), 400), "size": random.randn(400)})
    y = np.where(frame.town.isin(list("aceg")) ^ (frame["size"] > 1), "yes", "no")
    frame.loc[::20, "size"] = np.nan
    model = deep(**options, max_levels=2).fit(frame[:300], y[:300])
    assert model.score(frame[300:], y[300:]) > 0.9
    assert model.predict(pd.DataFrame({"town": ["new"], "size": [np.nan]}))[0] in ("yes", "no")


@pytest.mark.parametrize("options", [{}, {"cv": 3, "screening": "auto"}])
def test_sparse_rows_predict_as_dense_ones(options, table):
    X, y, X_new, y_new = table
    X, X_new = X * (abs(X) > 0.5), X_new * (abs(X_new) > 0.5)
    model = deep(**options).fit(sparse.csc_matrix(X), y)
    np.testing.assert_array_equal(model.predict_proba(sparse.csr_array(X_new)), model.predict_proba(X_new))
    assert model.score(X_new, y_new) > 0.75


@pytest.mark.parametrize(("scale", "shift"), [(1, 0), (1e-12, 0), (1, 1.7e9), (1e60, 0)])
def test_regressor_gains_from_depth_in_any_units(scale, shift):
    X, y = make_friedman1(1200, random_state=0)
    model = deep(DeepForestRegressor, members=["extra", Ridge()]).fit(X[:800], y[:800] * scale + shift)
    first, *_, last = (np.std((each - shift) / scale - y[800:]) for each in model.staged_predict(X[800:]))
    assert last < 0.85 * first
    assert -0.06 < model.validation_score_ - (1 - last**2 / y.var()) < 0.02


def test_regressor_finds_nothing_in_noise():
    random = np.random.RandomState(0)
    for X in random.randn(800, 8), random.randint(2, size=(800, 6)):
        assert deep(DeepForestRegressor).fit(X, random.randn(800, 2)).level_scores_.max() < 0.02


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"members": ["oak"]}, "no member named 'oak'"),
        ({"members": [LinearSVC()]}, "predict_proba"),
        ({"members": [RandomForestClassifier(class_weight="balanced")]}, "class_weight of its own"),
        ({"members": []}, "non-empty list"),
        ({"cv": 1}, "'cv' parameter"),
        ({"exit_threshold": 0.9}, "needs row_weights"),
        ({"row_weights": lambda vectors, labels: -labels}, "finite weight of 0 or more"),
    ],
)
def test_bad_settings_are_named(options, message, table):
    model = deep(**options)
    with pytest.raises(ValueError, match=message):
        model.fit(*table[:2])
    assert not hasattr(model, "classes_")


def test_presets():
    awdf = DeepForestClassifier.as_published("awdf", n_trees=5)
    assert (awdf.row_weights, awdf.weight_strategy, awdf.cv, awdf.n_trees) == ("1-sqrt(p)", "split", 3, 5)
    assert DeepForestClassifier.as_published("screening").screening == "auto"
    with pytest.raises(ValueError, match="gcforest, screening, awdf"):
        DeepForestClassifier.as_published("df21")
