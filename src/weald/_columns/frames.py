"""Any table as a pandas frame, and which of its columns the user declared categorical."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.sparse import issparse


def is_frame(X: Any) -> bool:
    """Whether X is a pandas, polars or Arrow table."""
    return isinstance(X, pd.DataFrame) or (hasattr(X, "columns") and hasattr(X, "to_pandas"))


def is_table(X: Any, categorical_features: Any) -> bool:
    """Whether X is dense, with rows and columns. Anything else gets scikit-learn's treatment."""
    if issparse(X):
        blank = pd.DataFrame(np.empty((0, X.shape[-1])))
        if declared_categorical(blank, categorical_features, named=False).any():
            raise ValueError("categorical_features needs dense input, but X is a sparse matrix.")
        return False
    shape = X.shape if is_frame(X) else _as_array(X).shape
    return len(shape) == 2 and 0 not in shape


def as_frame(X: Any) -> pd.DataFrame:
    """X as a pandas frame, with every value's type kept."""
    if isinstance(X, pd.DataFrame):
        return X
    if is_frame(X):
        return X.to_pandas(date_as_object=False)
    array = X.toarray() if issparse(X) else _as_array(X)
    if array.ndim != 2:
        raise ValueError(
            f"Expected 2D array, got {array.ndim}D array instead. Reshape your data to one row a sample."
        )
    if array.dtype.kind in "ST":
        array = array.astype(str if array.dtype.kind == "S" else object)
    return pd.DataFrame(array, copy=False)


def _as_array(X: Any) -> NDArray[Any]:
    # Left to itself, NumPy would turn the numbers in a list of mixed rows into strings.
    return np.asarray(X, dtype=object if isinstance(X, list | tuple) else None)


def declared_categorical(frame: pd.DataFrame, features: Any, *, named: bool) -> NDArray[np.bool_]:
    """`categorical_features` (indices, names, a mask or "from_dtype") as a mask over the columns."""
    n_columns = frame.shape[1]
    mask = np.zeros(n_columns, dtype=bool)
    if isinstance(features, str) and features == "from_dtype":
        return np.array([isinstance(dtype, pd.CategoricalDtype) for dtype in frame.dtypes], dtype=bool)
    if features is None or np.size(features) == 0:
        return mask

    chosen = np.asarray(features)
    is_names = chosen.ndim == 1 and all(isinstance(name, str) for name in features)
    if chosen.ndim != 1 or not (is_names or chosen.dtype.kind in "biu"):
        raise ValueError(
            f"categorical_features must be indices, names, a mask or 'from_dtype', got: {features!r}."
        )
    if is_names:
        return _mask_of_names(frame, chosen.tolist(), named)
    if chosen.dtype.kind == "b":
        if len(chosen) != n_columns:
            raise ValueError(
                f"categorical_features as a boolean mask must have shape ({n_columns},), got: {chosen.shape}."
            )
        return chosen
    if chosen.min() < 0 or chosen.max() >= n_columns:
        raise ValueError(f"categorical_features set as integer indices must be in [0, {n_columns - 1}].")
    mask[chosen] = True
    return mask


def _mask_of_names(frame: pd.DataFrame, names: list[str], named: bool) -> NDArray[np.bool_]:
    if not named:
        raise ValueError(
            "categorical_features holds names, but X has no column names: pass indices or a mask."
        )
    for name in names:
        if name not in frame.columns:
            raise ValueError(f"categorical_features names {name!r}, which is not a column of X.")
    return frame.columns.isin(names)
