"""The training table, turned into columns of keys once and shared by every tree."""

from typing import Any

import numpy as np
from scipy import sparse

from weald._engine.buffers import Array, Matrix, flat, starts, strided
from weald._engine.categories import Categories
from weald._engine.executors import run_tasks
from weald._kernels.columns import COLUMN, UNRANKED, Columns, rank_columns, transpose_to_keys
from weald._kernels.keys import HIGHEST_KEY, MAX_DIGIT_BITS
from weald._kernels.toolkit.lanes import LANES

MAX_ROWS = 2**28  # node numbers and sums of counts are 32-bit
MAX_COLUMNS = 2**28
_CELLS_A_TASK = 2**17
_FEW_ROWS = 256
_NO_INTEGERS = np.empty(0, np.int32)


def check_size(X: Any) -> None:
    """Needs only the shape, so it can come before any work on the cells."""
    limits = zip(getattr(X, "shape", ()), (MAX_ROWS, MAX_COLUMNS), strict=False)
    if any(isinstance(size, int) and size > limit for size, limit in limits):  # a lazy table's may be unknown
        raise ValueError(f"X has shape {X.shape}, but the limit is {MAX_ROWS:,} rows and as many columns.")


def float_keys(values: Array) -> Array:
    """The key of each value as a float32."""
    keys = np.empty(values.size, np.int32)
    if values.size:
        transpose_to_keys(flat(values, np.float32), 1, 0, values.size, keys)
    return keys.reshape(values.shape)


def key_floats(keys: Array) -> Array:
    """The float32 of each key."""
    sizes = np.abs(keys).astype(np.int32).view(np.float32)
    return np.where(keys < 0, -sizes, sizes)


def columns_of(info: Array, keys: Array, values: Array, stored_rows: Array) -> Columns:
    return Columns(info, keys.view(np.uint8), keys.view(np.uint16), keys, values, _NO_INTEGERS, stored_rows)


def _unranked(n_columns: int, keys: Array, values: Array, stored_rows: Array) -> Columns:
    info = np.zeros(n_columns, COLUMN)
    info["values_at"], info["order_at"], info["width"], info["tie_rate"] = UNRANKED, -1, 4, 1.0
    info["missing_key"] = info["close_span"] = HIGHEST_KEY
    return columns_of(info, keys, values, stored_rows)


def _sparse_columns(X: sparse.sparray | sparse.spmatrix) -> Columns:
    X = X.tocsc(copy=True).astype(np.float32, copy=False)
    X.sum_duplicates()
    X.eliminate_zeros()
    rows = np.pad(X.indices.astype(np.int32), (0, LANES))
    columns = _unranked(X.shape[1], float_keys(X.data), np.empty(0, np.float32), rows)
    columns.info["start"], columns.info["n_stored"] = X.indptr[:-1], np.diff(X.indptr)
    return columns


def _rank(columns: Columns, keys: Array) -> None:
    """`keys` is columns x rows. NumPy sorts a short column before a radix sort has cleared its counts."""
    n_rows = keys.shape[1]
    if n_rows > _FEW_ROWS:
        items, counts = np.empty(2 * n_rows, np.int64), np.empty(2**MAX_DIGIT_BITS, np.int32)
    else:
        items, counts = np.left_shift(keys, 32, dtype=np.int64) | np.arange(n_rows), _NO_INTEGERS
        items.sort(axis=1)
    rank_columns(columns, n_rows, items.ravel(), counts)


def _dense_columns(X: Array, ranked: bool, n_spare_values: int, n_threads: int) -> Columns:
    """Each column has space for the worst case. Pages that narrow ranks leave untouched cost nothing."""
    n_rows, n_columns = X.shape
    values = np.empty(n_columns * (n_rows + 2) + n_spare_values if ranked else 0, np.float32)
    columns = _unranked(n_columns, np.empty(X.size, np.int32), values, _NO_INTEGERS)
    columns.info["start"] = np.arange(n_columns) * n_rows
    if ranked:
        columns.info["values_at"] = np.arange(n_columns) * (n_rows + 2) + 1
    table, row_step, column_step = strided(X)
    n_transposed = max(_CELLS_A_TASK // n_rows, min(16, -(-n_columns // n_threads)))  # a cache line's worth

    def convert(first: int) -> None:
        last = min(first + n_transposed, n_columns)
        keys = columns.wide[first * n_rows : last * n_rows]
        transpose_to_keys(table[first * column_step :], row_step, column_step, n_rows, keys)
        if ranked:
            _rank(columns._replace(info=columns.info[first:last]), keys.reshape(-1, n_rows))

    run_tasks(convert, range(0, n_columns, n_transposed), n_threads)
    return columns


def without_gaps(columns: Columns, n_rows: int) -> tuple[Array, Array, Array, Array]:
    """What `columns_of` needs, with one store of keys and no space kept for the worst case."""
    if len(columns.stored_rows):
        return columns.info, columns.wide, columns.values, columns.stored_rows
    info = columns.info.copy()
    widths, ranked = info["width"].astype(np.int64), info["values_at"] != UNRANKED
    ends = starts(-(-n_rows * widths // 4) * 4)  # in bytes; every column starts on a whole int32
    keys, values = np.zeros(ends[-1], np.uint8), [np.empty(0, np.float32)]
    for source, target, size in zip(info["start"] * widths, ends, n_rows * widths, strict=False):
        keys[target : target + size] = columns.narrow[source : source + size]
    for at, missing_key in info[["values_at", "missing_key"]][ranked].tolist():
        values += [columns.values[at - 1 : at + missing_key + 1], np.full(1, np.nan, np.float32)]
    info["start"] = ends[:-1] // widths
    info["values_at"][ranked] = starts(info["missing_key"][ranked] + 3)[:-1] + 1
    return info, keys.view(np.int32), np.concatenate(values), columns.stored_rows


class Table:
    """`X` is a float32 array or a sparse matrix, without infinities.

    `n_levels` gives the number of categories of each column that holds codes, and 0 for the others.
    """

    def __init__(self, X: Matrix, n_levels: Array | None = None) -> None:
        self.X = X
        self.n_rows, self.n_columns = X.shape
        check_size(X)
        self.is_sparse = sparse.issparse(X)
        self.categories = Categories.of(X, n_levels)
        self._columns: dict[bool, Columns] = {}

    def __getstate__(self) -> dict[str, Any]:
        """A `Grower` takes along the columns that it needs."""
        return {**vars(self), "_columns": {}}

    def columns(self, ranked: bool, n_threads: int = 1) -> Columns:
        """Dense ranks serve the best splitter; the random one, and sparse tables, use float keys."""
        ranked = ranked and not self.is_sparse
        if ranked not in self._columns:
            if self.is_sparse:
                columns = _sparse_columns(self.X)
            else:
                n_spare = self.categories.n_spare_values if self.categories else 0
                columns = _dense_columns(self.X, ranked, n_spare, n_threads)
            if self.categories:
                self.categories.install(columns, ranked)
            self._columns[ranked] = columns
        return self._columns[ranked]
