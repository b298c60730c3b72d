"""A Dask DataFrame or array, its target and its weights, as one list of lazy parts."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import dask
import numpy as np

from weald._engine.buffers import Array
from weald.dask.cluster import new_key


class Part(NamedTuple):
    X: Any
    y: Array
    weights: Array | None = None


@dataclass
class Partitions:
    parts: list[Any]  # each a delayed `Part`

    @classmethod
    def of(cls, X: Any, y: Any, weights: Any) -> "Partitions":
        """`y` and `weights` are collections partitioned like X, or names of its columns."""
        if getattr(X, "ndim", None) != 2:
            raise ValueError("X must be a Dask DataFrame or a Dask array of two dimensions.")
        X = X if hasattr(X, "columns") else X.rechunk({1: -1})
        others = [_beside(X, y, "y")] + ([] if weights is None else [_beside(X, weights, "sample_weight")])
        # Optimised apart, two collections may get different partitions, or a shuffle each.
        alone = not any(map(dask.is_dask_collection, others))
        blocks = _blocks(X, optimise=alone)
        columns = [
            _blocks(each, optimise=False) if dask.is_dask_collection(each) else [each] * len(blocks)
            for each in others
        ]
        return cls([lazily(_part, *each) for each in zip(blocks, *columns, strict=True)])


def lazily(function: Any, *arguments: Any) -> Any:
    return dask.delayed(function)(*arguments, dask_key_name=new_key(function.__name__.strip("_")))


def _blocks(collection: Any, optimise: bool) -> list[Any]:
    blocks = collection.to_delayed(optimize_graph=optimise)
    return blocks if isinstance(blocks, list) else blocks.ravel().tolist()


def _beside(X: Any, column: Any, name: str) -> Any:
    if isinstance(column, str):
        if column not in getattr(X, "columns", ()):
            raise ValueError(f"{name} names {column!r}, which is not a column of X.")
        return column
    if not dask.is_dask_collection(column):
        raise TypeError(f"X is partitioned, so {name} must be a Dask Series or array, or a column's name.")
    if column.ndim != 1:
        raise ValueError(f"A fit from partitions needs a {name} of one dimension.")
    if hasattr(X, "chunks") and hasattr(column, "chunks") and not np.isnan(X.shape[0] + column.shape[0]):
        if X.shape[0] != column.shape[0]:
            raise ValueError(f"X has {X.shape[0]:,} rows, but {name} has {column.shape[0]:,}.")
        column = column.rechunk((X.chunks[0],))
    if column.npartitions != X.npartitions:
        raise ValueError(f"X has {X.npartitions} partitions, but {name} has {column.npartitions}.")
    return column


def _part(X: Any, *others: Any) -> Part:
    columns = [X[each] if isinstance(each, str) else each for each in others]
    for column in columns:
        indexed = hasattr(X, "index") and hasattr(column, "index")
        if len(column) != X.shape[0] or (indexed and not X.index.equals(column.index)):
            raise ValueError("A partition of X has other rows than the same partition of y or sample_weight.")
    if names := [each for each in others if isinstance(each, str)]:
        X = X.drop(columns=names)
    elif not hasattr(X, "columns") and not isinstance(X, np.ndarray):
        raise TypeError(f"A fit from partitions needs dense blocks, but X holds a {type(X).__name__}.")
    return Part(X, *map(np.asarray, columns))
