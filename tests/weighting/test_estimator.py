import pickle
import tracemalloc
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csc_array
from scipy.special import softmax
from sklearn import ensemble
from sklearn.datasets import load_digits, make_classification
from sklearn.frozen import FrozenEstimator
from sklearn.metrics import log_loss, recall_score
from sklearn.utils.estimator_checks import parametrize_with_checks

import weald
from weald import RandomForestClassifier
from weald import WeightedForestClassifier as Weighted
from weald.io.models import ModelFileError
from weald.weighting.optimiser import ORDERS

X, y = make_classification(600, 8, n_informative=5, n_classes=4, random_state=0)
BOTH = pytest.mark.parametrize("make", [Weighted, Weighted.as_published])
AS_SKLEARNS_FOREST = {
    f"check_sample_weight_equivalence_on_{kind}_data": "a bootstrap draws repeated rows differently"
    for kind in ("dense", "sparse")
}


@parametrize_with_checks(
    [Weighted(10), Weighted.as_published(n_estimators=10)],
    expected_failed_checks=lambda _: AS_SKLEARNS_FOREST,
)
def test_estimator_checks(estimator, check):
    check(estimator)


def leaf_shares(model, X):
    return np.stack([tree.predict_proba(X) for tree in model.forest_.estimators_], axis=1)


def test_published_probabilities_are_the_softmax_of_the_voters_weights():
    model = Weighted.as_published(forest=RandomForestClassifier(20, max_depth=5), random_state=0).fit(X, y)
    votes = np.eye(4)[leaf_shares(model, X).argmax(axis=2)]
    np.testing.assert_allclose(model.predict_proba(X), softmax((votes * model.weights_).sum(axis=1), axis=1))


def test_calibrated_probabilities_weigh_each_leafs_shares():
    model = Weighted(forest=RandomForestClassifier(20, max_depth=5), l2=0.1, random_state=0).fit(X, y)
    sums = (leaf_shares(model, X) * model.weights_).sum(axis=1)
    np.testing.assert_allclose(model.predict_proba(X), model.calibration_.apply(sums))
    np.testing.assert_allclose(model.weights_.sum(axis=0), 1)


def test_as_published_weighs_the_plain_forest_of_the_same_seed():
    model, plain = Weighted.as_published(random_state=3).fit(X, y), RandomForestClassifier(random_state=3)
    assert np.array_equal(model.forest_.predict_proba(X), plain.fit(X, y).predict_proba(X))
    assert not isinstance(model, RandomForestClassifier) and not hasattr(model, "estimators_")


def test_half_of_the_defaults_trees_are_the_plain_forests_and_half_cut_at_random():
    ours, plain = (kind(10, random_state=3).fit(X, y) for kind in (Weighted, RandomForestClassifier))
    assert (ours.forest_.apply(X) == plain.apply(X)).all(axis=0).tolist() == [True] * 5 + [False] * 5
    assert [tree.splitter for tree in ours.forest_] == ["best"] * 5 + ["random"] * 5
    assert np.array_equal(ours.forest_.to_sklearn().predict(X), ours.forest_.predict(X))


@pytest.mark.parametrize("votes", ["out_of_bag", "in_bag"])
def test_the_first_loss_counts_the_right_trees(votes):
    model = Weighted.as_published(n_estimators=20, votes=votes, validation_fraction=0, dropout=0, l2=0)
    cast = leaf_shares(model.fit(X, y), X)
    for tree, drawn in enumerate(model.forest_.estimators_samples_ if votes == "out_of_bag" else ()):
        cast[drawn, tree] = 0
    voted = cast.any(axis=(1, 2))
    expected = log_loss(y[voted], softmax(cast[voted].mean(axis=1), axis=1))
    assert model.loss_history_["training"][0] == pytest.approx(expected)


def test_the_default_has_a_lower_log_loss_than_the_plain_forest():
    X, y = load_digits(return_X_y=True)
    ours, plain = (
        log_loss(y[1::2], kind(random_state=0).fit(X[::2], y[::2]).predict_proba(X[1::2]))
        for kind in (Weighted, RandomForestClassifier)
    )
    assert ours < 0.5 * plain


def test_mixed_leaves_keep_their_information():
    random = np.random.default_rng(0)
    level = random.integers(3, size=(6000, 1))
    model = Weighted(random_state=0).fit(level, random.random(6000) < np.array([0.05, 0.2, 0.4])[level[:, 0]])
    np.testing.assert_allclose(model.predict_proba([[0], [1], [2]])[:, 1], [0.05, 0.2, 0.4], atol=0.03)


@BOTH
def test_early_stopping_keeps_the_best_epoch(make):
    model = make(n_estimators=30, learning_rate=0.3, patience=3, max_epochs=2000, random_state=0).fit(X, y)
    losses = model.loss_history_["validation"]
    assert model.best_epoch_ == losses.argmin() == len(losses) - 4


def test_auto_takes_the_order_with_the_least_validation_loss():
    fits = {a: Weighted.as_published(a, n_estimators=20, random_state=0).fit(X, y) for a in (*ORDERS, "auto")}
    best = min(ORDERS, key=lambda alpha: fits[alpha].loss_history_["validation"].min())
    assert fits["auto"].alpha_ == best and np.array_equal(fits["auto"].weights_, fits[best].weights_)


@BOTH
def test_top_k_keeps_the_dense_solutions_largest_and_trains_again(make):
    dense, sparse = (make(top_k=k, l2=0.01, random_state=0).fit(X, y) for k in (None, 2))
    assert np.array_equal(sparse.links_, dense.weights_ >= np.sort(dense.weights_)[:, [-2]])
    assert not sparse.weights_[~sparse.links_].any() and set(sparse.loss_history_["pass"]) == {1, 2}
    for name, trees in sparse.experts_.items():
        assert set(trees) == set(np.flatnonzero(sparse.weights_[:, name]))
        assert (np.diff(sparse.weights_[trees, name]) <= 0).all()
    assert sparse.score(X, y) > 0.95


def test_groups_keep_twins_from_teaching_confidence():
    random = np.random.default_rng(0)
    subjects = np.arange(120).repeat(5)
    twins, labels = random.random((120, 5))[subjects], random.integers(2, size=120)[subjects]
    fooled, honest = (
        Weighted(oob_score=True, random_state=0).fit(twins, labels, groups=g)
        for g in (np.arange(600), subjects)
    )
    assert fooled.oob_score_ > 0.95 and honest.oob_score_ < 0.65
    assert honest.predict_proba(random.random((200, 5))).max(axis=1).mean() < 0.62


def test_the_out_of_bag_score_is_not_flattered_by_the_weights():
    noise = np.random.default_rng(0).integers(4, size=(6, 600))
    options = {"l2": 0, "learning_rate": 3, "validation_fraction": 0, "dropout": 0, "oob_score": True}
    fits = [Weighted.as_published(1.0, random_state=0, **options).fit(X, labels) for labels in noise]
    assert np.mean([fit.loss_history_["training"][-1] for fit in fits]) < 0.95 * np.log(4)  # they do overfit
    assert np.mean([fit.oob_score_ for fit in fits]) < 0.28


@pytest.mark.parametrize("how", ["class_weight", "sample_weight"])
def test_a_heavy_rare_class_gets_out_of_bag_votes_and_more_predictions(how):
    X, y = make_classification(4000, weights=[0.98], flip_y=0, class_sep=0.7, random_state=0)
    model = Weighted(
        oob_score=True, class_weight="balanced" if how == "class_weight" else None, random_state=0
    )
    model.fit(X[::2], y[::2], sample_weight=None if how == "class_weight" else 1 + 48 * y[::2])
    plain = Weighted(random_state=0).fit(X[::2], y[::2])
    assert np.isfinite(model.oob_decision_function_).all()
    assert recall_score(y[1::2], model.predict(X[1::2])) > recall_score(y[1::2], plain.predict(X[1::2])) + 0.3


@BOTH
def test_rows_without_weight_teach_nothing(make):
    weights, other = np.arange(600) % 3 > 0, np.where(np.arange(600) % 3 > 0, y, 0)
    first, second = (make(n_estimators=20, random_state=0).fit(X, labels, weights) for labels in (y, other))
    assert np.array_equal(first.predict_proba(X), second.predict_proba(X))


@BOTH
@pytest.mark.parametrize("votes", ["out_of_bag", "in_bag", "held_out"])
@pytest.mark.parametrize("labels", [[0], [0, 1], [0] * 15 + [1] * 14 + [2]])
def test_tiny_tables(make, votes, labels):
    rows = np.array(labels, float)[:, None]
    model = make(votes=votes, random_state=0).fit(rows, labels)
    np.testing.assert_allclose(model.predict_proba(rows).sum(axis=1), 1)
    assert model.score(rows, labels) > 0.9 or len(labels) == 2


@BOTH
def test_frames_sparse_tables_and_threads(make):
    dense = make(n_estimators=20, random_state=0).fit(X, y).predict_proba(X)
    sparse = make(n_estimators=20, random_state=0, n_jobs=2, oob_score=False).fit(csc_array(X), y)
    assert np.array_equal(sparse.predict_proba(csc_array(X)), dense)
    frame = pd.DataFrame({"colour": np.array(["red", "blue", "green", None])[y], "size": X[:, 0]})
    frame.loc[::7, "size"] = np.nan
    names = np.array(list("abcd"))[y]
    assert make(random_state=0).fit(frame, names).score(frame, names) == 1


@pytest.mark.parametrize("library", [weald, ensemble])
@pytest.mark.parametrize("wrap", [lambda forest: forest, FrozenEstimator])
def test_a_fitted_forest_gives_what_growing_it_gives(library, wrap, tmp_path):
    forest = library.RandomForestClassifier(20, random_state=1)
    grown = Weighted(forest=forest, random_state=0).fit(X, y)
    assert not hasattr(forest, "classes_")
    adopted = Weighted(forest=wrap(forest.fit(X, y)), random_state=0).fit(X, y)
    weald.save(adopted, tmp_path / "m")
    forest.fit(X, y[::-1])
    for model in (adopted, weald.load(tmp_path / "m")):
        assert np.array_equal(model.predict_proba(X), grown.predict_proba(X))


def test_a_held_out_table_may_lack_a_class():
    forest = weald.ExtraTreesClassifier(20, random_state=0).fit(X[:300], y[:300])
    held = (np.arange(600) >= 300) & (y != 1)
    model = Weighted.as_published(forest=forest, votes="held_out").fit(X[held], y[held])
    assert model.classes_.tolist() == [0, 1, 2, 3] and model.weights_[:, 1].mean() < model.weights_.mean()


def test_set_aside_rows_are_kept_from_the_trees():
    model = Weighted(votes="held_out", random_state=0).fit(X, y)
    assert len(np.unique(np.concatenate(model.forest_.estimators_samples_))) == pytest.approx(420, abs=3)


def test_votes_that_would_not_be_honest_are_refused():
    forest, rare = RandomForestClassifier(20, random_state=0).fit(X, y), np.arange(600) < 5
    balanced = RandomForestClassifier(20, class_weight="balanced").fit(X, rare)
    for model, data, words in [
        (Weighted(forest=forest), (X[::-1], y[::-1]), "in their order"),
        (Weighted(forest=forest), (X[:99], y[:99]), "in their order"),
        (Weighted(forest=forest), (X, y, None, np.arange(600) // 2), "whole groups"),
        (Weighted(forest=forest), (X, y + 1), "class 4"),
        (Weighted(forest=forest, votes="held_out"), (X, y), "grown on this table"),
        (Weighted(forest=weald.ExtraTreesClassifier(2).fit(X, y)), (X, y), "bootstrap=False"),
        (Weighted(forest=balanced), (X, rare), "class True"),
        (Weighted(), (X, y, X[:, 0]), "Negative"),
        (Weighted(clip=False), (X, y), "clip=False"),
        (Weighted(alpha=0), (X, y), "'alpha' parameter"),
    ]:
        with pytest.raises(ValueError, match=words):
            model.fit(*data)
        assert not hasattr(model, "n_features_in_")
    with pytest.raises(TypeError, match="RandomForestClassifier"):
        Weighted(forest=weald.RandomForestRegressor()).fit(X, y)


def test_weighing_a_hundred_classes_takes_a_few_bytes_for_each_row_and_tree():
    rows = np.random.default_rng(0).random((40000, 3), np.float32)
    labels = (rows[:, 0] * 100).astype(int)
    model = Weighted.as_published(
        forest=RandomForestClassifier(max_samples=500).fit(rows, labels), max_epochs=1
    )
    model.fit(rows, labels)  # compiles
    tracemalloc.start()
    model.fit(rows, labels)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 5 * 40000 * 100  # float32 sums for all rows and classes would add 4


@BOTH
def test_empty_columns_of_a_wide_table_change_nothing(make):
    model = make(forest=RandomForestClassifier(10, max_features=None), random_state=0)
    wide = np.hstack([np.zeros((600, 3000)), X[:, :1]])
    expected = model.fit(X[:, :1], y).predict_proba(X[:, :1])
    assert np.array_equal(model.fit(wide, y).predict_proba(wide), expected)
    assert np.array_equal(model.predict_proba(wide[:1]), expected[:1])


@BOTH
def test_few_rows_get_the_bits_of_many_and_infinity_is_refused(make):
    holes = np.where(np.random.default_rng(0).random(X.shape) < 0.1, np.nan, X)
    model = make(forest=RandomForestClassifier(20, max_depth=6)).fit(holes, y)
    for n_rows in (1, 16):
        assert np.array_equal(model.predict_proba(holes[:n_rows]), model.predict_proba(holes)[:n_rows])
    with pytest.raises(ValueError, match="infinity"):
        model.predict(np.full((1, 8), np.inf))


@BOTH
def test_files_and_pickles_give_the_same_bits(make, tmp_path):
    model = make(n_estimators=10, top_k=2, random_state=0).fit(X, y, groups=np.arange(600) // 3)
    weald.save(model, tmp_path / "m")
    for twin in (weald.load(tmp_path / "m"), pickle.loads(pickle.dumps(model))):
        assert np.array_equal(twin.predict_proba(X), model.predict_proba(X))
        assert np.array_equal(twin.loss_history_["training"], model.loss_history_["training"])


@pytest.mark.parametrize(
    "spoil",
    [
        lambda m: setattr(m, "ensemble_", replace(m.ensemble_, weights=m.weights_[1:])),
        lambda m: m.weights_.fill(np.nan),
        lambda m: m.calibration_.terms.fill(1e9),
        lambda m: setattr(
            m, "ensemble_", replace(m.ensemble_, link=replace(m.calibration_, terms=np.ones(6)))
        ),
        lambda m: setattr(m, "classes_", m.classes_[1:]),
        lambda m: setattr(m, "forest_", None),
    ],
)
def test_a_file_whose_parts_disagree_is_refused(spoil, tmp_path):
    model = Weighted(5).fit(X, y)
    spoil(model)
    weald.save(model, tmp_path / "m")
    with pytest.raises(ModelFileError, match="damaged"):
        weald.load(tmp_path / "m")
