"""What `weald.compare` costs beside scikit-learn's `cross_validate`, and how often it cries wolf.

python -m benchmarks.comparison
"""

from functools import partial

import numpy as np
from sklearn.datasets import make_classification
from sklearn.model_selection import StratifiedKFold, cross_validate
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.tree import DecisionTreeClassifier, ExtraTreeClassifier

from benchmarks.timing import least_seconds
from weald import compare

SAME_METRICS = ["accuracy", "neg_log_loss", "neg_brier_score", "balanced_accuracy", "f1_macro", "roc_auc_ovr"]


def overhead() -> None:
    """The model is quick, so that the time is mostly the harness's."""
    folds = StratifiedKFold(5, shuffle=True, random_state=0)
    for rows in (200, 200_000):
        X, y = make_classification(rows, 10, n_informative=5, n_classes=3, random_state=0)
        ours = partial(compare, {"bayes": GaussianNB()}, (X, y), cv=folds, progress=False)
        theirs = partial(cross_validate, GaussianNB(), X, y, cv=folds, scoring=SAME_METRICS)
        mine, other = least_seconds([ours, theirs], 3)
        print(f"{rows} rows: {other / mine:.1f} times as fast as cross_validate")


def false_alarms(runs: int = 1000) -> None:
    """Two trees see one each of two equally useful columns, so any difference found is false."""
    random, sets = np.random.default_rng(0), {}
    for run in range(runs):
        X = random.normal(size=(200, 2))
        sets[run] = (X, X.sum(axis=1) + random.normal(size=200) > 0)
    models = {
        n: make_pipeline(FunctionTransformer(lambda X, n=n: X[:, [n]]), DecisionTreeClassifier(max_depth=3))
        for n in (0, 1)
    }
    for repeats in (1, 5):
        p = compare(models, sets, repeats=repeats, progress=False).pairs_by_dataset["p"]
        print(
            f"equal models, {repeats} x 5 folds: called different in {(p < 0.05).mean():.1%} of {runs} runs"
        )


def selection_bias(runs: int = 100) -> None:
    random = np.random.default_rng(0)
    noise = {run: (random.normal(size=(100, 5)), np.arange(100) % 2) for run in range(runs)}
    tuned = (ExtraTreeClassifier(), {"max_depth": range(2, 13)})
    means = compare({"tuned": tuned}, noise, progress=False).tuning[["nested", "best_on_test_biased"]].mean()
    print("random labels, eleven settings: nested {:.3f}, biased {:.3f}".format(*means))


if __name__ == "__main__":
    overhead()
    false_alarms()
    selection_bias()
