"""Every option and shape of input beside scikit-learn, in one run on one thread.

    python -m benchmarks.paths [DATA] [--only WORD ...]

With a data folder it adds the IMDB reviews, and with Debian's dataset-fashion-mnist those images.
"""

import argparse
import gzip
from functools import cache, partial
from pathlib import Path

import numpy as np
import pandas as pd
import sklearn.ensemble
import sklearn.tree
from scipy import sparse
from sklearn.datasets import make_friedman1
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.model_selection import GridSearchCV
from threadpoolctl import threadpool_limits

import weald
from benchmarks.tables import synthetic
from benchmarks.timing import best_seconds, print_ratios

FASHION = Path("/usr/share/datasets/fashion-mnist")
FOREST, REGRESSOR = "RandomForestClassifier", "RandomForestRegressor"


def random():
    return np.random.default_rng(1)


def classes(n_rows=20_000, n_columns=24, n_classes=3):
    """Half the columns are continuous and half have a few levels."""
    X, y = synthetic(n_rows, n_columns, n_classes, seed=1)
    X[:, ::2] = X[:, ::2].round()
    return X, y


def numbers(n_rows=10_000):
    X, y = make_friedman1(n_rows, 12, noise=1.0, random_state=1)
    X[:, ::2] = X[:, ::2].round(1)
    return X.astype(np.float32), np.abs(y)


def changed(table, X=lambda X: X, y=lambda y: y):
    def make():
        old_X, old_y = table()
        return X(old_X), y(old_y)

    return make


def holes(X):
    return np.where(random().random(X.shape) < 0.1, np.nan, X)


def mostly_zero(X, share=0.01):
    return X * (random().random(X.shape) < share)


def words():
    X = sparse.random_array((10_000, 2_000), density=0.01, dtype=np.float32, format="csr", rng=random())
    return X, (X @ random().normal(size=X.shape[1]) > 0).astype(int)


def reviews(data):
    frame = pd.read_csv(Path(data) / "large" / "imdb_reviews_25k.csv.gz")
    X = TfidfVectorizer(max_features=5000, dtype=np.float32).fit_transform(frame.iloc[:, 0])
    return X, frame["target"].to_numpy()


def fashion():
    images, labels = (
        gzip.decompress((FASHION / f"train-{part}-ubyte.gz").read_bytes())
        for part in ("images-idx3", "labels-idx1")
    )
    return np.frombuffer(images, np.uint8, offset=16).reshape(-1, 784), np.frombuffer(
        labels, np.uint8, offset=8
    )


def build(library, name, **options):
    module = (
        library if library is weald else sklearn.tree if name.startswith("Decision") else sklearn.ensemble
    )
    return getattr(module, name)(random_state=0, **options)


def fitting(name, table, weighted=False, **options):
    """A case is a function from a library to the call that is timed."""
    if not name.startswith("Decision"):
        options.setdefault("n_estimators", 10)
    table = cache(table)

    def case(library):
        X, y = table()
        weights = random().random(len(y)) if weighted else None
        return partial(build(library, name, **options).fit, X, y, sample_weight=weights)

    return case


def using(method, n_rows, table=classes, name=FOREST, form=lambda X: X, **options):
    def case(library):
        X, y = table()
        rows = form(X[random().integers(len(y), size=n_rows)])
        model = build(library, name, **{"n_estimators": 30} | options).fit(form(X[:5000]), y[:5000])
        return partial(getattr(model, method), rows) if n_rows else partial(getattr, model, method)

    return case


def with_categories(library):
    """scikit-learn gets the same codes as numbers."""
    X, y = classes()
    X[:, ::2] -= X[:, ::2].min(axis=0)
    options = {"categorical_features": list(range(0, X.shape[1], 2))} if library is weald else {}
    return partial(build(library, FOREST, n_estimators=10, **options).fit, X, y)


def converted(library):
    X, y = classes()
    forest = build(sklearn, FOREST, n_estimators=30).fit(X[:5000], y[:5000])
    return partial((weald.from_sklearn(forest) if library is weald else forest).predict, np.tile(X, (5, 1)))


def searching(library):
    grid = {"max_features": [2, 6], "min_samples_leaf": [1, 5]}
    return partial(GridSearchCV(build(library, FOREST, n_estimators=30), grid, cv=3).fit, *classes(2000))


def cases(data):
    two_classes, rising = partial(classes, n_classes=2), [1, -1] + [0] * 10
    three_outputs = changed(numbers, y=lambda y: np.column_stack([y, y**2, 1 / (1 + y)]))
    yield "gini", fitting(FOREST, classes)
    yield "entropy", fitting(FOREST, classes, criterion="entropy")
    yield "squared error", fitting(REGRESSOR, numbers)
    yield "poisson", fitting(REGRESSOR, numbers, criterion="poisson", n_estimators=5)
    yield (
        "absolute error",
        fitting(REGRESSOR, partial(numbers, 3000), criterion="absolute_error", n_estimators=3),
    )
    yield "extra trees, entropy", fitting("ExtraTreesClassifier", classes, criterion="entropy")
    yield "extra trees, weights", fitting("ExtraTreesClassifier", classes, weighted=True)
    yield "extra trees, squared error", fitting("ExtraTreesRegressor", numbers)
    yield "extra trees, poisson", fitting("ExtraTreesRegressor", numbers, criterion="poisson")
    yield "one tree", fitting("DecisionTreeClassifier", classes)
    yield "one tree, weights", fitting("DecisionTreeClassifier", classes, weighted=True)
    yield "one stump", fitting("DecisionTreeClassifier", partial(classes, 200_000), max_depth=1)
    yield "one tree, pruned", fitting("DecisionTreeRegressor", numbers, ccp_alpha=0.01)
    yield "NaN", fitting(FOREST, changed(classes, holes))
    yield "NaN, regression", fitting(REGRESSOR, changed(numbers, holes), n_estimators=5)
    yield "weights", fitting(FOREST, classes, weighted=True)
    yield "balanced_subsample", fitting(FOREST, classes, class_weight="balanced_subsample")
    yield "best first", fitting(FOREST, classes, max_leaf_nodes=200)
    yield "shallow", fitting(FOREST, classes, max_depth=4, n_estimators=50)
    yield "large leaves", fitting(FOREST, classes, min_samples_leaf=20)
    yield "monotonic", fitting(FOREST, two_classes, monotonic_cst=rising * 2)
    yield "monotonic, regression", fitting(REGRESSOR, numbers, monotonic_cst=rising)
    yield "three outputs", fitting(REGRESSOR, three_outputs, n_estimators=5)
    yield "three labels", fitting(FOREST, changed(classes, y=lambda y: np.eye(3, dtype=int)[y]))
    yield "out of bag", fitting(FOREST, classes, oob_score=True, n_estimators=40)
    yield "bagging", fitting("BaggingClassifier", classes, max_features=0.5, n_estimators=5)
    yield "bagging, regression", fitting("BaggingRegressor", numbers, n_estimators=5)
    yield "sparse", fitting(FOREST, words, n_estimators=5)
    yield (
        "sparse, regression",
        fitting(
            REGRESSOR,
            changed(words, y=lambda y: y + random().random(len(y))),
            max_features=0.1,
            n_estimators=1,
        ),
    )
    yield "sparse, extra trees", fitting("ExtraTreesClassifier", words, n_estimators=3)
    yield "wide, 150 x 20,000", fitting(FOREST, partial(synthetic, 150, 20_000), n_estimators=100)
    yield "heavy tails", fitting(FOREST, changed(classes, lambda X: np.exp(3 * X.clip(-20, 20))))
    yield "nearly constant", fitting(FOREST, changed(classes, mostly_zero))
    yield "100 classes", fitting(FOREST, partial(classes, n_classes=100), n_estimators=5)
    yield "float64", fitting(FOREST, changed(classes, np.float64))
    yield "Fortran order", fitting(FOREST, changed(classes, np.asfortranarray))
    yield (
        "DataFrame, text labels",
        fitting(FOREST, changed(classes, pd.DataFrame, lambda y: pd.Series(y).astype(str))),
    )
    yield "150 rows", fitting(FOREST, partial(classes, 150), n_estimators=100)
    yield "5 million rows", fitting(FOREST, partial(classes, 5_000_000, 12), n_estimators=1)
    yield "categories", with_categories
    yield "GridSearchCV", searching
    if data:
        yield "IMDB tf-idf", fitting(FOREST, partial(reviews, data))
    if FASHION.exists():
        yield "Fashion-MNIST", fitting(FOREST, fashion)
    for n_rows in (1, 10, 1000, 1_000_000):
        yield f"predict {n_rows:,}", using("predict", n_rows)
    yield "predict float64", using("predict", 100_000, form=np.float64)
    yield "predict Fortran order", using("predict", 100_000, form=np.asfortranarray)
    yield "predict DataFrame", using("predict", 100_000, form=pd.DataFrame)
    yield "predict NaN", using("predict", 100_000, changed(classes, holes))
    yield "predict sparse", using("predict", 20_000, words, n_estimators=10)
    yield "predict wide", using("predict", 2000, partial(synthetic, 150, 20_000), n_estimators=100)
    yield "predict 100 classes", using("predict", 100_000, partial(classes, n_classes=100), n_estimators=10)
    yield "predict regression", using("predict", 100_000, numbers, REGRESSOR)
    yield "predict shallow", using("predict", 100_000, max_depth=4)
    yield "predict bagging", using("predict", 100_000, name="BaggingClassifier", n_estimators=10)
    yield "predict after from_sklearn", converted
    yield "apply", using("apply", 100_000)
    yield "decision_path", using("decision_path", 20_000)
    yield "feature_importances_", using("feature_importances_", 0)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", nargs="?")
    parser.add_argument("--only", nargs="+", default=[""], help="run the cases whose names hold one of these")
    arguments = parser.parse_args()
    rows = {}
    for name, case in cases(arguments.data):
        if any(word in name for word in arguments.only):
            with threadpool_limits(1):
                ours = case(weald)
                ours()  # compiles or loads its kernels
                seconds = [best_seconds(call, budget=0.3)[0] for call in (ours, case(sklearn))]
            rows[name] = {"scikit-learn, ms": 1000 * seconds[1], "times faster": seconds[1] / seconds[0]}
    print_ratios("weald beside scikit-learn", rows)


if __name__ == "__main__":
    main()
