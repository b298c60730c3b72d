"""`fit` and `compare`."""

import warnings
from typing import TYPE_CHECKING, Any

import joblib
from dask import is_dask_collection
from distributed import Client

import weald
from weald._engine.fitting import growing_on
from weald.dask.cluster import connect
from weald.dask.executor import ClusterExecutor

if TYPE_CHECKING:
    from weald.evaluation import Comparison


def fit(
    estimator: Any,
    X: Any,
    y: Any,
    *,
    client: Client | str | None = None,
    rows_per_tree: int | None = None,
    **fit_params: Any,
) -> Any:
    """Fit `estimator` with its trees grown on a cluster, and return it.

    Parameters
    ----------
    estimator : one of weald's ensembles, or a pipeline that holds one
    X, y : table and target
        For a table in memory, the model is bit for bit that of `estimator.fit(X, y)`. For a Dask DataFrame
        or array, each tree of a forest grows on a random share of the rows; `y` is then partitioned like
        `X`, or is the name of one of its columns.
    client : Client or str, optional
        A client, a scheduler's address or "local". By default, the current client.
    rows_per_tree : int, optional
        The most rows in a share. By default it follows from the workers' memory limit.
    **fit_params
        For the estimator's `fit`, such as `sample_weight`.
    """
    if is_dask_collection(X):
        from weald.dask.partitions import Partitions
        from weald.dask.shares import check_forest, fit_on_shares

        check_forest(estimator, rows_per_tree)
        partitions = Partitions.of(X, y, fit_params.pop("sample_weight", None))
        if fit_params:
            raise TypeError(f"A fit from partitions takes no {min(fit_params)!r}.")
        with connect(client) as client:
            return fit_on_shares(estimator, partitions, client, rows_per_tree)
    if rows_per_tree is not None:
        raise ValueError("rows_per_tree is for a Dask DataFrame or array. In memory, set max_samples.")
    with connect(client) as client, growing_on(executor := ClusterExecutor(client)):
        estimator.fit(X, y, **fit_params)
    if not executor.n_jobs_run:
        message = (
            f"{type(estimator).__name__} gave the cluster no trees to grow: it was fitted in this process."
        )
        warnings.warn(message, stacklevel=2)
    return estimator


def compare(
    models: Any, datasets: Any, *, client: Client | str | None = None, **options: Any
) -> "Comparison":
    """`weald.compare`, with a fold on each thread of the cluster."""
    with connect(client) as client, joblib.parallel_config(backend="dask", client=client):
        options.setdefault("n_jobs", -1)
        return weald.compare(models, datasets, **options)
