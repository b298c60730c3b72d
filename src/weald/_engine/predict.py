"""Rows through fitted trees, a block at a time. Threads take different rows, so bits never depend on them."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.sparse import issparse

from weald._engine.buffers import Array, Matrix, aligned_zeros, as_float32, flat, round_up, strided
from weald._engine.categories import read_codes
from weald._engine.executors import count_threads, reusing, run_tasks
from weald._engine.samples import Sampler
from weald._engine.table import float_keys
from weald._engine.tree_arrays import node_numbers
from weald._engine.trees import Trees
from weald._kernels import single_rows
from weald._kernels.keys import LOWEST_KEY
from weald._kernels.permutation import WALKS_AT_ONCE, PermutedRows, Workspace, walk_permuted
from weald._kernels.sinks import FEWEST_WALKERS, LISTS_SIZE, Leaves, Sums, mean_of_few
from weald._kernels.small_trees import ROWS, SmallTrees, sum_small_trees
from weald._kernels.walk import (
    FOUND_INFINITE,
    FOUND_MISSING,
    WALKERS,
    Block,
    Forest,
    Sink,
    fill_dense,
    walk_block,
    walk_sparse,
)

_KEYS_A_BLOCK = 2**18  # stays in the L2 cache beside a tree
_MOST_ROWS_A_BLOCK = 2**14
_SPARSE_BLOCKS_A_TASK = 32
_CACHED_BYTES = 2**19
_SAFE_SQUARES = 1e38
_FEW_ROWS = 16
_WALKS_A_THREAD = 2**15  # fewer do not repay starting one
_STEPS_A_TASK = 2**21  # splits tried on a block of rows: a few milliseconds
_MOST_SMALL_COLUMNS = 2**11  # whose keys for a block fit the L2 cache
EVERY_ROW = np.empty(0, np.uint8)  # in place of the bits from `out_of_bag_mask`
_NO_CODES = np.empty(0, np.int32)
INFINITE_INPUT = "Input X contains infinity or a value too large for dtype('float32')."


class _Blocks:
    """One thread's scratch, and how it fills a block."""

    def __init__(self, forest: Forest, X: Matrix, n_rows: int, row_mask: Array) -> None:
        self.forest, self.X, self.row_mask, self.n_rows = forest, X, row_mask, n_rows
        self.copy_offset = 1 << (forest.column_bits - 1) if len(forest.category_columns) else 0
        self.keys = (np.empty if isinstance(X, np.ndarray) else np.zeros)(n_rows * self.stride, np.int32)
        self.lists = np.empty((3, max(n_rows, FEWEST_WALKERS) + WALKERS), np.int64)

    @property
    def stride(self) -> int:
        return int(self.copy_offset + 1 + self.X.shape[1])

    def walk(self, sink: Sink, first: int, n_rows: int) -> None:
        """Dense rows must fit one block."""
        X, forest, codes = self.X, self.forest, _NO_CODES
        if not isinstance(X, np.ndarray):
            row_starts = X.indptr[first : first + n_rows + 1].astype(np.int64)
            own = slice(row_starts[0], row_starts[-1])
            stored = row_starts - own.start, flat(X.indices[own], np.int32), flat(X.data[own], np.float32)
            return walk_sparse(sink, forest, self._block(first, self.n_rows, codes), *stored)
        rows = X[first : first + n_rows]
        self._fill(rows)
        if len(forest.category_columns):
            n_categories = np.diff(forest.category_starts) - 1
            codes = flat(read_codes(rows[:, forest.category_columns], n_categories))
        walk_block(sink, forest, self._block(first, len(rows), codes))

    def _block(self, first: int, n_rows: int, codes: Array) -> Block:
        return Block(
            self.keys,
            first_row=first,
            n_rows=n_rows,
            stride=self.stride,
            has_missing=self.copy_offset > 0,
            row_mask=self.row_mask,
            walkers=self.lists[0],
            rows=self.lists[1],
            leaves=self.lists[2],
            codes=codes,
        )

    def _fill(self, rows: Array) -> None:
        found = fill_dense(*strided(rows), len(rows), rows.shape[1], self.keys, self.copy_offset)
        if found & FOUND_INFINITE:
            raise ValueError(INFINITE_INPUT)
        if found & FOUND_MISSING and not self.copy_offset:
            self.copy_offset = 1 << (self.forest.column_bits - 1)
            self.keys = np.empty(self.n_rows * self.stride, np.int32)
            self._fill(rows)


def _rows_a_block(n_columns: int, dense: bool) -> int:
    """Many rows repay caching a tree. Sparse rows go far down few paths, so there the keys matter more."""
    if dense:
        return min(max(_KEYS_A_BLOCK // n_columns, min(256, 2**24 // n_columns), 1), _MOST_ROWS_A_BLOCK)
    return max(_KEYS_A_BLOCK // 4 // n_columns, min(32, 2**24 // n_columns), 1)


def walk(trees: Trees, X: Matrix, sink: Sink, n_jobs: int | None = None, row_mask: Array = EVERY_ROW) -> None:
    """Feed a sink of `_kernels.sinks`. `X` is a float32 or float64 array, or sparse and finite.

    `row_mask`, from `out_of_bag_mask`, limits each tree to some of the rows.
    """
    n_rows, n_columns = X.shape
    if n_columns != trees.n_features:
        raise ValueError(f"X has {n_columns} features, but the trees were grown on {trees.n_features}.")
    if not isinstance(X, np.ndarray):
        if len(trees.category_columns):
            raise ValueError("A model with categorical columns needs dense input.")
        X = X.tocsr()
    elif 0 < n_rows <= _FEW_ROWS and row_mask is EVERY_ROW and 0 < len(trees.category_places) < 2**31:
        return _walk_single_rows(trees.for_walking, X, sink)
    forest, most_threads = trees.for_walking, n_rows * len(trees) // _WALKS_A_THREAD
    n_threads = min(count_threads(n_jobs), most_threads) if most_threads > 1 else 1
    most_rows = _rows_a_block(n_columns, isinstance(X, np.ndarray))
    n_blocks = -(-n_rows // (most_rows * n_threads)) * n_threads
    size = -(-n_rows // max(n_blocks, 1))
    n_together = 1 if isinstance(X, np.ndarray) else min(_SPARSE_BLOCKS_A_TASK, n_blocks // n_threads)
    step = max(size * n_together, 1)
    idle: list[_Blocks] = []

    def walk_one(first: int) -> None:
        with reusing(idle, lambda: _Blocks(forest, X, size, row_mask.reshape(-1))) as blocks:
            blocks.walk(sink, first, step)

    run_tasks(walk_one, range(0, n_rows, step), n_threads)


def _walk_single_rows(forest: Forest, X: Array, sink: Sink) -> None:
    scratch = np.zeros(single_rows.LISTS_SIZE + (2 << forest.column_bits), np.int64)
    if single_rows.walk_single_rows(sink, forest, flat(as_float32(X)), len(X), scratch) & FOUND_INFINITE:
        raise ValueError(INFINITE_INPUT)


def used_columns_only(trees: Trees, X: Matrix) -> tuple[Trees, Matrix]:
    """Small trees on a wide table read few of its columns, and then only those need become keys."""
    if trees.narrowed is None or X.shape[1] != trees.n_features:
        return trees, X
    columns, narrow = trees.narrowed
    if not isinstance(X, np.ndarray):
        return narrow, X[:, columns]
    if not X.flags.c_contiguous:
        return (narrow, X[:, columns]) if _is_surely_finite(strided(X)[0]) else (trees, X)
    used, step = np.empty((len(X), len(columns)), X.dtype), max(_CACHED_BYTES // (X.shape[1] * X.itemsize), 1)
    for first in range(0, len(X), step):
        if not _is_surely_finite((rows := X[first : first + step]).reshape(-1)):
            return trees, X
        rows.take(columns, axis=1, out=used[first : first + step], mode="clip")
    return narrow, used


def _is_surely_finite(cells: Array) -> bool:
    """As a float32. Squares overflow long before, and a dot product is the quickest way to read cells."""
    with np.errstate(all="ignore"):
        return bool(cells @ cells < _SAFE_SQUARES)


def sum_values(trees: Trees, X: Matrix, n_jobs: int | None = None, row_mask: Array = EVERY_ROW) -> Array:
    """Rows x value width: the leaves' values, added in tree order."""
    trees, X = used_columns_only(trees, X)
    is_batch = (
        isinstance(X, np.ndarray) and len(X) >= ROWS and X.shape[1] == trees.n_features <= _MOST_SMALL_COLUMNS
    )
    if is_batch and row_mask is EVERY_ROW and trees.as_small is not None:
        return _sum_small_trees(trees.as_small, X, n_jobs)
    if row_mask is EVERY_ROW and (totals := predict_few(mean_of_few, trees, X, 1)) is not None:
        return totals
    totals = np.zeros((X.shape[0], trees.value_width))
    walk(trees, X, Sums(totals.reshape(-1)), n_jobs, row_mask)
    return totals


def _sum_small_trees(trees: SmallTrees, X: Array, n_jobs: int | None) -> Array:
    n_rows, (table, row_step, column_step) = len(X), strided(X)
    totals = np.zeros(round_up(n_rows, ROWS))
    step = ROWS * max(_STEPS_A_TASK // (len(trees.splits) + ROWS * X.shape[1]), 1)

    def add(first: int) -> None:
        scratch = aligned_zeros(ROWS * (1 + 2 * X.shape[1]), np.int32)
        rows = table[first * row_step :], row_step, column_step, min(step, n_rows - first)
        if not sum_small_trees(trees, *rows, scratch, totals[first:]):
            raise ValueError(INFINITE_INPUT)

    run_tasks(add, range(0, n_rows, step), count_threads(n_jobs))
    return totals[:n_rows, None]


def predict_few(kernel: Callable[..., int], trees: Trees, X: Matrix, *extras: Any) -> Array | None:
    """Rows x value width, by a kernel of `_kernels.sinks`. None if these rows need `walk`."""
    few = type(X) is np.ndarray and 0 < len(X) <= _FEW_ROWS and X.shape[1] == trees.n_features
    if not few or len(trees.category_columns):
        return None
    trees, X = used_columns_only(trees, X)
    forest, n_rows = trees.for_walking, len(X)
    result = np.zeros((n_rows, forest.value_width))
    scratch = np.empty(LISTS_SIZE + (n_rows << forest.column_bits), np.int64)
    table = X.ravel() if X.flags.writeable else X.flatten()
    if kernel(forest, table, n_rows, scratch, result.ravel(), *extras) & FOUND_INFINITE:
        raise ValueError(INFINITE_INPUT)
    return result


def mean_values(trees: Trees, X: Matrix, n_jobs: int | None = None) -> Array:
    means = predict_few(mean_of_few, trees, X, len(trees))
    if means is None:
        means = sum_values(trees, X, n_jobs)
        means /= len(trees)
    return means


def find_leaves(trees: Trees, X: Matrix, n_jobs: int | None = None) -> Array:
    """Rows x trees, in scikit-learn's node numbers."""
    leaves = np.empty((len(trees), X.shape[0]), np.int64)
    walk(*used_columns_only(trees, X), Leaves(leaves.reshape(-1)), n_jobs)
    for i, stored in enumerate(leaves):
        stored[:] = node_numbers(trees[i])[stored]
    return leaves.T


def out_of_bag_mask(sampler: Sampler, seeds: Array, n_jobs: int | None = None) -> Array:
    """Trees x bytes: a bit for each row, set if the tree did not see it."""

    def bits(batch: Array) -> Array:
        return np.packbits(sampler.weights(batch) == 0, axis=1, bitorder="little")

    return np.concatenate(run_tasks(bits, np.array_split(seeds, -(-len(seeds) // 4)), count_threads(n_jobs)))


def unpack_mask(row_mask: Array, rows: Array) -> Array:
    """Trees x rows, from the bits of `out_of_bag_mask`."""
    return (row_mask[:, rows >> 3] >> (rows & 7).astype(np.uint8)) & 1


def mask_of_rows(row_mask: Array, rows: Array) -> Array:
    """The bits of `out_of_bag_mask` for a table of only these rows."""
    return np.packbits(unpack_mask(row_mask, rows), axis=1, bitorder="little")


def count_masked(row_mask: Array, n_rows: int) -> Array:
    """For each row, the number of trees that left it out."""
    counts = np.zeros(n_rows, np.int32)
    for bits in row_mask:
        counts += np.unpackbits(bits, count=n_rows, bitorder="little")
    return counts


def as_cells(trees: Trees, X: Matrix) -> Array:
    """Rows x (1 + columns), as `PermutedRows` describes them."""
    X = X.toarray() if issparse(X) else X
    cells = np.full((len(X), 1 + X.shape[1]), LOWEST_KEY, np.int32)
    cells[:, 1:] = float_keys(X)
    codes = read_codes(X[:, trees.category_columns], np.diff(trees.category_starts) - 1)
    cells[:, 1 + trees.category_columns] = codes + trees.category_starts[:-1]
    return cells


def permuted_predictions(
    trees: Trees, X: Matrix, rows: Array, permutations: Array, row_mask: Array
) -> tuple[Array, Array]:
    """The mean leaf value of `rows`, and how it changes when a column takes its value from another row.

    `permutations`, repeats x rows, names those other rows. `row_mask` is trees x rows, with a tree for each
    row. The results are rows x value width, and rows x columns x repeats x value width.
    """
    own, n_repeats, forest = as_cells(trees, X[rows]), len(permutations), trees.for_walking
    (n_rows, n_columns), width = own.shape, trees.value_width
    permuted = as_cells(trees, X[permutations.T.ravel()]).reshape(n_rows, n_repeats, n_columns)
    is_category = np.zeros(n_columns, np.uint8)
    is_category[1 + trees.category_columns] = 1
    totals, changes = np.zeros((n_rows, width)), np.zeros((n_rows, n_columns, n_repeats, width))
    most = WALKS_AT_ONCE + n_columns * n_repeats
    if not len(forest.category_orders):
        forest = forest._replace(category_orders=np.zeros(1, np.int32))
    cells = PermutedRows(
        n_columns=n_columns,
        n_repeats=n_repeats,
        own=own.ravel(),
        permuted=flat(permuted.transpose(0, 2, 1)),
        is_category=is_category,
        row_mask=flat(row_mask, np.uint8),
        totals=totals.ravel(),
        changes=changes.ravel(),
    )
    workspace = Workspace(
        keys=own.flatten(),
        own_values=np.empty(n_rows, np.int32),
        diverged=np.zeros(n_columns * n_repeats, np.int64),
        pending=np.empty(3 * most, np.int64),
        arrived=np.empty(2 * most, np.int64),
    )
    walk_permuted(forest, cells, workspace)
    counts = row_mask.sum(axis=0)
    changes /= counts[:, None, None, None]
    return totals / counts[:, None], changes[:, 1:]
