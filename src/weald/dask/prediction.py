"""Lazy predictions, partition by partition."""

from typing import Any

import dask
import numpy as np
from distributed import Client
from sklearn.base import is_classifier
from sklearn.utils.validation import check_is_fitted

from weald.dask.cluster import connect, current_client, new_key, place
from weald.dask.parcels import Parcel


def predict(model: Any, X: Any, *, client: Client | None = None) -> Any:
    """A lazy Series with the index of a Dask DataFrame, or a lazy array for a Dask array."""
    _check(model, X, "predict")
    if (n_outputs := getattr(model, "n_outputs_", 1)) > 1:
        dtype = np.result_type(*model.classes_) if is_classifier(model) else np.float64
        return _lazily(model, "predict", X, list(range(n_outputs)), dtype, client)
    return _lazily(model, "predict", X, None, model.classes_.dtype if is_classifier(model) else float, client)


def predict_proba(model: Any, X: Any, *, client: Client | None = None) -> Any:
    """A lazy DataFrame or array with a column for each class."""
    _check(model, X, "predict_proba")
    if getattr(model, "n_outputs_", 1) > 1:
        raise ValueError("Lazy probabilities need a model with one output.")
    return _lazily(model, "predict_proba", X, model.classes_.tolist(), np.float64, client)


def _check(model: Any, X: Any, method: str) -> None:
    """Now, and not in the middle of some later computation."""
    if not hasattr(model, method):
        raise TypeError(f"{type(model).__name__} has no {method}.")
    check_is_fitted(model)
    if not dask.is_dask_collection(X) or getattr(X, "ndim", None) != 2:
        raise TypeError(f"X must be a Dask DataFrame or 2-D Dask array. In memory, call model.{method}(X).")
    names, wanted = getattr(X, "columns", None), getattr(model, "feature_names_in_", None)
    if names is not None and wanted is not None and list(names) != list(wanted):
        raise ValueError(f"X has the columns {list(names)}, but the model needs {list(wanted)}, in order.")
    if X.shape[1] != getattr(model, "n_features_in_", X.shape[1]):
        raise ValueError(f"X has {X.shape[1]} columns, but the model needs {model.n_features_in_}.")


def _lazily(model: Any, method: str, X: Any, columns: list | None, dtype: Any, client: Client | None) -> Any:
    """`columns` is None for one answer a row."""
    if not isinstance(client, Client | None):
        raise TypeError("A lazy result needs a Client that stays open until it is computed, not an address.")
    shipped: Any = Parcel.of(model)
    if client := client or current_client():
        with connect(client):
            shipped = place(client, shipped)
    else:
        shipped = dask.delayed(shipped, name=new_key("model"), traverse=False)
    nothing = np.empty((0,) if columns is None else (0, len(columns)), dtype)
    if hasattr(X, "columns"):
        meta = _labelled(nothing, X._meta.index, columns)
        return X.map_partitions(_answer_frame, shipped, method, nothing, columns, meta=meta)
    X = X.rechunk({1: -1})
    shape: Any = {"drop_axis": 1} if columns is None else {"chunks": (X.chunks[0], (len(columns),))}
    return X.map_blocks(_answer, shipped, method, nothing, dtype=nothing.dtype, meta=nothing, **shape)


def _answer(X: Any, model: Parcel, method: str, nothing: Any) -> Any:
    return getattr(model.content, method)(X) if X.shape[0] else nothing


def _answer_frame(X: Any, model: Parcel, method: str, nothing: Any, columns: list | None) -> Any:
    return _labelled(_answer(X, model, method, nothing), X.index, columns)


def _labelled(answers: Any, index: Any, columns: list | None) -> Any:
    import pandas as pd

    if columns is not None:
        return pd.DataFrame(answers, index, columns)
    return pd.Series(answers, index, "str" if answers.dtype.kind in "OU" else None, "prediction")
