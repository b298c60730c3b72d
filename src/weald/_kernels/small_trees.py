"""Summing the leaves of small trees, such as a booster's, for 64 rows at once.

A row does not walk. Every split of a tree is tried in turn, on all the rows in lanes, and moves on those that
stand at it. That is more work than a walk, but has no chain of loads that wait for each other.
"""

from typing import NamedTuple

import numpy as np

from weald._kernels.keys import HIGHEST_KEY, INFINITY_KEY, LOWEST_KEY, float_key
from weald._kernels.toolkit.jit import kernel, part
from weald._kernels.toolkit.lanes import LANES, Lanes, load, look_up, repeated, store, where
from weald._kernels.toolkit.scalars import lesser
from weald._kernels.toolkit.spans import Record, Span, spans, window

ROWS = 4 * LANES
NUMBER, FEW_CATEGORIES, MANY_CATEGORIES = range(3)
SPLIT = np.dtype(
    [
        ("node", "i4"),  # in its tree, like the next
        ("left", "i4"),
        ("keys", "i4"),  # where the block has those that it compares
        ("kind", "i4"),
        ("threshold", "i4"),  # a key; or a bit for each category that goes right; or a start in `goes_right`
    ]
)


class SmallTrees(NamedTuple):
    splits: Span  # parents before their children
    split_starts: Span  # trees + 1, like the next
    node_starts: Span
    values: Span  # by node
    goes_right: Span  # by split of MANY_CATEGORIES, and category
    n_categories: Span  # by column; 0 for a number


@part
def _fill(trees: SmallTrees, table: Span, row_step: int, column_step: int, n_rows: int, keys: Span) -> bool:
    """By column: the rows' keys, then the same with NaN lowest; or their codes. True if one is infinite."""
    is_infinite = False
    for column in range(len(trees.n_categories)):
        own, count = window(keys, 2 * ROWS * column, 2 * ROWS), trees.n_categories[column]
        for row in range(n_rows):
            value = np.float32(table[row * row_step + column * column_step])
            own[row] = key = float_key(value)
            own[ROWS + row] = where(key == HIGHEST_KEY, LOWEST_KEY, key)
            is_infinite |= abs(key) == INFINITY_KEY
            if count:
                own[row] = int(value) if 0 <= value < count else count
    return is_infinite


@part
def _step(at: Lanes, goes_right: Lanes, split: Record) -> Lanes:
    left = repeated(at, split.left)
    return where(at == split.node, where(goes_right, left + 1, left), at)


@part
def _step_by_category(trees: SmallTrees, keys: Span, at: Lanes, split: Record, offset: int) -> Lanes:
    if split.kind == FEW_CATEGORIES:
        return _step(at, (split.threshold >> load(keys, split.keys + offset)) & 1 == 1, split)
    return _step(at, look_up(trees.goes_right, split.threshold, keys, split.keys + offset) == 1, split)


@part
def _find_leaves(trees: SmallTrees, keys: Span, tree: int, leaves: Span) -> None:
    a = b = c = d = repeated(keys, 0)
    for i in range(trees.split_starts[tree], trees.split_starts[tree + 1]):
        split = trees.splits[i]
        if split.kind == NUMBER:
            a = _step(a, load(keys, split.keys) > split.threshold, split)
            b = _step(b, load(keys, split.keys + LANES) > split.threshold, split)
            c = _step(c, load(keys, split.keys + 2 * LANES) > split.threshold, split)
            d = _step(d, load(keys, split.keys + 3 * LANES) > split.threshold, split)
        else:
            a = _step_by_category(trees, keys, a, split, 0)
            b = _step_by_category(trees, keys, b, split, LANES)
            c = _step_by_category(trees, keys, c, split, 2 * LANES)
            d = _step_by_category(trees, keys, d, split, 3 * LANES)
    store(leaves, 0, a)
    store(leaves, LANES, b)
    store(leaves, 2 * LANES, c)
    store(leaves, 3 * LANES, d)


@kernel
def sum_small_trees(
    trees: SmallTrees, table: Span, row_step: int, column_step: int, n_rows: int, scratch: Span, totals: Span
) -> bool:
    """Add each tree's leaf to `totals`, which is padded to whole blocks. False if a value is infinite.

    `scratch` is zeroed int32: a block's leaves, and then its keys.
    """
    trees, table, scratch, totals = spans((trees, table, scratch, totals))
    leaves, keys = window(scratch, 0, ROWS), window(scratch, ROWS, len(scratch) - ROWS)
    for first in range(0, n_rows, ROWS):
        block = window(table, first * row_step, len(table) - first * row_step)
        if _fill(trees, block, row_step, column_step, lesser(ROWS, n_rows - first), keys):
            return False
        sums = window(totals, first, ROWS)
        for tree in range(len(trees.split_starts) - 1):
            _find_leaves(trees, keys, tree, leaves)
            values = window(
                trees.values, trees.node_starts[tree], trees.node_starts[tree + 1] - trees.node_starts[tree]
            )
            for row in range(0, ROWS, LANES):
                store(sums, row, load(sums, row) + look_up(values, 0, leaves, row))
    return True
