import pickle

import numpy as np
import pandas as pd
import pytest
from joblib import cpu_count
from scipy import sparse
from sklearn.datasets import make_classification, make_friedman1
from sklearn.metrics import log_loss
from sklearn.utils.estimator_checks import parametrize_with_checks
from threadpoolctl import threadpool_limits

import weald
from weald import DeepForestClassifier, DeepForestRegressor, RandomForestClassifier, RandomForestRegressor
from weald._engine.executors import growing_on

from .estimator_checks import resampling_differs

KINDS = DeepForestClassifier, DeepForestRegressor
SPECIAL = ["rotated", "discriminant", "kernel", "neural", "boosted", "boosted_features"]
each_kind = pytest.mark.parametrize("kind", KINDS)


def alone(name, kind=DeepForestClassifier, **options):
    return kind(members=[name], max_levels=1, blend=False, random_state=0, **options)


def answers(model, X):
    return getattr(model, "predict_proba", model.predict)(X)


@pytest.fixture(scope="module")
def mixed():
    """Numbers, text and gaps, with three classes that also serve as numbers."""
    random = np.random.RandomState(0)
    X = pd.DataFrame(random.randn(500, 6), columns=list("uvwxyz"))
    X["town"] = random.choice(list("abcdefgh"), 500)
    y = (X.u + X.v > 0).to_numpy(int) + X.town.isin(list("aceg")).to_numpy(int)
    X.loc[::15, "u"] = X.loc[::17, "town"] = None
    return X, y


@parametrize_with_checks([kind(n_trees=10) for kind in KINDS], expected_failed_checks=resampling_differs)
def test_estimator_checks(estimator, check):
    check(estimator)


def test_beats_the_plain_forest_and_knows_its_score():
    X, y = make_classification(4000, 15, n_informative=8, n_classes=3, random_state=0)
    deep, plain = (k(random_state=0).fit(X[:1000], y[:1000]) for k in (KINDS[0], RandomForestClassifier))
    X, y = X[1000:], y[1000:]
    assert deep.score(X, y) > plain.score(X, y) + 0.02
    assert log_loss(y, deep.predict_proba(X)) < 0.8 * log_loss(y, plain.predict_proba(X))
    assert -0.04 < deep.validation_score_ - deep.score(X, y) < 0.02  # a standard error is 0.011


@pytest.mark.parametrize(("scale", "shift"), [(1, 0), (1e-12, 0), (1, 1.7e9), (1e60, 0)])
def test_regressor_beats_the_plain_forest_in_any_units(scale, shift):
    X, y = make_friedman1(1500, noise=0.5, random_state=0)
    deep = DeepForestRegressor(n_trees=40, random_state=0).fit(X[:500], y[:500] * scale + shift)
    error = np.std((deep.predict(X[500:]) - shift) / scale - y[500:])
    plain = RandomForestRegressor(random_state=0).fit(X[:500], y[:500])
    assert error < 0.9 * np.std(plain.predict(X[500:]) - y[500:])
    assert deep.validation_score_ == pytest.approx(1 - error**2 / y[500:].var(), abs=0.04)


@pytest.mark.parametrize("name", ["rotated", "discriminant"])
def test_oblique_members_follow_a_slanted_boundary(name):
    random = np.random.RandomState(0)
    X = random.randn(1400, 1) + 0.1 * random.randn(1400, 6)
    y = X[:, :3].sum(axis=1) > X[:, 3:].sum(axis=1)
    oblique, plain = (alone(each).fit(X[:400], y[:400]).score(X[400:], y[400:]) for each in (name, "random"))
    assert oblique > plain + 0.1


@pytest.mark.parametrize("name", SPECIAL)
def test_held_out_predictions_know_nothing_of_their_rows(name):
    random = np.random.RandomState(0)
    X, y = random.randn(400, 150), random.randint(2, size=400)
    assert alone(name).fit(X, y).validation_score_ < 0.58
    subjects = np.arange(200).repeat(3)
    assert alone(name).fit(X[subjects, :8], y[subjects], groups=subjects).validation_score_ < 0.6


@pytest.mark.parametrize("columns", ["many", "six", "one", "few values", "pairs"])
def test_random_labels_give_the_class_shares(columns):
    random = np.random.RandomState(0)
    X = {
        "many": random.randn(2000, 30),
        "six": random.randn(2000, 6),
        "one": random.randn(2000, 1),
        "few values": random.randint(2, size=(2000, 7)),
        "pairs": random.randn(1000, 12).repeat(2, axis=0),
    }[columns]
    y = random.rand(1000) < 0.3
    model = DeepForestClassifier(random_state=0).fit(X[:1000], y)
    assert np.abs(model.predict_proba(X[1000:])[:, 1] - y.mean()).mean() < 0.05
    assert model.validation_score_ < 1 - y.mean() + 0.015


class Elsewhere:
    """An executor whose jobs and results travel as pickles."""

    n_workers = 3

    def map(self, job, batches):
        job = pickle.loads(pickle.dumps(job))
        return (pickle.loads(pickle.dumps(job(batch))) for batch in batches)


@each_kind
def test_bits_depend_on_neither_threads_nor_executor_nor_batch(kind, mixed):
    X, y = mixed
    with threadpool_limits(1):
        expected = answers(kind(n_trees=20, random_state=0).fit(X, y), X)
    with threadpool_limits(min(4, cpu_count())):  # an older OpenBLAS can crash on more than it started with
        np.testing.assert_array_equal(
            answers(kind(n_trees=20, random_state=0, n_jobs=3).fit(X, y), X), expected
        )
    with growing_on(Elsewhere()):
        model = kind(n_trees=20, random_state=0).fit(X, y)
    parts = [answers(model, X[rows]) for rows in (slice(1), slice(1, 18), slice(18, None))]
    np.testing.assert_array_equal(np.concatenate(parts), expected)


@each_kind
def test_blas_threads_change_no_bit_on_a_long_table(kind):
    X, y = make_classification(12000, 6, random_state=0)
    found = []
    for n_threads in 1, 2:
        with threadpool_limits(n_threads):
            model = kind(members=["discriminant", "rotated"], n_trees=5, max_levels=1, random_state=0)
            found.append(answers(model.fit(X, y), X[:50]))
    np.testing.assert_array_equal(*found)


def test_a_dense_fit_answers_sparse_and_extreme_rows():
    X, y = make_classification(200, 8, random_state=0)
    X = X.astype(np.float32)
    model = DeepForestClassifier(n_trees=10, random_state=0).fit(X, y)
    np.testing.assert_array_equal(model.predict_proba(sparse.csr_array(X)), model.predict_proba(X))
    np.testing.assert_allclose(model.predict_proba([[3e38] * 8, [np.nan] * 8]).sum(axis=1), 1)
    with pytest.raises(ValueError, match="infinity"):
        alone("rotated", n_trees=5).fit(X, y).predict(np.full((1, 8), np.inf))


@each_kind
@pytest.mark.parametrize("y", [[0], [0, 1], [1, 1, 1, 1], [0, 0, 0, 0, 0, 0, 0, 1], [0, 1, 2] * 20])
@pytest.mark.parametrize("step", [0, 1])
def test_few_rows_one_class_and_constant_columns(kind, y, step):
    X = step * np.array(y, float)[:, None].repeat(7, axis=1)
    assert np.isfinite(answers(kind(n_trees=10, random_state=0).fit(X, y), X)).all()


def test_weights_move_the_probabilities():
    random = np.random.RandomState(0)
    X, y = random.randn(1200, 8), random.rand(600) < 0.5
    model = DeepForestClassifier(random_state=0).fit(X[:600], y, sample_weight=1 + 3 * y)
    assert model.predict_proba(X[600:])[:, 1].mean() == pytest.approx(0.8, abs=0.05)


def test_each_level_may_have_its_own_members(mixed):
    model = DeepForestClassifier(members=[["rotated", "wide"], ["extra"], ["random"]], n_trees=5).fit(*mixed)
    assert [len(level) for level in model.members_] == [2, 1, 1]


@each_kind
def test_saved_models_answer_the_same(kind, mixed, tmp_path):
    model = kind(n_trees=10, random_state=0).fit(*mixed)
    weald.save(model, tmp_path / "m.weald")
    np.testing.assert_array_equal(
        answers(weald.load(tmp_path / "m.weald"), mixed[0]), answers(model, mixed[0])
    )


@pytest.mark.parametrize(
    ("name", "part", "field", "spoil"),
    [
        ("rotated", lambda member: member.projections_[0], "terms", lambda terms: terms + 100),
        ("rotated", lambda member: member.projections_[0], "terms", lambda terms: terms[:2]),
        ("rotated", lambda member: member.preprocessor_, "sources", lambda sources: sources + 1),
        (
            "discriminant",
            lambda member: member.projections_[0],
            "weights",
            lambda weights: np.tile(weights, 2),
        ),
        ("discriminant", lambda member: member.projections_[0], "weights", lambda weights: weights[1:]),
        ("kernel", lambda member: member, "landmarks_", lambda landmarks: np.tile(landmarks, 2)),
        ("kernel", lambda member: member, "coef_", lambda weights: np.tile(weights, 2)),
        ("boosted", lambda member: member.ensemble_, "outputs", lambda outputs: outputs[1:]),
        ("boosted", lambda member: member.frequent_categories_, "codes", lambda _: {99: np.arange(3)}),
    ],
)
def test_members_that_do_not_fit_together_are_refused(name, part, field, spoil, mixed, tmp_path):
    model = alone(name, n_trees=5).fit(*mixed)
    part = part(model.members_[0][0])
    object.__setattr__(part, field, spoil(getattr(part, field)))
    weald.save(model, tmp_path / "m.weald")
    with pytest.raises(ValueError, match="damaged"):
        weald.load(tmp_path / "m.weald")
