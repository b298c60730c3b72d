"""What a booster works on.

A column's values are put in bins, and each bin has a cell of a histogram. A row's gradient and Hessian are
rounded to whole numbers and packed into one int64, so one addition sums both, and sums are exact.

Rows lie in shards, whose size depends on the table alone. Each thread has some of the shards, and histograms
of just their rows. Whatever is summed as floats is summed by shard, so no bit depends on the threads.
"""

from typing import NamedTuple

import numpy as np

from weald._kernels.toolkit.spans import Span

HALF = 32  # bits; the gradient is above them and the Hessian below
LOW_HALF = 2**HALF - 1
TOTAL_UNITS = 2.0**30  # all rows together weigh this much, in each half
MOST_CELLS = 256  # of a column, so that a byte names one
N_PARTS = 2  # of the held-out rows, whose losses are summed apart

SPLIT = np.dtype(
    [
        ("gain", "f8"),  # over `unsplit` once it is chosen; until then including it
        ("unsplit", "f8"),
        ("total", "i8"),  # of the node's rows, packed; like the next
        ("left_total", "i8"),
        ("lower", "f8"),  # the node's step stays within these
        ("upper", "f8"),
        ("step", "f8"),
        (
            "seed",
            "i8",
        ),  # of its draw of columns. It follows from the path, in whatever order nodes are searched.
        ("depth", "i4"),
        ("column", "i4"),
        ("place", "i4"),  # bins up to this place in the tree's order go left
        ("missing_left", "i4"),
        ("left", "i4"),  # the left child's number, or 0 in a leaf
    ],
    align=True,
)
# A node's rows in one shard: those in the tree's bag, and all the others.
EXTENT = np.dtype([("start", "i4"), ("end", "i4"), ("rest_start", "i4"), ("rest_end", "i4")])
SHARD_SUMS = np.dtype([("gradients", "f8"), ("hessians", "f8")])


class Bins(NamedTuple):
    """A column's cells are its bins, then empty ones up to whole lanes, of which the last is for NaN."""

    n_rows: int
    by_row: Span  # rows x columns: places among the column's cells, uint8. Empty for a sparse table
    by_column: Span  # columns x rows: the same, to part rows sooner. It may be empty
    row_starts: Span  # of a sparse table's rows in the next; else empty
    stored_cells: Span  # of its stored values, in order
    zero_cells: Span  # by column: the cell of all the others
    features: Span  # by column: its number in the table
    starts: Span  # columns + 1: each one's first cell
    n_bins: Span
    is_categorical: Span  # by column
    edges: Span  # by cell: the threshold after it


class BoostingParameters(NamedTuple):
    learning_rate: float
    max_leaf_nodes: int
    max_depth: int
    l2_regularization: float  # added to a leaf's sum of Hessians
    min_child_weight: float  # the least such sum
    min_samples_leaf: float  # the same, in mean Hessians of the parent's rows
    subsample: float  # the fraction of the rows that a tree draws
    max_features: float  # the fraction of the columns that a node tries
    constraints: Span  # by column: 1, -1 or 0. Empty if there are none


class Booster(NamedTuple):
    """Shared by the threads. Arrays by row are padded to whole lanes."""

    weights: Span  # by row; 0 where it is not learned from
    raw: Span  # outputs x rows: the scores before the link
    shard_size: int
    held_out_rows: Span  # in order
    held_out_weights: Span  # by those, like the next
    held_out_parts: Span
    held_out_starts: Span  # shards + 1
    packed: Span  # by row: its gradient and Hessian
    partition: Span  # rows, by shard and then by node
    extents: Span  # shards x nodes
    shard_sums: Span
    shard_losses: Span  # shards x parts
    histograms: Span  # threads x leaves x cells
    slots: Span  # threads x nodes: which of those leaves' histograms is the node's
    totals: Span  # by thread, of its rows in the bag
    candidates: Span  # threads x 2: the best SPLIT of two new nodes, among the thread's columns
    residuals: Span  # by row, with the next; only where leaves are refitted
    residual_weights: Span
    refitted: Span  # by node


class Workspace(NamedTuple):
    """One thread's own. All threads keep the same tree, orders, units and stream."""

    splits: Span  # by node
    spare: Span  # for a shard's rows
    goes_left: Span  # by place
    order: Span  # by cell: the cell that has this place in the tree's order
    places: Span  # the inverse
    effects: Span  # one column's, like the next two
    merged: Span
    ordered: Span
    units: Span  # of a gradient and of a Hessian
    stream: Span  # two int64: of the trees' seeds, and of one node's draws


class GrownTrees(NamedTuple):
    """Each tree has space for the most nodes that it may have."""

    nodes: Span
    values: Span
    sizes: Span  # by tree
    places: Span  # trees x categorical columns' slots, as in `Trees`
    losses: Span  # rounds x parts, from before the round
