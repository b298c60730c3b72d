"""The arena protocol: our models beside plain CatBoost and the published errors (docs/results/arena.md).

python -m benchmarks.arena DATA [--models deep deep:effort=high boosted catboost] [--jobs 2]
python -m benchmarks.arena DATA --folder messy

A set's error is the mean, over three folds, of 1 - AUC, log loss or RMSE. Small sets are dealt three times.
"""

import argparse
import ast
import warnings
from functools import cache
from pathlib import Path
from time import process_time

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from scipy.stats import gmean
from sklearn import metrics
from sklearn.model_selection import KFold, StratifiedKFold

from benchmarks.tables import read_frame, text_columns
from weald.evaluation.models import MODELS, make_model

FOLDS, FEW_ROWS = 3, 2500
PUBLISHED = ["CatBoost (default)", "AutoGluon 1.3 (best, 4h)"]


def tasks(folder):
    kinds = pd.read_csv(folder / "index.csv", index_col="dataset")["task"]
    return kinds.where(kinds == "regression", "classification")


def read(folder, name):
    """With its dates parsed, and classes as numbers."""
    X = read_frame(folder / f"{name}.csv.gz")
    y = X.pop("target").to_numpy()
    for column in text_columns(X):
        if X[column].dropna().astype(str).str.match(r"\d{4}-\d\d-\d\d").all():
            X[column] = pd.to_datetime(X[column])
    return X, y.astype(float) if tasks(folder)[name] == "regression" else np.unique(y, return_inverse=True)[1]


def error(model, X, y):
    if y.dtype.kind == "f":
        return metrics.root_mean_squared_error(y, model.predict(X))
    probabilities = model.predict_proba(X)
    if probabilities.shape[1] == 2:
        return 1 - metrics.roc_auc_score(y, probabilities[:, 1])
    return metrics.log_loss(y, probabilities, labels=model.classes_)


def splits(y):
    kind = KFold if y.dtype.kind == "f" else StratifiedKFold
    for repeat in range(3 if len(y) < FEW_ROWS else 1):
        yield from kind(FOLDS, shuffle=True, random_state=repeat).split(y, y)


def build(spec, task):
    """From a name, or one with parameters, such as "deep:effort=high"."""
    name, *settings = spec.split(":")
    given = dict(each.split("=") for each in settings)
    options = {key: value if value.islower() else ast.literal_eval(value) for key, value in given.items()}
    return make_model(name, task).set_params(**options)


@cache
def warm_up(spec):
    """Kernels are loaded before anything is timed."""
    X = np.random.default_rng(0).normal(size=(300, 4))
    if spec.partition(":")[0] in MODELS:
        build(spec, "classification").fit(X, X[:, 0] > 0).predict(X)
        build(spec, "regression").fit(X, X[:, 0]).predict(X)


def run(folder, name, spec):
    """`seconds` is the processor time of a fold's fit and prediction."""
    warm_up(spec)
    X, y = read(folder, name)
    found = []
    for train, test in splits(y):
        model, started = build(spec, tasks(folder)[name]), process_time()
        with warnings.catch_warnings(action="ignore"):
            model.fit(X.iloc[train], y[train])
            found.append((error(model, X.iloc[test], y[test]), process_time() - started))
    return (name, spec, *np.mean(found, axis=0))


def report(results, ours):
    """Every other model's error and time over each of ours, as geometric means."""
    table = results.pivot(index="dataset", columns="model")
    print(table["error"].to_string(float_format="{:.4g}".format))
    for model in ours:
        errors, seconds = (table[key].div(table[key][model], axis=0) for key in ("error", "seconds"))
        ratios = {
            "sets": errors.count(),
            "error": errors.apply(gmean, nan_policy="omit"),
            "sets that we win": (errors > 1).sum(),
            "time": seconds.dropna(axis=1, how="all").apply(gmean, nan_policy="omit"),
        }
        print(f"\nOver {model}:\n{pd.DataFrame(ratios).drop(model).round(3).to_string(na_rep='-')}")


def main(arguments=None):
    parser = argparse.ArgumentParser(description="Score models under the arena protocol.")
    parser.add_argument("data", type=Path)
    parser.add_argument("--folder", default="arena")
    parser.add_argument("--models", nargs="+", default=["deep", "boosted", "catboost"])
    parser.add_argument("--sets", nargs="+")
    parser.add_argument("--jobs", type=int, default=1, help="sets that run at once, each on one thread")
    parser.add_argument("--output", type=Path, help="add each result to this CSV file as it comes")
    args = parser.parse_args(arguments)
    folder, rows = args.data / args.folder, []
    names = args.sets or list(tasks(folder).index)
    jobs = (delayed(run)(folder, name, spec) for name in names for spec in args.models)
    for row in Parallel(args.jobs, return_as="generator_unordered")(jobs):
        rows.append(row)
        if args.output:
            pd.DataFrame([row]).to_csv(args.output, mode="a", header=False, index=False)
    results = pd.DataFrame(rows, columns=["dataset", "model", "error", "seconds"])
    if (folder / "errors.csv").exists():
        published = pd.read_csv(folder / "errors.csv")
        results = pd.concat(
            [results, published[published.model.isin(PUBLISHED) & published.dataset.isin(names)]]
        )
    report(results, [spec for spec in args.models if spec.partition(":")[0] in MODELS])


if __name__ == "__main__":
    main()
