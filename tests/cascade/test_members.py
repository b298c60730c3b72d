"""Members are estimators: any may be one, a fitted cascade shows them, and none turns into another."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import BaseEstimator, ClassifierMixin, clone, is_classifier, is_regressor
from sklearn.datasets import make_classification, make_friedman1
from sklearn.model_selection import cross_val_score

import weald
from weald import DeepForestClassifier, DeepForestRegressor
from weald.cascade.defaults import MEMBERS

FIRST = ["boosted_features", "neural", "boosted", "wide", "discriminant"]
SMOOTH = ["rotated", "discriminant", "kernel", "neural"]
RANDOM = np.random.RandomState(0)
X = pd.DataFrame(RANDOM.randn(300, 6), columns=list("uvwxyz")).assign(
    town=RANDOM.choice(list("abcdefgh"), 300)
)
NUMBERS = (X.u + X.v + 2 * X.town.isin(list("aceg"))).to_numpy()
LABELS = np.where(NUMBERS > 1, "yes", "no")
TASKS = [(DeepForestClassifier, LABELS), (DeepForestRegressor, NUMBERS)]
each_task = pytest.mark.parametrize(("kind", "y"), TASKS)


def answers(model, X):
    return getattr(model, "predict_proba", model.predict)(X)


def names(model):
    return model.leaderboard_.groupby("level")["member"].agg(list).tolist()


@pytest.mark.parametrize(
    ("kind", "table", "second"),
    [
        (DeepForestClassifier, (X, LABELS), ["shallow_boosted", "extra"]),
        (DeepForestRegressor, make_friedman1(2600, 6, random_state=0), ["shallow_boosted", "wide_extra"]),
    ],
)
def test_spelling_out_the_default_gives_the_default(kind, table, second):
    default = kind(n_trees=5, random_state=0).fit(*table)
    both = kind(n_trees=5, max_levels=2, random_state=0).fit(*table)
    assert names(both) == [FIRST, second]
    for members in [FIRST, second], clone(both.members_):
        spelt_out = kind(members=members, n_trees=5, random_state=0).fit(*table)
        assert_array_equal(answers(spelt_out, table[0]), answers(default, table[0]))


@each_task
def test_a_level_is_its_leaderboards_blend_of_its_members(kind, y, tmp_path):
    model = kind(n_trees=10, random_state=0).fit(X, y)
    board = model.leaderboard_
    assert list(board) == ["level", "member", "score", "weight", "seconds"]
    assert_allclose(board.groupby("level")["weight"].sum(), 1)
    assert (board["score"] > 0.3).all() and (board["score"] < 1).all() and (board["seconds"] > 0).all()
    weald.save(model, tmp_path / "m")
    loaded = weald.load(tmp_path / "m")
    pd.testing.assert_frame_equal(loaded.leaderboard_, board)
    first = np.array([answers(member, X) for member in loaded.members_[0]])
    blended = np.tensordot(board["weight"][board["level"] == 1], first, 1)
    if kind is DeepForestRegressor:
        assert_allclose(blended, next(model.staged_predict(X)))
    else:
        assert np.mean(model.classes_[blended.argmax(axis=1)] == next(model.staged_predict(X))) > 0.97


def test_a_later_member_predicts_from_the_columns_and_the_level_before():
    model = DeepForestClassifier(members=["extra"], n_trees=5, blend=False, max_levels=2, random_state=0).fit(
        X, LABELS
    )
    (first,), (second,) = model.members_
    assert_array_equal(second.predict_proba(np.c_[X, first.predict_proba(X)]), model.predict_proba(X))
    assert model.leaderboard_["score"].tolist() == model.level_scores_.tolist()


@each_task
@pytest.mark.parametrize("name", MEMBERS)
def test_a_member_is_an_estimator_of_its_own(name, kind, y, tmp_path):
    member = kind(members=[name], n_trees=20, max_levels=1, random_state=0).fit(X, y).members_[0][0]
    assert (is_classifier(member), is_regressor(member)) == (y is LABELS, y is NUMBERS)
    assert cross_val_score(member.set_params(random_state=0), X, y, cv=2, error_score="raise").mean() > (
        0.6 if y is LABELS else 0.4
    )
    weald.save(member, tmp_path / "m")
    assert_array_equal(weald.load(tmp_path / "m").predict(X), member.predict(X))


@pytest.mark.parametrize(
    "name", [name for name in weald.__all__ if name.endswith(("Classifier", "Regressor"))]
)
def test_any_weald_estimator_is_a_member_and_is_saved(name, tmp_path):
    kind, y = TASKS[name.endswith("Regressor")]
    given = getattr(weald, name)()
    given.set_params(**{size: 5 for size in ("n_estimators", "n_trees") if hasattr(given, size)})
    model = kind(members=[given, "extra"], n_trees=5, random_state=0).fit(X, y, groups=np.arange(300) // 2)
    assert names(model) == [[name, "extra"]] * 2 and model.leaderboard_["score"].min() > 0.2
    assert not hasattr(given, "n_features_in_")
    weald.save(model, tmp_path / "m")
    assert_array_equal(answers(weald.load(tmp_path / "m"), X), answers(model, X))


def test_a_weald_member_is_told_the_categories_and_the_groups():
    model = DeepForestClassifier(members=[weald.WeightedForestClassifier(5)], max_levels=1)
    fitted = model.fit(X, LABELS, groups=np.arange(300) // 3).members_[0][0].estimators_[0].forest_
    assert fitted.is_categorical_.tolist() == [False] * 6 + [True]
    assert len(set(fitted.sampler_.groups)) * 3 == fitted.sampler_.n_rows


WIDE = RANDOM.rand(40, 2100)
UNSUITABLE = {
    "sparse": (sparse.csr_array(WIDE[:, :10]), SMOOTH),
    "columns": (WIDE, SMOOTH),
    "none of its columns varies": (np.ones((40, 8)), SMOOTH),
}


@pytest.mark.parametrize("reason", UNSUITABLE)
def test_auto_leaves_out_the_members_that_are_errors_when_asked_for(reason):
    (table, refused), y = UNSUITABLE[reason], WIDE[:, 0] > 0.5
    assert not set(refused) & set(names(DeepForestClassifier(n_trees=5).fit(table, y))[0])
    for name in refused:
        with pytest.raises(ValueError, match=f"member '{name}' cannot take this table: .*{reason}"):
            DeepForestClassifier(members=["extra", name], n_trees=5).fit(table, y)


def test_a_wrong_member_of_a_later_level_is_refused_at_once():
    with pytest.raises(ValueError, match="no member named 'oak'"):
        DeepForestClassifier(members=[["extra"], ["oak"]], max_levels=1).fit(X, LABELS)


def test_the_architecture_pages_example_is_all_that_a_new_member_needs(monkeypatch, tmp_path):
    page, module = (
        (Path(__file__).parents[2] / "docs" / "architecture.md").read_text(),
        {"__name__": "builtins"},
    )
    exec(re.search(r"```python\n(.*?)```", page, re.S)[1], module)
    monkeypatch.setitem(MEMBERS, "centroids", lambda defaults: module["Centroids"]())
    table, y = make_classification(200, 6, n_clusters_per_class=1, class_sep=2, random_state=0)
    model = DeepForestClassifier(members=["centroids", "extra"], n_trees=5).fit(table, y)
    assert names(model)[0] == ["centroids", "extra"] and model.leaderboard_["score"][0] > 0.9
    weald.save(model, tmp_path / "m")
    assert_array_equal(weald.load(tmp_path / "m").predict_proba(table), model.predict_proba(table))
    with pytest.raises(ValueError, match="'centroids' cannot take this table: it is sparse"):
        model.fit(sparse.csr_array(table), y)


def test_a_member_that_predicts_nan_is_named():
    class Broken(ClassifierMixin, BaseEstimator):
        def fit(self, X, y):
            self.classes_ = np.unique(y)
            return self

        def predict_proba(self, X):
            return np.full((len(X), 2), np.nan)

    with pytest.raises(ValueError, match=r"Broken\(\) predicted NaN"):
        DeepForestClassifier(members=[Broken()]).fit(X, LABELS)


def test_bagging_can_be_a_member_for_several_outputs():
    X, y = make_friedman1(120, random_state=0)
    model = DeepForestRegressor(members=[weald.BaggingRegressor()], max_levels=1, random_state=0)
    assert model.fit(X, np.c_[y, -y]).score(X, np.c_[y, -y]) > 0.7


def test_the_leaderboard_shows_no_score_that_may_have_leaked():
    random = np.random.RandomState(0)
    model = DeepForestClassifier(members=["random"], n_trees=20, max_levels=3, random_state=0)
    scores = model.fit(random.randint(4, size=(300, 4)), random.randint(2, size=300)).leaderboard_["score"]
    assert len(scores) == 3 and scores.max() < 0.6


def test_a_regressors_later_members_predict_from_scaled_predictions():
    X, y = make_friedman1(200, random_state=0)
    y += 1000
    model = DeepForestRegressor(members=["random"], n_trees=20, random_state=0).fit(X, y)
    (first,), (second,) = model.members_
    assert second.score(np.c_[X, (first.predict(X) - y.mean()) / np.ptp(y)], y) > 0.7
