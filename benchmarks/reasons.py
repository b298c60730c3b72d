"""SHAP values beside shap's TreeExplainer and the boosters' own, and sampled ones beside exhaustive ones.

python -m benchmarks.reasons DATA [forests] [boosted] [default]
"""

import sys
from functools import partial
from math import comb

import numpy as np
import pandas as pd

import weald
from benchmarks.tables import load, read_sample
from benchmarks.timing import best_seconds, print_ratios

FORESTS = {
    "synthetic_5000_20": "Classifier",
    "digits": "Classifier",
    "letter": "Classifier",
    "spambase": "Classifier",
    "abalone": "Regressor",
    "kin8nm": "Regressor",
}
DEFAULTS = {
    "classification/pima": "Classifier",
    "regression/kin8nm": "Regressor",
    "regression/abalone": "Regressor",
    "classification/credit_g": "Classifier",
    "arena/churn": "Classifier",
}
MOST_EXHAUSTIVE_COLUMNS = 8


def forests(data):
    import shap

    rows = {}
    for name, kind in FORESTS.items():
        X, y = (each[:8000] for each in load(data, name))
        forest = getattr(weald, f"RandomForest{kind}")(20, random_state=0).fit(X, y)
        ours, found = best_seconds(partial(weald.shap_values, forest, X[:256]))
        explainer = shap.TreeExplainer(forest.to_sklearn())
        theirs, wanted = best_seconds(partial(explainer.shap_values, X[:256], check_additivity=False))
        assert np.abs(found.values - wanted).max() < 1e-7
        rows[name] = {"shap": theirs / ours}
    print_ratios("Full-depth forests: times as fast as", rows)


def boosted(data):
    import lightgbm
    import xgboost

    rows = {}
    for name, n_leaves in [("spambase", 8), ("spambase", 31), ("synthetic_20000_20", 31), ("letter", 31)]:
        X, y = load(data, name)
        y, some = np.unique(y, return_inverse=True)[1], X[:500]
        ours = weald.BoostedTreesClassifier(n_estimators=100, max_leaf_nodes=n_leaves).fit(X, y)
        light = lightgbm.LGBMClassifier(num_leaves=n_leaves, min_child_samples=10, verbose=-1, n_jobs=1).fit(
            X, y
        )
        options = {"max_depth": 0, "grow_policy": "lossguide", "learning_rate": 0.1, "n_jobs": 1}
        extreme = xgboost.XGBClassifier(max_leaves=n_leaves, min_child_weight=0.1, **options).fit(X, y)
        seconds = best_seconds(partial(weald.shap_values, ours, some))[0]
        peers = {
            "lightgbm": partial(light.predict, some, pred_contrib=True),
            "xgboost": partial(extreme.get_booster().predict, xgboost.DMatrix(some), pred_contribs=True),
        }
        rows[f"{name}, {n_leaves} leaves"] = {
            peer: best_seconds(job)[0] / seconds for peer, job in peers.items()
        }
    print_ratios("Boosted trees: times as fast as", rows)


def exhaustive(predict, row, background):
    """Shapley values from every coalition, with the other columns taken from each background row."""
    n_columns = background.shape[1]
    coalitions = np.arange(2**n_columns)
    members = coalitions[:, None] >> np.arange(n_columns) & 1
    table = background.iloc[np.tile(np.arange(len(background)), len(members))].reset_index(drop=True)
    for at, name in enumerate(table):
        table[name] = table[name].mask(members[:, at].repeat(len(background)) > 0, row[name])
    worth = predict(table).reshape(len(members), -1).mean(axis=1)
    values = np.zeros(n_columns)
    for at in range(n_columns):
        without = coalitions[members[:, at] == 0]
        weights = [1 / (n_columns * comb(n_columns - 1, size)) for size in members[without].sum(axis=1)]
        values[at] = weights @ (worth[without + 2**at] - worth[without])
    return values


def default(data):
    rows = {}
    for name, kind in DEFAULTS.items():
        X, y = read_sample(data, name, 5000)
        model, some = getattr(weald, f"DeepForest{kind}")(random_state=0).fit(X[20:], y[20:]), X[:20]
        seconds, found = best_seconds(partial(weald.shap_values, model, some, progress=False))
        rows[name] = {"columns": X.shape[1], "ms a row": 1e3 * seconds / len(some)}
        if X.shape[1] <= MOST_EXHAUSTIVE_COLUMNS:
            predict = (
                model.predict if kind == "Regressor" else lambda X, model=model: model.predict_proba(X)[:, 1]
            )
            wanted = np.array([exhaustive(predict, row, X[20:276]) for _, row in some[:5].iterrows()])
            values, errors = (
                each.reshape(*some.shape, -1)[:5, :, -1] for each in (found.values, found.standard_errors)
            )
            size = np.linalg.norm(wanted)
            rows[name] |= {
                "correlation": np.corrcoef(values.ravel(), wanted.ravel())[0, 1],
                "relative error": np.linalg.norm(values - wanted) / size,
                "relative standard error": np.linalg.norm(errors) / size,
            }
    print("\nThe default, beside exhaustive values on 256 training rows")
    print(pd.DataFrame(rows).T.round(3).to_string())


if __name__ == "__main__":
    parts = {part.__name__: part for part in (forests, boosted, default)}
    for chosen in sys.argv[2:] or parts:
        parts[chosen](sys.argv[1])
