"""A Dask DataFrame or array as a list of lazy parts, and agreeing on columns and classes across them.

Each column is boiled down to representative values, from which an ordinary fit learns the same kind, levels
and scaling as from them all. So the rules for those stand in one place, whatever the size of the table.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import dask
import numpy as np
import pandas as pd
from dask.delayed import Delayed
from distributed import Client, Future
from sklearn.base import BaseEstimator, is_classifier

from weald._columns.inference import as_frame, declared_columns
from weald._columns.inputs import MAX_CLASSES, check_target, without_nullable_dtypes
from weald._columns.scaling import are_narrow, column_extremes
from weald._engine.buffers import Array
from weald.dask.cluster import Payload, new_key, place

MAX_LEVELS = 1_000_000  # every tree stores its own order of them
_NUMBERS_KEPT = 2**11  # in a range narrow enough for scaling, some of so many values must merge
_MERGED_AT_ONCE = 8


class Part(NamedTuple):
    X: Any
    y: Array
    weights: Array | None = None
    groups: Array | None = None
    time: Any = None


def partitions_of(X: Any, y: Any, weights: Any, groups: Any = None, time: Any = None) -> list[Delayed]:
    """Delayed `Part`s. The others are collections partitioned like X, or names of columns to take from it."""
    if getattr(X, "ndim", None) != 2:
        raise ValueError("X must be a Dask DataFrame or a Dask array of two dimensions.")
    X = X if hasattr(X, "columns") else X.rechunk({1: -1})
    optional = {"sample_weight": weights, "groups": groups, "time": time}
    others = [
        _beside(X, y, "y"),
        *(each if each is None else _beside(X, each, name) for name, each in optional.items()),
    ]
    # Optimised apart, two collections may get different partitions, or a shuffle each.
    alone = not any(map(dask.is_dask_collection, others))
    blocks = _blocks(X, optimise=alone)
    columns = [
        [each] * len(blocks) if isinstance(each, str | None) else _blocks(each, False) for each in others
    ]
    return [lazily(_part, *each) for each in zip(blocks, *columns, strict=True)]


def lazily(function: Callable[..., Any], *arguments: Any) -> Delayed:
    return dask.delayed(function)(*arguments, dask_key_name=new_key(function.__name__.strip("_")))


def _blocks(collection: Any, optimise: bool) -> list[Delayed]:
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
    for column in (each for each in columns if each is not None):
        indexed = hasattr(X, "index") and hasattr(column, "index")
        if len(column) != X.shape[0] or (indexed and not X.index.equals(column.index)):
            raise ValueError("A partition of X has other rows than the same partition of y or sample_weight.")
    if names := [each for each in others if isinstance(each, str)]:
        X = X.drop(columns=names)
    elif not hasattr(X, "columns") and not isinstance(X, np.ndarray):
        raise TypeError(f"A fit from partitions needs dense blocks, but X holds a {type(X).__name__}.")
    y, *by_row = (None if each is None else np.asarray(without_nullable_dtypes(each)) for each in columns)
    return Part(X, np.asarray(y), *by_row)


@dataclass
class TableSummary:
    sizes: list[int]  # of the partitions
    columns: list[pd.Series]  # the representative values; none if there are no rows
    declared: Array  # by column: is it among `categorical_features`?
    labels: Array  # the distinct classes, or one amount
    is_frame: bool
    counts: Array  # by label
    n_weightless: int = 0  # rows

    def table(self) -> Any:
        """The representative values side by side, as the kind of table that the partitions are."""
        rows = np.arange(max(map(len, self.columns)))
        frame = pd.concat([each.iloc[rows % len(each)].set_axis(rows) for each in self.columns], axis=1)
        return frame if self.is_frame else frame.to_numpy()


def summarise(parts: list[Delayed], model: Future) -> Delayed:
    """A delayed `TableSummary`. `model` stands for a `Payload`."""
    summaries = [lazily(_summarise_part, part, model) for part in parts]
    while len(summaries) > 1:
        firsts = range(0, len(summaries), _MERGED_AT_ONCE)
        summaries = [lazily(_merge, *summaries[first : first + _MERGED_AT_ONCE]) for first in firsts]
    return summaries[0]


def _summarise_part(part: Part, payload: Payload) -> TableSummary:
    model, is_frame = payload.content, hasattr(part.X, "columns")
    if not len(part.y):
        return TableSummary([0], [], np.empty(0, bool), part.y, is_frame, np.empty(0, np.int64))
    frame, y = as_frame(part.X), check_target(model, part.y, part.X)
    declared = declared_columns(frame, model.categorical_features, named=is_frame)
    ends = {}
    if not is_frame and part.X.dtype.kind == "f":  # one pass along the rows, in place of two for each column
        extremes = column_extremes(part.X).astype(part.X.dtype)
        are_wide = ~(are_narrow(*extremes) | np.isnan(extremes[0]) | declared)
        ends = {at: pd.Series(extremes[:, at], name=at) for at in np.flatnonzero(are_wide).tolist()}
    columns = [
        ends[i] if i in ends else _representatives(frame.iloc[:, i], each) for i, each in enumerate(declared)
    ]
    labels, counts = _distinct(y if is_classifier(model) else y[:1])
    n_weightless = 0 if part.weights is None else int(np.sum(part.weights == 0))
    return TableSummary([len(y)], columns, declared, labels, is_frame, counts, n_weightless)


def _distinct(labels: Array, counts: Array | None = None) -> tuple[Array, Array]:
    """With their rows. One more than the limit is enough for the fit to refuse them."""
    numbers, distinct = pd.factorize(labels.ravel(), use_na_sentinel=False)
    totals = np.bincount(numbers, counts).astype(np.int64)
    return distinct[: MAX_CLASSES + 1].astype(labels.dtype), totals[: MAX_CLASSES + 1]


def _representatives(values: pd.Series, declared: bool) -> pd.Series:
    values = values.reset_index(drop=True)
    if declared or values.dtype.kind not in "biufmM":
        return values.drop_duplicates().iloc[: MAX_LEVELS + 2].copy()
    some = values.iloc[: 2 * _NUMBERS_KEPT].dropna()
    if values.dtype.kind in "iuf" and len(some):  # the ends show that most columns need no scaling
        ends = values.iloc[[values.argmin(), values.argmax()]]
        with np.errstate(all="ignore"):
            if not are_narrow(*ends.to_numpy(np.float64)):
                return ends
    if not (present := values.notna()).any():
        return values.iloc[:1].copy()
    some = some.drop_duplicates()
    some = some if len(some) >= _NUMBERS_KEPT else values.drop_duplicates()
    return values.iloc[np.r_[values.argmin(), values.argmax(), present.argmin(), some.index[:_NUMBERS_KEPT]]]


def _merge(*summaries: TableSummary) -> TableSummary:
    sizes = [size for each in summaries for size in each.sizes]
    filled = [each for each in summaries if each.columns] or [summaries[0]]
    first = filled[0]
    names = [column.name for column in first.columns]
    for each in filled:
        if (others := [column.name for column in each.columns]) != names:
            raise ValueError(f"One partition has the columns {names}, and another {others}.")
    declared = np.any([each.declared for each in filled], axis=0)
    joined = (joined_cells([each.columns[i] for each in filled]) for i in range(len(names)))
    columns = list(map(_representatives, joined, declared))
    kinds = {each.labels.dtype.kind in "OUS" for each in filled}  # NumPy would make text of the numbers
    labels = np.concatenate([each.labels for each in filled], dtype=object if len(kinds) > 1 else None)
    labels, counts = _distinct(labels, np.concatenate([each.counts for each in filled]))
    n_weightless = sum(each.n_weightless for each in filled)
    return TableSummary(sizes, columns, declared, labels, first.is_frame, counts, n_weightless)


def joined_cells(columns: list[pd.Series]) -> pd.Series:
    """pandas would forget that a column is categorical where partitions know different categories."""
    filled = [column for column in columns if column.notna().any()] or columns[:1]
    dtypes = [column.dtype for column in filled if isinstance(column.dtype, pd.CategoricalDtype)]
    # An empty one may have been given any type.
    like = filled[0][:0].reset_index(drop=True)
    joined = pd.concat(
        [each if each.notna().any() else like.reindex(range(len(each))) for each in columns if len(each)]
    )
    if not dtypes or isinstance(joined.dtype, pd.CategoricalDtype):
        return joined
    if any(dtype.ordered for dtype in dtypes):
        raise ValueError(f"Column {joined.name!r} is ordered, but its partitions have different categories.")
    return joined.astype("category")


def summarise_table(parts: list[Delayed], model: BaseEstimator, client: Client) -> TableSummary:
    placed = place(client, Payload.of(model))
    found = client.compute(summarise(parts, placed)).result()
    if not found.columns:
        raise ValueError("X has no rows or no columns.")
    return found


def check_unchanged(part: Part, n_rows: int) -> None:
    if len(part.y) != n_rows:
        raise ValueError("The table changed during the fit. If it is computed at random, persist it first.")


def class_numbers(classes: Array, labels: Array) -> Array:
    numbers = pd.Index(classes).get_indexer(labels).astype(np.int32)
    if numbers.min(initial=0) < 0:  # kernels trust their input
        raise ValueError("The table changed during the fit: it has a new class.")
    return numbers


def joined_parts(parts: Sequence[Part]) -> Part:
    parts = [each for each in parts if len(each.y)] or parts[:1]
    tables, y, *by_row = zip(*parts, strict=True)
    if hasattr(tables[0], "columns"):
        columns = [joined_cells([each.iloc[:, at] for each in tables]) for at in range(tables[0].shape[1])]
        X = pd.concat([each.reset_index(drop=True) for each in columns], axis=1) if columns else tables[0][:0]
        X.attrs = tables[0].attrs
    else:
        X = np.concatenate(tables)
    return Part(X, np.concatenate(y), *(None if each[0] is None else np.concatenate(each) for each in by_row))
