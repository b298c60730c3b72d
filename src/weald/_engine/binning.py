"""A table's values put in a few bins for each column, for boosting."""

from itertools import pairwise

import numpy as np
from scipy import sparse

from weald._engine.buffers import LARGEST_FLOAT32, Array, Matrix, flat, starts, strided
from weald._engine.executors import run_tasks
from weald._engine.samples import spread_rows
from weald._kernels.boosting.binning import fill_bins
from weald._kernels.boosting.state import MOST_CELLS, Bins
from weald._kernels.toolkit.lanes import LANES

MAX_BINS = MOST_CELLS - 1  # of a column; also the most categories
SAMPLED_ROWS = 2**15
_CELLS_A_TASK = 2**19
_NO_BYTES, _NO_NUMBERS, _NO_CELLS = np.empty(0, np.uint8), np.empty(0, np.int64), np.empty(0, np.int32)


def _edges(values: Array, max_bins: int, n_zeros: int = 0) -> Array:
    """The threshold after each bin: halfway between values, with about as many rows in each bin."""
    ordered = np.sort(np.append(values, np.float32(0)) if n_zeros else values)
    ordered = ordered[: ordered.searchsorted(np.float32(np.inf))]  # NaN sorts last
    lasts = np.flatnonzero(ordered[1:] != ordered[:-1])  # of each value's rows, but for the greatest
    if len(lasts) >= max_bins:
        # A very common value would otherwise use up the bins of all the others.
        counts = np.diff(lasts, prepend=-1, append=len(ordered) - 1)
        counts[np.append(ordered[lasts], ordered[-1]) == 0] += n_zeros
        ends = np.cumsum(np.minimum(counts, counts.sum() / max_bins))
        chosen = np.unique(ends.searchsorted(ends[-1] * np.arange(1, max_bins) / max_bins))
        lasts = lasts[chosen[chosen < len(lasts)]]
    halfway = (ordered[lasts].astype(np.float64) + ordered[lasts + 1]) / 2
    return np.append(halfway, LARGEST_FLOAT32)  # only NaN lies past the last


def _empty_bins(n_rows: int, edges: list[Array], features: Array, is_categorical: Array) -> Bins:
    n_bins = np.array([len(each) for each in edges])
    firsts = starts((n_bins // LANES + 1) * LANES)
    thresholds = np.full(firsts[-1], LARGEST_FLOAT32)
    for first, own in zip(firsts.tolist(), edges, strict=False):
        thresholds[first : first + len(own)] = own
    return Bins(
        n_rows,
        by_row=_NO_BYTES,
        by_column=_NO_BYTES,
        row_starts=_NO_NUMBERS,
        stored_cells=_NO_CELLS,
        zero_cells=_NO_NUMBERS,
        features=flat(features, np.int64),
        starts=firsts,
        n_bins=n_bins,
        is_categorical=flat(is_categorical, np.int64),
        edges=thresholds,
    )


def bin_table(X: Matrix, n_levels: Array, max_bins: int, n_threads: int = 1) -> Bins:
    """X is float32. Columns with `n_levels` above 2, and at most MAX_BINS, hold categories."""
    if not isinstance(X, np.ndarray):
        return _bin_sparse(sparse.csc_array(X, copy=True), max_bins)
    sample = X if len(X) <= SAMPLED_ROWS else X[spread_rows(len(X), SAMPLED_ROWS)]
    n_threads = n_threads if X.size > _CELLS_A_TASK else 1
    return put_in_bins(learn_bins(sample, n_levels, max_bins, n_threads), X, n_threads)


def learn_bins(sample: Array, n_levels: Array, max_bins: int, n_threads: int = 1) -> Bins:
    """Without any rows."""

    def edges_of(column: int) -> Array:
        count = n_levels[column]
        if count > 2:
            return np.append(np.arange(count - 1) + 0.5, LARGEST_FLOAT32)
        return _edges(sample[:, column], max_bins)

    edges = run_tasks(edges_of, range(sample.shape[1]), n_threads)
    return _empty_bins(0, edges, np.arange(sample.shape[1]), n_levels > 2)


def put_in_bins(bins: Bins, X: Array, n_threads: int = 1, by_column: bool = True) -> Bins:
    (n_rows, n_columns), by_row = X.shape, np.empty(X.size, np.uint8)
    bins = bins._replace(n_rows=n_rows, by_row=by_row, by_column=np.empty(X.size * by_column, np.uint8))
    lasts = bins.starts[:-1, None] + np.arange(LANES - 1, MOST_CELLS, LANES)
    coarse = np.where(lasts < bins.starts[1:, None], bins.edges.take(lasts, mode="clip"), np.inf)
    table, step = strided(X), max(_CELLS_A_TASK // n_columns, 256)
    run_tasks(
        lambda first: fill_bins(bins, coarse.ravel(), *table, first, min(first + step, n_rows)),
        range(0, n_rows, step),
        n_threads,
    )
    return bins


def _bin_sparse(X: sparse.csc_array, max_bins: int) -> Bins:
    """Columns that store nothing are left out."""
    X.sum_duplicates()
    n_rows, features = X.shape[0], np.flatnonzero(np.diff(X.indptr))
    X = X[:, features := features if len(features) else np.zeros(1, int)]
    columns = [X.data[first:last] for first, last in pairwise(X.indptr.tolist())]
    edges = [_edges(values, max_bins, n_rows - len(values)) for values in columns]
    bins = _empty_bins(n_rows, edges, features, np.zeros(len(features)))
    places = np.concatenate([own.searchsorted(values) for own, values in zip(edges, columns, strict=True)])
    cells = places + bins.starts[:-1].repeat(np.diff(X.indptr))
    by_row = sparse.csc_array((cells.astype(np.int32), X.indices, X.indptr), X.shape).tocsr()
    return bins._replace(
        row_starts=flat(by_row.indptr, np.int64),
        stored_cells=flat(by_row.data),
        zero_cells=bins.starts[:-1] + [own.searchsorted(0.0) for own in edges],
    )
