import pickle

import numpy as np
import pandas as pd
import pytest
import sklearn.ensemble
import sklearn.tree
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import Ridge

import weald
from tests.forest.tables import BAGGING, FORESTS, NAMES, TREES, answers, small, table
from tests.parity.oracle import assert_same, assert_same_model, assert_same_trees, namesake

SUPPORTED_BY_TOOLS = ["DecisionTreeRegressor", *FORESTS]


def tool(name):
    return pytest.importorskip(name, exc_type=ImportError)


def shapes(name):
    if name in BAGGING:
        return [{}, {"max_features": 3, "bootstrap_features": True}]
    return [{}, {"max_leaf_nodes": 9}, {"ccp_alpha": 0.01}, {"min_samples_split": 1000}]


def assert_alike(ours, theirs, X):
    if type(ours).__name__ in BAGGING:
        assert_same_trees(ours, theirs)
        assert_same(answers(ours, X), answers(theirs, X))
        assert_same(ours.estimators_samples_, theirs.estimators_samples_)
    else:
        assert_same_model(ours, theirs, X)


@pytest.mark.parametrize("name", NAMES)
def test_to_sklearn_gives_the_same_model(name):
    X, y = table(name, missing=0.15)
    for options in shapes(name):
        ours = small(name, **options).fit(X, y, np.arange(len(y)) % 3)
        theirs = pickle.loads(pickle.dumps(ours.to_sklearn()))
        assert type(theirs) is namesake(name)
        assert_alike(ours, theirs, X)


@pytest.mark.parametrize("name", NAMES)
def test_from_sklearn_gives_the_same_model(name):
    X, y = table(name, missing=0.15)
    for options in shapes(name):
        theirs = namesake(name)(random_state=0, **options)
        theirs.set_params(**{} if name in TREES else {"n_estimators": 4}).fit(X, y, np.arange(len(y)) % 3)
        ours = pickle.loads(pickle.dumps(weald.from_sklearn(theirs)))
        assert type(ours) is getattr(weald, name)
        assert_alike(ours, theirs, X)
        assert_alike(ours, ours.to_sklearn(), X)


@pytest.mark.parametrize("name", NAMES)
def test_the_converted_model_has_every_attribute_of_a_fitted_one(name):
    X, y = table(name)
    frame, y = pd.DataFrame(X).add_prefix("x"), y.astype(str) if "Classifier" in name else y
    options = {} if name in TREES else {"oob_score": True, "bootstrap": True, "n_estimators": 30}
    converted = small(name, **options).fit(frame, y).to_sklearn()
    fitted = clone(converted).fit(frame, y)
    assert set(vars(converted)) == set(vars(fitted))
    assert_same(converted.predict(frame), fitted.predict(frame))
    back = weald.from_sklearn(fitted)
    assert_same(back.predict(frame), fitted.predict(frame))
    assert getattr(back, "oob_score_", None) == getattr(fitted, "oob_score_", None)


@pytest.mark.parametrize("name", TREES + FORESTS)
def test_several_outputs_convert(name):
    X, y = table(name)
    ours = small(name).fit(X, np.c_[y, y > 0])
    assert_same_model(ours, ours.to_sklearn(), X)
    assert_same_model(weald.from_sklearn(ours.to_sklearn()), ours, X)


@pytest.mark.parametrize("name", ["RandomForestClassifier", "BaggingRegressor"])
def test_a_converted_ensemble_goes_on_growing(name):
    X, y = table(name)
    whole = small(name, n_estimators=8).fit(X, y)
    theirs = small(name).fit(X, y).to_sklearn()
    for model in (weald.from_sklearn(theirs), theirs):
        model.set_params(warm_start=True, n_estimators=8).fit(X, y)
        assert_same(answers(model, X), answers(whole, X))


def test_bagging_keeps_other_members():
    X, y = table("Regressor")
    ours = small("BaggingRegressor", estimator=Ridge(), max_features=2).fit(X, y)
    assert_same(ours.to_sklearn().predict(X), ours.predict(X))
    assert_same(weald.from_sklearn(ours.to_sklearn()).predict(X), ours.predict(X))


@pytest.mark.parametrize("name", ["DecisionTreeRegressor", "ExtraTreesRegressor", "BaggingRegressor"])
def test_rescued_columns_convert_exactly_or_not_at_all(name):
    X, y = table(name)
    tiny, rows = X * 1e-10, table(name, 2000, missing=0.1, seed=1)[0] * 1e-10
    ours = small(name).fit(tiny, y * 1e-12)
    assert_same(ours.to_sklearn().predict(rows), ours.predict(rows))
    for lost in (X + 1.7e9, X * 1e-60):
        frame = pd.DataFrame({"plain": X[:, 1], "stamp": lost[:, 0]})
        with pytest.raises(ValueError, match=r"column 'stamp'.*float32"):
            small(name).fit(frame, y).to_sklearn()


def test_a_shifted_column_that_no_split_uses_converts():
    X = np.c_[np.arange(40), 1.7e9 + np.arange(40) % 2]
    ours = small("DecisionTreeClassifier").fit(X, X[:, 0] > 20)
    assert_same(ours.to_sklearn().predict(X), X[:, 0] > 20)


@pytest.mark.parametrize("name", NAMES)
def test_categories_are_refused_by_name(name):
    X, y = table(name)
    frame = pd.DataFrame({"x": X[:, 0], "colour": np.array(["red", "green", "blue"])[np.arange(len(y)) % 3]})
    with pytest.raises(ValueError, match="'colour' as category"):
        small(name).fit(frame, y).to_sklearn()


def test_categorical_splits_of_scikit_learn_are_refused():
    if "categorical_features" not in sklearn.tree.DecisionTreeRegressor().get_params():
        pytest.skip("needs scikit-learn 1.10")
    X = np.arange(30).reshape(-1, 1) % 5
    with pytest.raises(ValueError, match="categorical splits"):
        weald.from_sklearn(sklearn.tree.DecisionTreeRegressor(categorical_features=[0]).fit(X, X[:, 0] % 2))


def test_other_models_are_refused():
    X, y = table("Regressor")
    for kind in (sklearn.ensemble.RandomForestRegressor, weald.RandomForestRegressor):
        subclass = type(kind.__name__, (kind,), {})(2).fit(X, y)
        with pytest.raises(TypeError, match="subclasses"):
            subclass.to_sklearn() if hasattr(subclass, "to_sklearn") else weald.from_sklearn(subclass)
    for model in (Ridge().fit(X, y), small("RandomForestRegressor").fit(X, y), "forest"):
        with pytest.raises(TypeError, match="Cannot convert"):
            weald.from_sklearn(model)
    with pytest.raises(NotFittedError):
        weald.from_sklearn(sklearn.ensemble.RandomForestRegressor())
    with pytest.raises(NotFittedError):
        weald.BaggingRegressor().to_sklearn()


@pytest.mark.parametrize(
    ("array", "node", "value"),
    [
        ("children_left", 0, 10**6),
        ("children_left", 1, 0),
        ("children_left", 0, -7),
        ("children_right", 0, -1),
        ("children_right", 0, 1),
        ("feature", 0, 5),
        ("feature", 0, -2),
        ("threshold", 0, np.nan),
    ],
)
def test_damaged_trees_are_refused(array, node, value):
    theirs = sklearn.ensemble.RandomForestRegressor(2, random_state=0).fit(*table("Regressor"))
    getattr(theirs[1].tree_, array)[node] = value
    with pytest.raises(ValueError, match="cannot be converted"):
        weald.from_sklearn(theirs)


def test_a_tree_with_other_classes_than_its_forest_is_refused():
    X, y = table("Classifier")
    theirs = sklearn.ensemble.RandomForestClassifier(2).fit(X, y)
    theirs.estimators_[0].fit(X, y > 0)
    with pytest.raises(ValueError, match="classes"):
        weald.from_sklearn(theirs)


@pytest.mark.parametrize("max_leaf_nodes", [None, 20])
def test_a_tree_pruned_by_hand_converts(max_leaf_nodes):
    X, y = table("Regressor")
    theirs = sklearn.tree.DecisionTreeRegressor(max_leaf_nodes=max_leaf_nodes).fit(X, y)
    theirs.tree_.children_left[1] = -1
    assert_same(weald.from_sklearn(theirs).predict(X), theirs.predict(X))


@pytest.mark.parametrize("name", SUPPORTED_BY_TOOLS)
def test_shap_values_add_up_to_our_answers(name):
    X, y = table(name, 500, missing=0.15)
    ours = small(name, max_depth=6).fit(X, y)
    explainer = tool("shap").TreeExplainer(ours.to_sklearn())
    totals = explainer.shap_values(X[:60]).sum(axis=1) + explainer.expected_value
    np.testing.assert_allclose(totals, answers(ours, X[:60]), atol=1e-9)


def to_onnx(converted, X):
    options = {"zipmap": False} if hasattr(converted, "classes_") else None
    return tool("skl2onnx").to_onnx(converted, X[:1], options=options)


def run_onnx(graph, X):
    session = tool("onnxruntime").InferenceSession(
        graph.SerializeToString(), providers=["CPUExecutionProvider"]
    )
    return session.run(None, {"X": X})[-1].squeeze()


@pytest.mark.parametrize("name", [*SUPPORTED_BY_TOOLS, *BAGGING])
def test_onnx_runtime_gives_our_answers(name):
    X, y = table(name, 500, missing=0.15)
    X = X.astype(np.float32)
    ours, complete = small(name).fit(X, y), X[~np.isnan(X).any(axis=1)]
    graph = to_onnx(ours.to_sklearn(), X)
    np.testing.assert_allclose(run_onnx(graph, complete), answers(ours, complete), atol=1e-5)


@pytest.mark.parametrize("name", FORESTS)
def test_onnx_runtime_gives_our_answers_on_nan_once_told_the_sides(name):
    """skl2onnx drops `missing_go_to_left`, also from scikit-learn's own forests. The docs give this fix."""
    X, y = table(name, 500, missing=0.15)
    X = X.astype(np.float32)
    ours = small(name).fit(X, y)
    graph = to_onnx(ours.to_sklearn(), X)
    (sides,) = (a for node in graph.graph.node for a in node.attribute if "missing_value" in a.name)
    sides.ints[:] = [int(side) for tree in ours for side in tree.tree_.missing_go_to_left]
    np.testing.assert_allclose(run_onnx(graph, X), answers(ours, X), atol=1e-5)


@pytest.mark.parametrize("name", FORESTS)
def test_treelite_gives_our_answers(name):
    X, y = table(name, 500, missing=0.15)
    X = X.astype(np.float32)
    ours, treelite = small(name).fit(X, y), tool("treelite")
    predictions = treelite.gtil.predict(treelite.sklearn.import_model(ours.to_sklearn()), X, nthread=1)
    np.testing.assert_allclose(predictions.squeeze(), answers(ours, X), atol=1e-5)


def test_trees_plot_and_print_as_scikit_learns():
    X, y = table("Classifier", missing=0.15)
    converted = small("RandomForestClassifier", max_depth=2).fit(X, y).estimators_[0].to_sklearn()
    theirs = sklearn.ensemble.RandomForestClassifier(1, max_depth=2, random_state=0).fit(X, y)[0]
    assert sklearn.tree.export_text(converted) == sklearn.tree.export_text(theirs)
    figure = tool("matplotlib.figure").Figure
    canvas = tool("matplotlib.backends.backend_agg").FigureCanvasAgg
    ours, theirs = (
        [box.get_text() for box in sklearn.tree.plot_tree(tree, ax=canvas(figure()).figure.subplots())]
        for tree in (converted, theirs)
    )
    assert ours == theirs
