"""Boosted trees beside LightGBM and XGBoost (docs/results/boosted-trees.md).

python -m benchmarks.boosting speed DATA [--sets NAME ...]     # arena sets, and synthetic_ROWS
python -m benchmarks.boosting threads DATA
python -m benchmarks.boosting memory
python -m benchmarks.boosting losses DATA
"""

import argparse
import multiprocessing
import resource
from functools import partial
from pathlib import Path
from time import perf_counter

import numpy as np
import pandas as pd
from scipy.stats import gmean
from sklearn import metrics
from sklearn.model_selection import train_test_split

import weald
from benchmarks.arena import tasks
from benchmarks.tables import read_frame, text_columns
from benchmarks.timing import best_seconds

ROUNDS, LEAVES, RATE = 200, 31, 0.1
SYNTHETIC = ["synthetic_300000", "synthetic_5000000"]
LIBRARIES = ["weald", "lightgbm", "xgboost"]


def synthetic(n_rows):
    """28 columns, made in place so that the table is all the memory that it takes."""
    random = np.random.default_rng(0)
    X = random.standard_normal((n_rows, 28), np.float32)
    logits = (
        X[:, :14] @ np.linspace(0.1, 0.7, 14, dtype=np.float32) + X[:, 14] * X[:, 15] + np.sin(2 * X[:, 16])
    )
    return X, (logits + random.standard_normal(n_rows, np.float32) > 0).astype(np.int8)


def read(path, classifies):
    """Text becomes `category`, which every library takes natively."""
    X = read_frame(path)
    y = X.pop("target").to_numpy()
    X = X.astype(dict.fromkeys(text_columns(X), "category")).set_axis(
        map("c{}".format, range(X.shape[1])), axis=1
    )
    return X, np.unique(y, return_inverse=True)[1] if classifies else y.astype(float)


def parts(data, name):
    """Whether it classifies; then rows to learn from, a fifth more to predict, and their targets."""
    if name.startswith("synthetic"):
        n_rows = int(name.partition("_")[2])
        X, y = synthetic(n_rows + min(n_rows // 4, 500_000))
        return True, X[:n_rows], X[n_rows:], y[:n_rows], y[n_rows:]
    classifies = tasks(data / "arena")[name] != "regression"
    X, y = read(data / "arena" / f"{name}.csv.gz", classifies)
    return classifies, *train_test_split(
        X, y, test_size=0.2, random_state=0, stratify=y if classifies else None
    )


def booster(library, classifies, n_jobs=1, **options):
    options |= {"n_estimators": ROUNDS, "learning_rate": RATE, "n_jobs": n_jobs, "random_state": 0}
    task = "Classifier" if classifies else "Regressor"
    if library == "weald":
        return getattr(weald, f"BoostedTrees{task}")(max_leaf_nodes=LEAVES, **options)
    if library == "lightgbm":
        import lightgbm

        return getattr(lightgbm, f"LGBM{task}")(num_leaves=LEAVES, verbose=-1, **options)
    import xgboost

    shape = {"max_leaves": LEAVES, "max_depth": 0, "grow_policy": "lossguide"}
    return getattr(xgboost, f"XGB{task}")(enable_categorical=True, **shape, **options)


def warm_up():
    X, y = synthetic(1000)
    for table in X, X.astype(float):
        booster("weald", True).fit(table, y).predict(table)


def timed(library, classifies, X, X_new, y, y_new):
    fit, model = best_seconds(lambda: booster(library, classifies).fit(X, y))
    predict, answers = best_seconds(lambda: (model.predict_proba if classifies else model.predict)(X_new))
    if not classifies:
        return fit, predict, metrics.root_mean_squared_error(y_new, answers)
    return (
        fit,
        predict,
        metrics.log_loss(y_new, answers / answers.sum(axis=1, keepdims=True), labels=np.unique(y)),
    )


def show(rows):
    table = pd.DataFrame(rows).T
    print(pd.concat([table, table.agg([gmean, "min"])]).round(3).to_string())


def speed(args):
    """The faster peer's time over ours, and each peer's held-out loss over ours."""
    rows = {}
    for name in args.sets or [*tasks(args.data / "arena").index, *SYNTHETIC]:
        table = parts(args.data, name)
        ours, *peers = np.array([timed(library, *table) for library in LIBRARIES])
        fit, predict, _ = np.min(peers, axis=0) / ours
        losses = {
            f"loss, {library}": own[2] / ours[2] for library, own in zip(LIBRARIES[1:], peers, strict=True)
        }
        rows[name] = {"our seconds": ours[0], "fit": fit, "predict": predict} | losses
    show(rows)


def threads(args):
    rows = {}
    for name in args.sets or ["airline_satisfaction", "give_me_some_credit", *SYNTHETIC]:
        classifies, X, _, y, _ = parts(args.data, name)
        fits = (partial(booster("weald", classifies, n_jobs).fit, X, y) for n_jobs in (1, 2))
        one, two = (best_seconds(fit, perf_counter, budget=4.0)[0] for fit in fits)
        rows[name] = {"two threads against one": one / two}
    show(rows)


def peak_gigabytes(library):
    X, y = synthetic(5_000_000)
    booster(library, True).set_params(n_estimators=10).fit(X, y)  # later rounds add only their trees
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20


def memory(args):
    for library in LIBRARIES[:2]:
        with multiprocessing.get_context("spawn").Pool(1) as pool:
            print(f"{library}: {pool.apply(peak_gigabytes, [library]):.2f} GB at the peak")


def losses(args):
    """LightGBM's held-out loss over ours, with the same settings and with our defaults."""
    cases = {
        "quantile": (
            {"quantile": 0.9},
            {"alpha": 0.9},
            lambda y, p: metrics.mean_pinball_loss(y, p, alpha=0.9),
        ),
        "poisson": ({}, {}, metrics.mean_poisson_deviance),
        "tweedie": ({}, {}, lambda y, p: metrics.mean_tweedie_deviance(y, p, power=1.5)),
    }
    rows = {}
    for name in "messy/french_motor_claims", "messy/bike_demand", "arena/diamonds":
        X, y = read(args.data / f"{name}.csv.gz", False)
        if "bike" in name:
            X = X.assign(c0=pd.to_datetime(X["c0"].astype(str)).dt.hour)
        X, X_new, y, y_new = train_test_split(X, y, test_size=0.3, random_state=0)
        for loss, (ours, theirs, measure) in cases.items():
            models = {
                "lightgbm": booster("lightgbm", False, objective=loss, **theirs),
                "same settings": booster("weald", False, loss=loss, **ours),
                "defaults": weald.BoostedTreesRegressor(loss, random_state=0, **ours),
            }
            found = {key: measure(y_new, model.fit(X, y).predict(X_new)) for key, model in models.items()}
            rows[f"{name}, {loss}"] = {key: found["lightgbm"] / found[key] for key in list(models)[1:]}
    show(rows)


def main(arguments=None):
    runs = {run.__name__: run for run in (speed, threads, memory, losses)}
    parser = argparse.ArgumentParser(description="Compare boosted trees with other libraries'.")
    parser.add_argument("run", choices=runs)
    parser.add_argument("data", type=Path, nargs="?")
    parser.add_argument("--sets", nargs="+")
    args = parser.parse_args(arguments)
    warm_up()
    runs[args.run](args)


if __name__ == "__main__":
    main()
