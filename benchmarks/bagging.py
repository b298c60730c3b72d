"""Bagging and converted forests beside scikit-learn, on one thread: python -m benchmarks.bagging"""

import time

import numpy as np
import sklearn.ensemble
from sklearn.datasets import make_classification, make_friedman1
from sklearn.tree import DecisionTreeClassifier

import weald


def seconds(call, *arguments):
    """The least processor time of a few calls; the first, which may compile, only if it is the quickest."""
    times = []
    while len(times) < 2 or (sum(times[1:]) < 0.3 and len(times) < 50):
        start = time.process_time()
        call(*arguments)
        times.append(time.process_time() - start)
    return min(times)


def speed_ups(ours, theirs, X, y):
    fit = "" if y is None else f"{seconds(theirs.fit, X, y) / seconds(ours.fit, X, y):.1f}x"
    np.testing.assert_array_equal(ours.predict(X), theirs.predict(X))
    batch, row = (seconds(theirs.predict, rows) / seconds(ours.predict, rows) for rows in (X, X[:1]))
    return f"{fit} | {batch:.1f}x | {row:.0f}x"


def main():
    classes = make_classification(10_000, 20, n_informative=10, random_state=0)
    numbers = make_friedman1(10_000, noise=1, random_state=0)
    shallow = {"estimator": DecisionTreeClassifier(max_depth=6), "max_features": 0.5, "max_samples": 0.5}
    cases = [
        ("defaults", "BaggingClassifier", {}, classes),
        ("200 rows", "BaggingClassifier", {}, [each[:200] for each in classes]),
        ("depth 6, half the rows and columns", "BaggingClassifier", shallow, classes),
        ("fractional targets", "BaggingRegressor", {}, numbers),
    ]
    print("| Model | Fit | Predict | One row |\n|---|---|---|---|")
    for label, name, options, data in cases:
        pair = (getattr(library, name)(random_state=0, **options) for library in (weald, sklearn.ensemble))
        print(f"| `{name}`, {label} | {speed_ups(*pair, *data)} |")
    forest = sklearn.ensemble.RandomForestClassifier(random_state=0).fit(*classes)
    print(
        f"| `from_sklearn`, 100 trees | {speed_ups(weald.from_sklearn(forest), forest, classes[0], None)} |"
    )


if __name__ == "__main__":
    main()
