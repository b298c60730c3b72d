"""The calls that a user makes: `fit`, `compare`, and lazy predictions partition by partition."""

import warnings
from typing import Any

import dask
import joblib
import numpy as np
import pandas as pd
from distributed import Client
from numpy.typing import DTypeLike
from sklearn.base import BaseEstimator, is_classifier
from sklearn.utils.validation import check_is_fitted

from weald._columns.names import in_model_order
from weald._engine.executors import growing_on
from weald.boosting.estimators import BaseBoostedTrees
from weald.comparison import Comparison, experiment
from weald.dask.boosting import fit_boosted
from weald.dask.cluster import ClusterExecutor, Payload, connect, current_client, new_key, place
from weald.dask.partitions import partitions_of
from weald.dask.shards import check_forest, fit_on_shards


def fit(
    estimator: BaseEstimator,
    X: Any,
    y: Any,
    *,
    client: Client | str | None = None,
    rows_per_tree: int | None = None,
    **fit_params: Any,
) -> BaseEstimator:
    """Fit `estimator` with its trees grown on a cluster, and return it.

    Parameters
    ----------
    estimator : one of weald's ensembles, or a pipeline that holds one
    X, y : table and target
        For a table in memory, the model is bit for bit that of `estimator.fit(X, y)`. For a Dask DataFrame
        or array, boosted trees learn from every row, and each tree of a forest grows on a random shard. `y`
        is then partitioned like `X`, or is the name of one of its columns.
    client : Client or str, optional
        A client, a scheduler's address or "local". By default, the current client.
    rows_per_tree : int, optional
        The most rows in a shard. By default it follows from the workers' memory limit.
    **fit_params
        For the estimator's `fit`, such as `sample_weight`.
    """
    if dask.is_dask_collection(X) and isinstance(estimator, BaseBoostedTrees):
        if rows_per_tree is not None:
            raise ValueError("rows_per_tree is for forests. Boosted trees learn from every row.")
        ties = {name: fit_params.pop(name, None) for name in ("groups", "time")}
        beside = {name: ties[name] for name in ties if not isinstance(ties[name], str | bool | None)}
        partitions = partitions_of(X, y, fit_params.pop("sample_weight", None), **beside)
        if fit_params:
            raise TypeError(f"A fit from partitions takes no {min(fit_params)!r}.")
        with connect(client) as client:
            return fit_boosted(estimator, partitions, client, **ties | dict.fromkeys(beside))
    if dask.is_dask_collection(X):
        check_forest(estimator, rows_per_tree)
        partitions = partitions_of(X, y, fit_params.pop("sample_weight", None))
        if fit_params:
            raise TypeError(f"A fit from partitions takes no {min(fit_params)!r}.")
        with connect(client) as client:
            return fit_on_shards(estimator, partitions, client, rows_per_tree)
    if rows_per_tree is not None:
        raise ValueError("rows_per_tree is for a Dask DataFrame or array. In memory, set max_samples.")
    with connect(client) as client, growing_on(executor := ClusterExecutor(client)):
        estimator.fit(X, y, **fit_params)
    if not executor.n_jobs_run:
        problem = f"{type(estimator).__name__} gave the cluster no trees to grow"
        warnings.warn(f"{problem}: it was fitted in this process.", stacklevel=2)
    return estimator


def compare(models: Any, datasets: Any, *, client: Client | str | None = None, **options: Any) -> Comparison:
    """`weald.compare`, with a fold on each thread of the cluster."""
    with connect(client) as client, joblib.parallel_config(backend="dask", client=client):
        options.setdefault("n_jobs", -1)
        return experiment.compare(models, datasets, **options)


def predict(model: BaseEstimator, X: Any, *, client: Client | None = None) -> Any:
    """A lazy Series with the index of a Dask DataFrame, or a lazy array for a Dask array."""
    _check(model, X, "predict")
    if (n_outputs := getattr(model, "n_outputs_", 1)) > 1:
        dtype = np.result_type(*model.classes_) if is_classifier(model) else np.float64
        return _lazily(model, "predict", X, list(range(n_outputs)), dtype, client)
    return _lazily(model, "predict", X, None, model.classes_.dtype if is_classifier(model) else float, client)


def predict_proba(model: BaseEstimator, X: Any, *, client: Client | None = None) -> Any:
    """A lazy DataFrame or array with a column for each class."""
    _check(model, X, "predict_proba")
    if getattr(model, "n_outputs_", 1) > 1:
        raise ValueError("Lazy probabilities need a model with one output.")
    return _lazily(model, "predict_proba", X, model.classes_.tolist(), np.float64, client)


def _check(model: BaseEstimator, X: Any, method: str) -> None:
    """Now, and not in the middle of some later computation."""
    if not hasattr(model, method):
        raise TypeError(f"{type(model).__name__} has no {method}.")
    check_is_fitted(model)
    if not dask.is_dask_collection(X) or getattr(X, "ndim", None) != 2:
        raise TypeError(f"X must be a Dask DataFrame or 2-D Dask array. In memory, call model.{method}(X).")
    X = in_model_order(model, X._meta) if hasattr(X, "columns") else X
    names, needed = getattr(X, "columns", None), getattr(model, "feature_names_in_", None)
    if names is not None and needed is not None and list(names) != list(needed):
        raise ValueError(f"X has the columns {list(names)}, but the model needs {list(needed)}, in order.")
    if X.shape[1] != getattr(model, "n_features_in_", X.shape[1]):
        raise ValueError(f"X has {X.shape[1]} columns, but the model needs {model.n_features_in_}.")


def _lazily(
    model: BaseEstimator, method: str, X: Any, columns: list | None, dtype: DTypeLike, client: Client | None
) -> Any:
    """`columns` is None for one value a row."""
    if not isinstance(client, Client | None):
        raise TypeError("A lazy result needs a Client that stays open until it is computed, not an address.")
    payload: Any = Payload.of(model)
    if client := client or current_client():
        with connect(client):
            payload = place(client, payload)
    else:
        payload = dask.delayed(payload, name=new_key("model"), traverse=False)
    nothing = np.empty((0,) if columns is None else (0, len(columns)), dtype)
    if hasattr(X, "columns"):
        meta = _labelled(nothing, X._meta.index, columns)
        return X.map_partitions(_predict_frame, payload, method, nothing, columns, meta=meta)
    X = X.rechunk({1: -1})
    shape: Any = {"drop_axis": 1} if columns is None else {"chunks": (X.chunks[0], (len(columns),))}
    return X.map_blocks(_predict, payload, method, nothing, dtype=nothing.dtype, meta=nothing, **shape)


def _predict(X: Any, model: Payload, method: str, nothing: np.ndarray) -> Any:
    return getattr(model.content, method)(X) if X.shape[0] else nothing


def _predict_frame(
    X: pd.DataFrame, model: Payload, method: str, nothing: np.ndarray, columns: list | None
) -> Any:
    return _labelled(_predict(X, model, method, nothing), X.index, columns)


def _labelled(predictions: np.ndarray, index: pd.Index, columns: list | None) -> Any:
    if columns is not None:
        return pd.DataFrame(predictions, index, columns)
    return pd.Series(predictions, index, "str" if predictions.dtype.kind in "OU" else None, "prediction")
