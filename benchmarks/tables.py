"""Tables for the speed benchmarks: public sets from a data folder, and seeded synthetic ones."""

from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.datasets import load_digits, make_classification


def read_set(data, name):
    """A public set as float32, with categories as codes and missing cells as -1."""
    (path,) = Path(data).glob(f"*/{name}.csv.gz")
    frame = pd.read_csv(path, keep_default_na=False, na_values=[""], low_memory=False)
    for column in frame.select_dtypes(exclude="number"):
        frame[column] = frame[column].astype("category").cat.codes
    y = frame.pop("target").to_numpy()
    return np.ascontiguousarray(frame.fillna(-1), np.float32), y


def synthetic(n_rows, n_columns=28, n_classes=2, seed=0):
    X, y = make_classification(
        n_rows, n_columns, n_informative=n_columns // 2, n_classes=n_classes, flip_y=0.05, random_state=seed
    )
    return X.astype(np.float32), y


def load(data, name):
    if name == "digits":
        X, y = load_digits(return_X_y=True)
        return X.astype(np.float32), y
    if name.startswith("synthetic_"):
        return synthetic(*map(int, name.split("_")[1:]))
    return read_set(data, name)


def split(X, y):
    """Training rows and their targets, and a fifth of the rows to predict."""
    order = np.random.default_rng(0).permutation(len(y))
    test, train = order[: len(y) // 5], order[len(y) // 5 :]
    return X[train], y[train], X[test]
