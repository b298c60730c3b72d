"""weald's categories against ordinal and one-hot codes, in the same forest (docs/columns.md).

python -m benchmarks.categories DATA
"""

import argparse
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.base import is_classifier
from sklearn.model_selection import KFold, StratifiedKFold

import weald
from benchmarks.accuracy import load_sets
from weald.evaluation import metrics, significance

REGRESSIONS = ("regression/abalone", "regression/diamonds")
FLIGHTS = "large/nyc_flights_delay"
MOST_ROWS = 6000
CLUTTER = {"500 useless levels": 500, "an identifier": 10**9}


def text_columns(X: pd.DataFrame) -> list[str]:
    return list(X.select_dtypes(exclude=["number", "bool"]))


def ordinal(X: pd.DataFrame) -> pd.DataFrame:
    codes = {name: X[name].astype("category").cat.codes.where(X[name].notna()) for name in text_columns(X)}
    return X.assign(**codes)


def one_hot(X: pd.DataFrame) -> pd.DataFrame:
    return pd.get_dummies(X, columns=text_columns(X), dtype=np.float32)


CODINGS = {"weald": lambda X: X, "ordinal": ordinal, "one-hot": one_hot}


def read(data: Path, name: str, n_rows: int | None = None) -> tuple[pd.DataFrame, np.ndarray]:
    table = pd.read_csv(data / f"{name}.csv.gz", keep_default_na=False, na_values=[""])
    table = table.sample(frac=1, random_state=0)[:n_rows].reset_index(drop=True)
    return table.drop(columns="target"), table["target"].to_numpy()


def tasks(data: Path) -> Iterator[tuple[str, pd.DataFrame, np.ndarray, type]]:
    """The sets that have a text column of three levels or more."""
    for name, (X, y) in load_sets(data).items():
        if any(X[column].nunique() > 2 for column in text_columns(X)):
            yield name, X, y, weald.RandomForestClassifier
    for name in (*REGRESSIONS, FLIGHTS):
        X, y = read(data, name, MOST_ROWS)
        if len(set(y)) > 2:
            yield Path(name).name, X, y, weald.RandomForestRegressor
        else:
            yield Path(name).name, X, np.unique(y, return_inverse=True)[1], weald.RandomForestClassifier


def cross_validate(kind: type, X: pd.DataFrame, y: np.ndarray) -> dict[str, float]:
    """Accuracy or R² as `score`, and the Brier score, over five pooled folds."""
    forest = kind(random_state=0)
    if not is_classifier(forest):
        predicted = np.empty(len(y))
        for train, test in KFold(5, shuffle=True, random_state=0).split(X):
            predicted[test] = forest.fit(X.iloc[train], y[train]).predict(X.iloc[test])
        return {"score": metrics.regression_scores(y, predicted)["r2"]}
    shares = np.zeros((len(y), y.max() + 1))
    for train, test in StratifiedKFold(5, shuffle=True, random_state=0).split(X, y):
        forest.fit(X.iloc[train], y[train])
        shares[np.ix_(test, forest.classes_)] = forest.predict_proba(X.iloc[test])
    return {
        "score": np.mean(shares.argmax(axis=1) == y),
        "brier": metrics.probability_scores(y, shares)["brier"],
    }


def compare_codings(data: Path) -> None:
    rows = {
        (name, coding): cross_validate(kind, code(X), y)
        for name, X, y, kind in tasks(data)
        for coding, code in CODINGS.items()
    }
    table = pd.DataFrame(rows).T.unstack()
    print(table.round(4).to_string(), "\n\nMeans\n", table.mean().round(4).to_string())
    for metric, sign in (("score", 1), ("brier", -1)):
        for other in ("ordinal", "one-hot"):
            gains = sign * significance.differences(table[metric, "weald"], table[metric, other])
            counts, p = significance.wins_ties_losses(gains), significance.wilcoxon(gains)
            print(f"{metric} against {other}: wins, ties, losses {counts}, Wilcoxon p {p:.3f}")


def compare_clutter(data: Path) -> None:
    rows = {}
    for name, (X, y) in load_sets(data, ["adult", "credit_g", "phoneme", "vehicle"]).items():
        rows[name, "nothing", "weald"] = cross_validate(weald.RandomForestClassifier, X, y)["score"]
        for clutter, n_levels in CLUTTER.items():
            codes = np.random.default_rng(0).integers(n_levels, size=len(X))
            wider = X.assign(clutter=[f"no. {code}" for code in codes])
            for coding in ("weald", "ordinal"):
                scores = cross_validate(weald.RandomForestClassifier, CODINGS[coding](wider), y)
                rows[name, clutter, coding] = scores["score"]
    print("\nAccuracy with one more column\n", pd.Series(rows).unstack(0).round(4).to_string())


def compare_times(data: Path) -> None:
    small = load_sets(data, ["credit_g"])["credit_g"]
    for name, (X, y), n_trees in (("credit_g", small, 100), ("flights", read(data, FLIGHTS), 10)):
        forest = weald.RandomForestRegressor if len(set(y)) > 2 else weald.RandomForestClassifier
        seconds = dict.fromkeys(("weald", "ordinal"), np.inf)
        for coding in [*seconds] * 3:
            start = time.process_time()
            forest(n_trees, random_state=0).fit(CODINGS[coding](X), y)
            seconds[coding] = min(seconds[coding], time.process_time() - start)
        print(f"{name}: a fit takes {seconds['weald'] / seconds['ordinal']:.2f} times that on ordinal codes")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    folder = parser.parse_args().data
    for part in (compare_codings, compare_clutter, compare_times):
        part(folder)
