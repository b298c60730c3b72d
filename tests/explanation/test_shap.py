from itertools import combinations
from math import comb

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array
from scipy.special import expit, softmax
from sklearn.feature_selection import RFE, SelectFromModel
from sklearn.linear_model import Ridge

import weald
from weald._engine.tree_arrays import expand


def table(n_rows=400, seed=0):
    random = np.random.default_rng(seed)
    X = pd.DataFrame(
        {
            "size": np.where(random.random(n_rows) < 0.1, np.nan, random.normal(size=n_rows)),
            "soil": random.choice(["clay", "loam", "sand", "peat"], n_rows),
            "depth": random.uniform(1, 3, n_rows),
            "noise": random.normal(size=n_rows),
        }
    )
    return X, 2 * X["size"].fillna(1) + 3 * (X["soil"] == "clay") * X["depth"] + random.normal(0, 0.2, n_rows)


def shapley(worth, n_players):
    values = [0.0] * n_players
    for player in range(n_players):
        for size in range(n_players):
            for others in combinations(set(range(n_players)) - {player}, size):
                gain = worth({*others, player}) - worth(set(others))
                values[player] += gain / (n_players * comb(n_players - 1, size))
    return np.array(values)


def naive_tree_shap(tree, row):
    """A column that is not known sends the row down both sides, by their training weights."""
    nodes, row = expand(tree), row.copy()
    for column, start, end in zip(
        tree.category_columns, tree.category_starts, tree.category_starts[1:], strict=False
    ):
        place = tree.category_places[end - 1 if np.isnan(row[column]) else start + int(row[column])]
        row[column] = np.nan if place < 0 else place

    def worth(known, node=0):
        sides, column = [nodes.children_left[node], nodes.children_right[node]], nodes.feature[node]
        if sides[0] < 0:
            return nodes.value[node]
        if column not in known:
            return np.average([worth(known, each) for each in sides], 0, nodes.weighted_n_node_samples[sides])
        goes_left = (
            nodes.missing_go_to_left[node] if np.isnan(row[column]) else row[column] <= nodes.threshold[node]
        )
        return worth(known, sides[0] if goes_left else sides[1])

    return shapley(worth, len(row))


def totals(found):
    return found.base_values + found.values.sum(axis=1)


@pytest.mark.parametrize("n_classes", [0, 2, 3])
@pytest.mark.parametrize("kind", ["RandomForest", "ExtraTrees", "DecisionTree", "Bagging"])
def test_trees_get_the_values_of_the_definition(kind, n_classes):
    X, y = table(60, seed=n_classes)
    y = pd.qcut(y, n_classes, labels=False) if n_classes else y
    build = getattr(weald, kind + ("Classifier" if n_classes else "Regressor"))
    model = build(random_state=0, **({} if kind == "DecisionTree" else {"n_estimators": 2}))
    model.fit(X, y, sample_weight=1 + X["depth"].round())
    new = table(3, seed=9)[0].assign(size=[np.nan, 0.3, -1], soil=["clay", "chalk", "peat"])
    found, rows = weald.shap_values(model, new), model.inputs_.prepare_float32(model, new)
    wanted = np.mean([[naive_tree_shap(tree, row) for row in rows] for tree in model.ensemble_.trees], axis=0)
    assert_allclose(found.values, wanted if n_classes else wanted[..., 0], atol=1e-12)
    assert_allclose(totals(found), model.predict_proba(new) if n_classes else model.predict(new), atol=1e-12)
    assert found.is_exact and found.scale == ("probability" if n_classes else "target")


def test_shap_agrees_and_plots_them():
    shap = pytest.importorskip("shap")
    X, y = table()
    X = X.drop(columns="soil")
    forest = weald.RandomForestClassifier(5, random_state=0).fit(X, y > 1)
    ours, theirs = (
        weald.shap_values(forest, X[:70]).to_shap(),
        shap.TreeExplainer(forest.to_sklearn())(X[:70]),
    )
    assert_allclose(ours.values, theirs.values, atol=1e-9)
    assert_allclose(ours.base_values, theirs.base_values, atol=1e-9)
    X, y = table()
    ours = weald.shap_values(weald.BoostedTreesClassifier(n_estimators=5).fit(X, y > 1), X[:20]).to_shap()
    for draw, shown in (shap.plots.beeswarm, ours[:, :, 1]), (shap.plots.waterfall, ours[0, :, 1]):
        assert "soil" in " ".join(
            label.get_text() for label in draw(shown, show=False).figure.axes[0].get_yticklabels()
        )


def test_values_add_up_at_depth_120():
    X, y = np.vstack([np.eye(120), np.zeros(120)]), np.random.default_rng(0).normal(size=121)
    tree = weald.DecisionTreeRegressor().fit(X, y)
    assert tree.get_depth() == 120
    assert_allclose(totals(weald.shap_values(tree, X)), y, atol=1e-11)


def test_sparse_rows_several_outputs_and_threads_change_nothing():
    X = np.random.default_rng(0).normal(size=(150, 6)).clip(0)
    forest = weald.RandomForestRegressor(3, random_state=0).fit(X, X[:, :2])
    found = weald.shap_values(forest, X)
    assert_array_equal(weald.shap_values(forest.set_params(n_jobs=2), csr_array(X)).values, found.values)
    assert_allclose(totals(found), forest.predict(X), atol=1e-12)
    assert_array_equal(found.to_frame(1), found.values[..., 1])


def business_table():
    X, y = table(600)
    random = np.random.default_rng(1)
    X["day"] = pd.Timestamp("2024-01-01") + pd.to_timedelta(random.integers(500, size=600), "D")
    words = random.choice([f"w{i}" for i in range(30)], (600, 5))
    X["note"], X["other"] = (
        [" ".join(each) for each in words],
        [" ".join(each) for each in random.permutation(words)],
    )
    X["shop"] = random.choice([f"s{i}" for i in range(40)], 600)
    return X, y + 4 * (X["day"].dt.day_of_week > 4) + 6 * (words == "w1").any(axis=1)


@pytest.mark.parametrize(
    ("model", "target", "link", "scale"),
    [
        (weald.BoostedTreesRegressor(), lambda y: y - 9, lambda raw: raw, "target"),
        (weald.BoostedTreesRegressor("poisson", n_estimators=20), np.abs, np.exp, "log"),
        (weald.BoostedTreesClassifier(n_estimators=20), lambda y: y > 3, expit, "log_odds"),
        (
            weald.BoostedTreesClassifier(n_estimators=20),
            lambda y: y.clip(0, 8) // 4,
            lambda raw: softmax(raw, 1),
            "log_odds",
        ),
    ],
)
def test_boosted_trees_add_up_by_the_users_columns(model, target, link, scale):
    X, y = business_table()
    found = weald.shap_values(model.set_params(random_state=0).fit(X, target(y)), X[:70])
    assert_allclose(link(totals(found)), getattr(model, "predict_proba", model.predict)(X[:70]), atol=1e-9)
    assert (found.scale, found.feature_names) == (scale, list(X))
    sizes = found.to_frame().abs().mean()
    assert min(sizes["day"], sizes["note"], sizes["soil"]) > 2 * sizes["noise"]


def test_an_empty_text_gets_none_of_the_other_texts_value():
    X, y = business_table()
    model = weald.BoostedTreesRegressor(n_estimators=20).fit(X, y)
    found = weald.shap_values(model, X[:20].assign(other="")).to_frame().abs().mean()
    assert found["other"] < 1e-9 < 0.5 < found["note"]


@pytest.fixture(scope="module")
def deep():
    return weald.DeepForestRegressor(random_state=0).fit(*table())


def test_sampled_values_are_near_exhaustive_ones_and_know_how_near(deep):
    new, background = table(4, seed=5)[0], table(32, seed=6)[0]
    found = weald.shap_values(deep, new, background=background)

    def exhaustive(row):
        return shapley(lambda known: deep.predict(background.assign(**row.iloc[sorted(known)])).mean(), 4)

    errors = np.abs(found.values - [exhaustive(row) for _, row in new.iterrows()])
    assert errors.max() < 0.05 and (errors < 4 * found.standard_errors + 1e-9).all()
    assert found.standard_errors.max() < 0.3 and not found.is_exact


def test_the_kept_background_stands_for_the_training_rows(deep, tmp_path):
    X, y = table()
    found = weald.shap_values(deep, X[:6])
    assert_allclose(totals(found), deep.predict(X[:6]), atol=1e-9)
    assert_allclose(found.values, weald.shap_values(deep, X[:6], background=X).values, atol=0.5)
    assert found.base_values[0] == pytest.approx(y.mean(), abs=0.3)
    weald.save(deep, tmp_path / "m.weald")
    assert_allclose(
        weald.shap_values(weald.load(tmp_path / "m.weald"), X[3:4]).values, found.values[3:4], atol=1e-12
    )
    assert (
        not np.isin(
            deep.background_[:, 2:] @ [1, 1j], deep.inputs_.prepare_float32(deep, X)[:, 2:] @ [1, 1j]
        ).mean()
        > 0.05
    )


def test_the_background_keeps_correlations():
    X = np.random.default_rng(0).normal(size=(600, 3)) @ [[1, 1, 0], [0, 0.3, 0], [0, 0, 1]]
    model = weald.WeightedForestClassifier(5, random_state=0).fit(X, X[:, 0] > 0)
    assert_allclose(np.corrcoef(model.background_.T), np.corrcoef(X.T), atol=0.2)


@pytest.mark.parametrize("build", [weald.DeepForestClassifier, weald.WeightedForestClassifier])
def test_calibrated_classifiers_add_up_to_their_probabilities(build):
    X, y = business_table()
    model = build(random_state=0).fit(X, np.where(y > 6, "big", "small"))
    found = weald.shap_values(model, X[:3])
    assert found.values.shape == (3, 8, 2) and found.scale == "probability"
    assert_allclose(totals(found), model.predict_proba(X[:3]), atol=1e-9)
    assert_array_equal(found.to_frame(), found.to_frame(model.positive_class_))
    assert "towards 'big'" in repr(found)


def test_other_models_are_measured_against_the_rows_or_against_zeros():
    X = np.random.default_rng(0).normal(size=(40, 3)).clip(0)
    model = weald.BaggingRegressor(Ridge(1e-9), 2, random_state=0).fit(X, X @ [1, -2, 0])
    assert_allclose(weald.shap_values(model, X).values, (X - X.mean(axis=0)) * [1, -2, 0], atol=1e-6)
    assert_allclose(weald.shap_values(model, csr_array(X[:2])).values, X[:2] * [1, -2, 0], atol=1e-6)
    with pytest.raises(ValueError, match="background"):
        weald.shap_values(model, X[:1])
    with pytest.raises(TypeError, match="from_sklearn"):
        weald.shap_values(Ridge().fit(X, X[:, 0]), X)


def test_a_deep_forests_importances_select_columns(deep):
    assert deep.feature_importances_.sum() == pytest.approx(1) and deep.feature_importances_.argmin() == 3
    X = np.random.default_rng(0).normal(size=(200, 5))
    for members in ("auto", ["rotated"], ["discriminant", Ridge()]):
        model = weald.DeepForestRegressor(members=members, max_levels=1, n_trees=20, random_state=0)
        assert SelectFromModel(model, max_features=2).fit(X, X[:, 1] - X[:, 3]).get_support(
            True
        ).tolist() == [1, 3]
    assert RFE(model, n_features_to_select=2, step=2).fit(X, X[:, 1] - X[:, 3]).get_support(
        True
    ).tolist() == [1, 3]


def test_a_forest_can_be_sampled_against_a_background():
    X, y = business_table()
    X = X[["soil", "day", "size"]]
    forest = weald.RandomForestRegressor(3, random_state=0).fit(X, y)
    found = weald.shap_values(forest, X[:2], background=X[:30])
    assert_allclose(totals(found), forest.predict(X[:2]))
    assert_allclose(found.base_values, forest.predict(X[:30]).mean())
