"""A user's (X, y) or (X, y, groups), checked once and ready to be cut into folds."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pandas as pd
from sklearn.utils import _safe_indexing, check_consistent_length, indexable

Task = Literal["classification", "regression"]


@dataclass(frozen=True)
class Dataset:
    """X stays as the user gave it. `classes` is sorted, and None for regression."""

    X: Any
    y: np.ndarray
    groups: np.ndarray | None
    classes: np.ndarray | None

    def features(self, rows: np.ndarray) -> Any:
        """A copy of these rows of X, which a model is free to change."""
        return _safe_indexing(self.X, rows)


def named_datasets(datasets: Any) -> dict[str, Any]:
    if isinstance(datasets, tuple):
        return {"data": datasets}
    if not isinstance(datasets, Mapping) or not datasets:
        raise ValueError("datasets must be a pair (X, y), or a dict from names to such pairs.")
    return with_text_names(datasets, "data sets")


def with_text_names(named: Mapping[Any, Any], what: str) -> dict[str, Any]:
    renamed = {str(name): value for name, value in named.items()}
    if len(renamed) < len(named):
        raise ValueError(f"Two {what} have names that print alike: {list(named)}.")
    return renamed


def checked_dataset(parts: Any, task: Task) -> Dataset:
    if not isinstance(parts, tuple | list) or len(parts) not in (2, 3):
        raise ValueError("expected (X, y) or (X, y, groups).")
    X, y, groups = parts if len(parts) == 3 else (*parts, None)
    y = _column(y, "the target")
    if groups is not None:
        groups = pd.factorize(_column(groups, "groups"))[0]
    check_consistent_length(X, y, groups)
    (X,) = indexable(X)
    if task == "regression":
        return Dataset(X, _numbers(y), groups, None)
    return Dataset(X, y, groups, _classes(y))


def _column(values: Any, what: str) -> np.ndarray:
    column = np.asarray(values)
    if column.ndim == 2 and column.shape[1] == 1:
        column = column[:, 0]
    if column.ndim != 1:
        raise ValueError(f"{what} must be one column, but has shape {column.shape}.")
    # NumPy would turn the NaN in a list of text into the label "nan".
    missing = pd.isna(np.asarray(values, dtype=object) if column.dtype.kind == "U" else column)
    if missing.any():
        raise ValueError(f"{what} is missing in {missing.sum()} of {len(column)} rows.")
    return pd.Series(column).infer_objects().to_numpy() if column.dtype == object else column


def _numbers(y: np.ndarray) -> np.ndarray:
    try:
        numbers = y.astype(float)
    except (TypeError, ValueError) as error:
        raise ValueError(f"the models are regressors, but the target is not numeric ({error}).") from None
    if not np.isfinite(numbers).all():
        raise ValueError("the target holds infinite values.")
    return numbers


def _classes(y: np.ndarray) -> np.ndarray:
    try:
        classes = np.sort(pd.unique(y))
    except TypeError:
        raise ValueError("the target mixes text and numbers.") from None
    if classes.dtype.kind == "f" and (classes != np.round(classes)).any():
        raise ValueError("the models are classifiers, but the target holds fractions. Use regressors.")
    if len(classes) < 2:
        raise ValueError(f"the target needs at least two classes, but has {len(classes)}.")
    return classes
