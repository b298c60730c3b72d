"""What the counting search keeps. Weights and targets are whole numbers of a unit, a power of two."""

from typing import Any, NamedTuple

import numpy as np

from ..columns import Columns
from ..toolkit.lanes import LANES
from ..toolkit.spans import Span

MAX_BUCKETS = 1024
TABLE_STRIDE = LANES + MAX_BUCKETS  # a channel's row: its sum before the first bucket, then the buckets
MAX_ZOOMS = 9  # each narrows a 32-bit range of keys at least sixteen-fold
MOST_ROWS_COMPARED = 48  # up to here, comparing all pairs of rows beats a histogram

# A channel is one quantity summed left of each cut: a class's weight, the weighted targets, the row count.
# Row i in [begin, end) adds amounts[offset + i] to it.
CHANNEL = np.dtype([("begin", "i8"), ("end", "i8"), ("offset", "i8"), ("base", "i8"), ("total", "f8")])

OPEN_NODE = np.dtype(
    [
        ("weight", "f8"),
        ("squares", "f8"),  # of the class weights, or of the targets
        ("min_leaf_weight", "f8"),
        ("unsplit_score", "f8"),  # a cut's proxy is this plus its gain
        ("rounding", "f8"),  # the most that rounding can add to a proxy
        ("perfect_score", "f8"),  # no proxy is higher
        ("least_target", "f8"),
        ("greatest_target", "f8"),
        ("min_leaf_rows", "i8"),
        ("n_classes", "i8"),  # present in the node
        ("count_channel", "i8"),  # 0 if leaves have no minimum size
        ("n_scored", "i8"),  # channels that a score needs
        ("n_channels", "i8"),  # channels that a bound needs
    ]
)

# A bucket that may hold the best cut: its rows as a linked list, and the most that a cut in it can score.
ZOOM = np.dtype([("first_row", "i8"), ("bound", "f8")])


class Rows(NamedTuple):
    """Rows laid out for summing. `keys` has LANES spare elements, and `amounts` a layer per quantity."""

    keys: Span
    amounts: Span
    channels: Span


class Zooms(NamedTuple):
    rows: Rows  # those of the bucket being searched
    origins: Span  # their places among the node's rows
    following: Span  # by place in the node: the next row of the same bucket, or -1
    heads: Span
    bounds: Span
    stack: Span
    bases: Span  # for each entry of the stack, every channel's sum left of the bucket


class Search(NamedTuple):
    """The fields of both `BestSearch` and `RandomSearch`."""

    columns: Columns
    criterion: Any
    weight_unit: float
    order: Span  # all rows, grouped by class
    weights: Span  # by row, in units
    lists: Span  # two lists of the tree's rows; nodes of even depth use the first
    state: Span  # one OPEN_NODE
    rows: Rows
    table: Span
    zooms: Zooms
    items: Span  # room to sort, for merging close values
    counts: Span


class BestSearch(Search):
    __slots__ = ()


class RandomSearch(Search):
    __slots__ = ()
