import tracemalloc

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn import config_context
from sklearn.exceptions import NotFittedError

import weald
from tests.forest.tables import NAMES, answers, small, table
from tests.parity.oracle import assert_same, namesake

SOME = ["DecisionTreeClassifier", "ExtraTreeRegressor", "RandomForestClassifier", "RandomForestRegressor"]
SOME += ["BaggingClassifier", "BaggingRegressor"]


def spoilt(array, value):
    array = np.array(array, object if value is None or isinstance(value, str) else float)
    array.flat[3] = value
    return array


BAD_TABLES = {
    "infinite": lambda X: spoilt(X, -np.inf),
    "too large": lambda X: spoilt(X, 1e300),
    "sparse NaN": lambda X: sparse.csr_array(spoilt(X, np.nan)),
    "sparse infinite": lambda X: sparse.csc_array(spoilt(X, np.inf)),
    "no rows": lambda X: X[:0],
    "no columns": lambda X: X[:, :0],
    "one dimension": lambda X: X[:, 0],
    "three dimensions": lambda X: X[:, :, None],
    "complex": lambda X: X + 1j,
    "ragged": lambda X: [[1.0], *X[1:].tolist()],
    "scalar": lambda X: 3.0,
    "none": lambda X: None,
}
BAD_TARGETS = {
    "NaN": lambda y: spoilt(y, np.nan),
    "infinite": lambda y: spoilt(y, np.inf),
    "short": lambda y: y[1:],
    "three dimensions": lambda y: y[:, None, None],
    "sparse": lambda y: sparse.csr_array(y[:, None] * [1, 1]),
    "no outputs": lambda y: np.empty((len(y), 0)),
    "complex": lambda y: y + 1j,
    "none": lambda y: None,
}
BAD_WEIGHTS = {
    "NaN": lambda n: spoilt(np.ones(n), np.nan),
    "infinite": lambda n: spoilt(np.ones(n), np.inf),
    "short": lambda n: np.ones(n - 1),
    "two dimensions": lambda n: np.ones((n, 2)),
    "zero": np.zeros,
    "text": lambda n: ["heavy"] * n,
}
BAD_PARAMETERS = [
    {"n_estimators": 0},
    {"n_estimators": 2.0},
    {"max_depth": 0},
    {"max_features": 0.0},
    {"max_features": "auto"},
    {"max_samples": -1},
    {"max_samples": np.nan},
    {"min_samples_split": 1},
    {"min_samples_leaf": 1.0},
    {"criterion": "best"},
    {"ccp_alpha": -1},
    {"monotonic_cst": [1]},
    {"monotonic_cst": [2] * 5},
    {"class_weight": "even"},
    {"class_weight": {9: 1}},
    {"random_state": -1},
    {"n_jobs": 0},
    {"estimator": "tree"},
    {"bootstrap": False, "oob_score": True},
]

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def assert_both_refuse(name, act, **parameters):
    with pytest.raises((ValueError, TypeError)) as theirs:
        act(namesake(name)(**parameters))
    with pytest.raises(theirs.type):
        act(getattr(weald, name)(**parameters))


@pytest.mark.parametrize("name", SOME)
@pytest.mark.parametrize("fault", BAD_TABLES)
def test_bad_tables(name, fault):
    X, y = table(name, 20)
    assert_both_refuse(name, lambda model: model.fit(BAD_TABLES[fault](X), y))
    options = {"n_estimators": 2} if "Forest" in name else {}
    assert_both_refuse(name, lambda model: model.fit(X, y).predict(BAD_TABLES[fault](X)), **options)


@pytest.mark.parametrize("name", SOME)
@pytest.mark.parametrize("fault", BAD_TARGETS)
def test_bad_targets(name, fault):
    X, y = table(name, 20)
    assert_both_refuse(name, lambda model: model.fit(X, BAD_TARGETS[fault](y)))


@pytest.mark.parametrize("name", SOME)
@pytest.mark.parametrize("fault", BAD_WEIGHTS)
def test_bad_weights(name, fault):
    X, y = table(name, 20)
    assert_both_refuse(name, lambda model: model.fit(X, y, BAD_WEIGHTS[fault](len(y))))


@pytest.mark.parametrize("name", SOME)
def test_bad_parameters(name):
    X, y = table(name, 20)
    for parameters in BAD_PARAMETERS:
        if set(parameters) <= set(namesake(name)().get_params()):
            assert_both_refuse(name, lambda model: model.fit(X, y), **parameters)


@pytest.mark.parametrize("name", NAMES)
def test_a_failed_fit_changes_nothing(name):
    X, y = table(name)
    model = small(name)
    with pytest.raises(ValueError, match="sample_weight"):
        model.fit(X, y, [1])
    with pytest.raises(NotFittedError):
        model.predict(X)
    before = answers(model.fit(X, y), X)
    with pytest.raises(ValueError, match="sample_weight"):
        model.fit(X[:, :2], y > 0, [1])
    assert_same(answers(model, X), before)


@pytest.mark.parametrize("name", ["RandomForestRegressor", "BaggingRegressor"])
def test_draws_beyond_reason_are_refused(name):
    X, y = table(name)
    for max_samples, weight in ((10**12, None), (10**30, None), (0.5, 1e15), (0.5, 1e306)):
        with pytest.raises(ValueError, match="the limit is"):
            small(name, max_samples=max_samples).fit(X, y, weight)
    with pytest.raises(ValueError, match="not non-negative"):
        small(name).fit(X, y, spoilt(np.ones(len(y)), -1))


def test_many_draws_of_few_rows_take_little_memory():
    X, y = table("Regressor", 20)
    model = small("RandomForestRegressor", n_estimators=40).fit(X, y)
    tracemalloc.start()
    model.set_params(max_samples=10**6).fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 20e6


@pytest.mark.parametrize("name", SOME)
def test_weights_whose_sum_overflows_are_refused(name):
    with pytest.raises(ValueError, match="sum"):
        small(name).fit(*table(name), 1e308)


@pytest.mark.parametrize("name", ["DecisionTreeClassifier", "RandomForestClassifier"])
@pytest.mark.parametrize("weight", [np.nan, np.inf])
def test_class_weights_must_be_finite(name, weight):
    with pytest.raises(ValueError, match="contains"):
        small(name, class_weight={0: weight}).fit(*table(name))


def test_assuming_finite_input_skips_no_check_of_a_fit():
    X, y = table("Regressor")
    for arguments in ((spoilt(X, np.inf), y), (X, spoilt(y, None)), (X, y, spoilt(y**2, np.nan))):
        with config_context(assume_finite=True), pytest.raises(ValueError, match="contains"):
            small("ExtraTreesRegressor").fit(*arguments)


@pytest.mark.parametrize("n_levels", [2, 3])
def test_categories_take_no_monotonic_constraint(n_levels):
    codes = np.arange(12) % n_levels
    with pytest.raises(ValueError, match="no order"):
        small("DecisionTreeRegressor", categorical_features=[0], monotonic_cst=[1]).fit(codes[:, None], codes)


def test_a_member_left_without_weight_is_refused():
    member = weald.DecisionTreeClassifier(class_weight={0: 0})
    with pytest.raises(ValueError, match="class weight is zero"):
        small("BaggingClassifier", estimator=member, max_samples=1, n_estimators=30).fit(*table("Classifier"))


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("name", ["DecisionTreeClassifier", "RandomForestClassifier", "BaggingClassifier"])
def test_identifiers_as_classes_are_refused(name):
    rows = np.arange(100_000)
    with pytest.raises(ValueError, match="100,000 classes"):
        small(name).fit(rows[:, None], rows)


@pytest.mark.parametrize("labels", [["a", None], ["a", 1], ["a", np.nan], [0.5, 1.5], [None, "a"]])
def test_labels_that_are_no_classes(labels):
    with pytest.raises((ValueError, TypeError)):
        small("RandomForestClassifier").fit(np.eye(4), np.array(labels * 2, object))


def test_regression_targets_must_all_be_numbers():
    X, y = table("Regressor")
    for value in (None, "high"):
        with pytest.raises(ValueError, match=r"NaN|convert"):
            small("RandomForestRegressor").fit(X, spoilt(y, value))


@pytest.mark.parametrize("form", [sparse.csr_array, sparse.csc_array])
@pytest.mark.parametrize(("part", "value"), [("indices", 10**6), ("indices", -1), ("indptr", 10**6)])
def test_damaged_sparse_matrices_are_refused(form, part, value):
    X, y = table("Regressor")
    damaged, model = form(X), small("RandomForestRegressor").fit(X, y)
    getattr(damaged, part)[2] = value
    for act in (model.predict, model[0].tree_.apply, lambda X: model.fit(X, y)):
        with pytest.raises(ValueError, match=r"ind"):
            act(damaged)


def read_only(array, folder):
    np.save(path := folder / f"{len(list(folder.iterdir()))}.npy", array)
    return np.load(path, mmap_mode="r")


def unaligned(array, _):
    copied = np.empty(array.nbytes + 1, np.uint8)[1:].view(array.dtype).reshape(array.shape)
    copied[:] = array
    return copied


LAYOUTS = {
    "memory-mapped": read_only,
    "read-only": lambda array, folder: np.asarray(read_only(array, folder)),
    "big-endian": lambda array, _: array.astype(array.dtype.newbyteorder(">")),
    "strided": lambda array, _: np.repeat(array, 2, axis=-1)[..., ::2],
    "reversed": lambda array, _: array[::-1].copy()[::-1],
    "column-major": lambda array, _: np.asfortranarray(array),
    "unaligned": unaligned,
    "half": lambda array, _: array.astype(np.float16),
    "long": lambda array, _: array.astype(np.longdouble),
    "integers": lambda array, _: array.astype(np.int16),
    "lists": lambda array, _: array.tolist(),
    "nullable": lambda array, _: (pd.DataFrame if array.ndim == 2 else pd.Series)(array).astype("Float64"),
}


@pytest.mark.parametrize("name", SOME)
@pytest.mark.parametrize("layout", LAYOUTS)
def test_any_layout_gives_the_same_model(name, layout, tmp_path):
    X, y = table(name)
    arrays = (X * 20).round().astype(np.float32), (y * 4.0).round(), 1.0 + np.arange(len(y)) % 2
    expected = answers(small(name).fit(*arrays), arrays[0])
    changed = [LAYOUTS[layout](array, tmp_path) for array in arrays]
    assert_same(answers(small(name).fit(*changed), changed[0]), expected)
    for array, original in zip(changed, arrays, strict=True):
        np.testing.assert_array_equal(np.asarray(array, float), original)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("by_column", [False, True])
def test_sparse_input_is_neither_changed_nor_needs_to_be_tidy(dtype, by_column):
    X, y = table("Classifier")
    lines = (X.T if by_column else X).astype(np.float32).astype(dtype)
    halves, places = (np.repeat(each[:, ::-1], 2, axis=1) for each in (lines / 2, np.indices(lines.shape)[1]))
    parts = halves.ravel(), places.ravel(), np.arange(len(lines) + 1) * halves.shape[1]
    untidy = (sparse.csc_array if by_column else sparse.csr_array)(parts, X.shape)
    untidy.indices, untidy.indptr = untidy.indices.astype(np.int64), untidy.indptr.astype(np.int64)
    for array in (untidy.data, untidy.indices, untidy.indptr):
        array.flags.writeable = False
    model = small("RandomForestClassifier").fit(untidy, y)
    assert_same(model.predict_proba(untidy), small("RandomForestClassifier").fit(X, y).predict_proba(X))
    assert untidy.nnz == halves.size
