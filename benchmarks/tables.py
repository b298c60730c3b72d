"""Tables for the benchmarks: public sets from a data folder, and seeded synthetic ones."""

from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.datasets import load_digits, make_classification


def read_frame(path):
    """Only an empty cell is missing: "NA" and "None" are levels in some sets."""
    return pd.read_csv(path, keep_default_na=False, na_values=[""], low_memory=False)


def shuffled(frame, n_rows=None):
    return frame.iloc[np.random.RandomState(0).permutation(len(frame))[:n_rows]].reset_index(drop=True)


def read_sample(data, name, n_rows=None):
    """Shuffled rows of the set at `name`, such as "regression/abalone", as a frame and its target."""
    frame = shuffled(read_frame(Path(data) / f"{name}.csv.gz"), n_rows)
    return frame.drop(columns="target"), frame["target"].to_numpy()


def text_columns(X):
    return list(X.select_dtypes(exclude=["number", "bool"]))


def ordinal(X):
    codes = {name: X[name].astype("category").cat.codes.where(X[name].notna()) for name in text_columns(X)}
    return X.assign(**codes)


def read_set(data, name):
    """A public set as float32, with categories as codes and missing cells as -1."""
    (path,) = Path(data).glob(f"*/{name}.csv.gz")
    frame = read_frame(path)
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
