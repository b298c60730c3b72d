"""Walking rows down fitted trees.

A stored node has a `threshold` and a `link`. The link's low bits name a column of the block of keys, and its
high bits say how far ahead the left child is; the right child is next to it, and is taken if the key exceeds
the threshold. A leaf points to itself and to column 0, which holds the lowest key, so walking on changes
nothing and its threshold is free to name its value. The top column bit is set in a node that sends NaN left.
A block with NaN holds a copy of each row at that offset, in which NaN is the lowest key, not the highest.
"""

from typing import Any, NamedTuple

import numpy as np

from weald._kernels.keys import (
    HIGHEST_KEY,
    INFINITY_KEY,
    LOWEST_KEY,
    float_key,
    item_key,
    item_row,
    key_float,
    make_item,
)
from weald._kernels.toolkit.jit import kernel, part, role
from weald._kernels.toolkit.lanes import where
from weald._kernels.toolkit.scalars import greater, lesser, widen
from weald._kernels.toolkit.spans import Span, long_spans, spans, window

WALKERS = 8  # walked side by side in two fours, so that their loads overlap
_FEWEST_STEPS, _MOST_STEPS = 4, 12  # in a round, after which finished walkers are dropped
FOUND_MISSING, FOUND_INFINITE = 1, 2
Four = tuple[int, int, int, int]
Sink = tuple[Any, ...]  # a NamedTuple for which `collect` is registered; see `sinks`


class Forest(NamedTuple):
    nodes: Span
    node_starts: Span
    values: Span
    value_starts: Span
    value_width: int
    column_bits: int
    category_columns: Span  # features whose categories each tree puts in an order of its own
    category_starts: Span
    category_orders: Span  # trees x categories: the key of each one's place


class Block(NamedTuple):
    """Some rows as keys, and the scratch for walking them."""

    keys: Span
    first_row: int
    n_rows: int
    stride: int
    has_missing: bool
    row_mask: Span  # a bit for each tree and row of the whole table; empty if every tree walks every row
    walkers: Span  # at least n_rows + WALKERS, like the next two
    rows: Span
    leaves: Span
    codes: Span  # n_rows x category columns


@role
def collect(sink: Sink, forest: Forest, block: Block, tree: int, rows: Span, leaves: Span) -> None:
    """Use the leaves that `rows` of the block reached in a tree. Trees arrive in order."""
    raise NotImplementedError


@part
def fill_rows(
    table: Span, row_step: int, column_step: int, n_rows: int, n_columns: int, keys: Span, copy_offset: int
) -> int:
    """Write each row's keys and, unless `copy_offset` is 0, its NaN-left copy. Returns the FOUND flags."""
    stride, found = copy_offset + 1 + n_columns, 0
    for row in range(n_rows):
        keys[row * stride] = keys[row * stride + copy_offset] = LOWEST_KEY
        own = window(keys, row * stride + 1, n_columns)
        for column in range(n_columns):  # without branches, so that it is vectorised
            own[column] = key = float_key(np.float32(table[row * row_step + column * column_step]))
            found |= (key == HIGHEST_KEY) * FOUND_MISSING | (abs(key) == INFINITY_KEY) * FOUND_INFINITE
        if copy_offset:
            copy = window(keys, row * stride + copy_offset + 1, n_columns)
            for column in range(n_columns):
                copy[column] = where(own[column] == HIGHEST_KEY, LOWEST_KEY, own[column])
    return found


@kernel
def fill_dense(
    table: Span, row_step: int, column_step: int, n_rows: int, n_columns: int, keys: Span, copy_offset: int
) -> int:
    return fill_rows(
        long_spans(table), row_step, column_step, n_rows, n_columns, long_spans(keys), copy_offset
    )


@part
def _fill_sparse(row_starts: Span, columns: Span, data: Span, keys: Span, stride: int, erase: bool) -> None:
    """Write rows' non-zeros into a block of zeros, or erase them again. Repeated entries add up."""
    for row in range(len(row_starts) - 1):
        keys[row * stride] = LOWEST_KEY
        for i in range(row_starts[row], row_starts[row + 1]):
            at = row * stride + 1 + columns[i]
            keys[at] = 0 if erase else float_key(data[i] + key_float(keys[at]) if keys[at] else data[i])


@role
def read_key(block: Block, forest: Forest, column: int, walker: int) -> int:
    """What a node compares with its threshold."""
    return block.keys[item_key(walker) + column]


@part
def _step(forest: Forest, block: Block, mask: int, at: int, walker: int) -> int:
    node = forest.nodes[at]
    link = widen(node.link)
    return at + (link >> forest.column_bits) + (read_key(block, forest, link & mask, walker) > node.threshold)


@part
def _step_four(forest: Forest, block: Block, mask: int, at: Four, walkers: Four) -> Four:
    return (
        _step(forest, block, mask, at[0], walkers[0]),
        _step(forest, block, mask, at[1], walkers[1]),
        _step(forest, block, mask, at[2], walkers[2]),
        _step(forest, block, mask, at[3], walkers[3]),
    )


@part
def _resume_four(block: Block, i: int) -> tuple[Four, Four]:
    """Four walkers, and where they stand."""
    a, b, c, d = block.walkers[i], block.walkers[i + 1], block.walkers[i + 2], block.walkers[i + 3]
    at = block.leaves
    return (a, b, c, d), (at[item_row(a)], at[item_row(b)], at[item_row(c)], at[item_row(d)])


@part
def _pause(forest: Forest, block: Block, at: int, walker: int, n_kept: int, real: bool) -> int:
    """Note where a walker stands, and keep it for another round unless that is a leaf."""
    block.leaves[item_row(walker)] = at
    block.walkers[n_kept] = walker
    # Without a branch, as which walkers have arrived cannot be predicted.
    return n_kept + (real & (widen(forest.nodes[at].link) >> forest.column_bits != 0))


@part
def _pause_four(forest: Forest, block: Block, at: Four, walkers: Four, n_kept: int, n_real: int) -> int:
    n_kept = _pause(forest, block, at[0], walkers[0], n_kept, n_real > 0)
    n_kept = _pause(forest, block, at[1], walkers[1], n_kept, n_real > 1)
    n_kept = _pause(forest, block, at[2], walkers[2], n_kept, n_real > 2)
    return _pause(forest, block, at[3], walkers[3], n_kept, n_real > 3)


@part
def descend(forest: Forest, block: Block, n_walkers: int) -> None:
    """Take each walker (an item: a row's offset among the keys, and a slot of `leaves`) to its leaf."""
    mask = (1 << (forest.column_bits if block.has_missing else forest.column_bits - 1)) - 1
    n_steps = _FEWEST_STEPS
    while n_walkers:
        for i in range(WALKERS - 1):
            block.walkers[n_walkers + i] = block.walkers[n_walkers - 1]
        n_kept = 0
        for i in range(0, n_walkers, WALKERS):
            first, first_at = _resume_four(block, i)
            second, second_at = _resume_four(block, i + 4)
            for _ in range(n_steps):
                first_at = _step_four(forest, block, mask, first_at, first)
                second_at = _step_four(forest, block, mask, second_at, second)
            n_kept = _pause_four(forest, block, first_at, first, n_kept, n_walkers - i)
            n_kept = _pause_four(forest, block, second_at, second, n_kept, n_walkers - i - 4)
        enough_for_a_third = n_steps * n_walkers // (3 * (n_walkers - n_kept) + 1)  # to reach their leaves
        n_steps, n_walkers = greater(lesser(enough_for_a_third, _MOST_STEPS), _FEWEST_STEPS), n_kept


@part
def _start_walkers(block: Block, tree: int, n_trees: int, root: int, first: int) -> int:
    """Put the rows that the tree should walk at its root, in slots from `first`. Returns the next slot."""
    slot, row_bytes = first, len(block.row_mask) // n_trees
    for row in range(block.n_rows):
        block.walkers[slot] = make_item(row * block.stride, slot)
        block.rows[slot], block.leaves[slot] = row, root
        if row_bytes:
            number = block.first_row + row
            slot += (block.row_mask[tree * row_bytes + (number >> 3)] >> (number & 7)) & 1
        else:
            slot += 1
    return slot


@part
def _order_categories(forest: Forest, block: Block, tree: int) -> None:
    """Replace each category by its place in this tree's order."""
    n_columns, copy_offset = len(forest.category_columns), 1 << (forest.column_bits - 1)
    first = tree * forest.category_starts[n_columns]
    for i in range(n_columns):
        column, start = 1 + forest.category_columns[i], first + forest.category_starts[i]
        for row in range(block.n_rows):
            key = forest.category_orders[start + block.codes[row * n_columns + i]]
            block.keys[row * block.stride + column] = key
            if block.has_missing:
                block.keys[row * block.stride + column + copy_offset] = where(
                    key == HIGHEST_KEY, LOWEST_KEY, key
                )


@part
def walk_trees(sink: Sink, forest: Forest, block: Block) -> None:
    """Hand the sink every tree's leaves. When rows are few, several trees are walked at once."""
    n_trees = len(forest.node_starts) - 1
    at_once = (len(block.walkers) - WALKERS) // block.n_rows
    if len(block.row_mask) or len(forest.category_columns):
        at_once = 1
    for first in range(0, n_trees, at_once):
        n_now, n_walkers = lesser(at_once, n_trees - first), 0
        _order_categories(forest, block, first)
        for tree in range(first, first + n_now):
            n_walkers = _start_walkers(block, tree, n_trees, forest.node_starts[tree], n_walkers)
        descend(forest, block, n_walkers)
        each = n_walkers // n_now
        for i in range(n_now):
            rows, leaves = window(block.rows, i * each, each), window(block.leaves, i * each, each)
            collect(sink, forest, block, first + i, rows, leaves)


@kernel
def walk_block(sink: Sink, forest: Forest, block: Block) -> None:
    walk_trees(spans(sink), spans(forest), spans(block))


@kernel
def walk_sparse(sink: Sink, forest: Forest, block: Block, starts: Span, columns: Span, data: Span) -> None:
    """Sparse rows from the block's first, as many blocks of them as there are. Its keys are left zero."""
    sink, forest, block, starts, columns, data = spans((sink, forest, block, starts, columns, data))
    for first in range(0, len(starts) - 1, block.n_rows):
        n_rows = lesser(block.n_rows, len(starts) - 1 - first)
        own = Block(
            block.keys,
            first_row=block.first_row + first,
            n_rows=n_rows,
            stride=block.stride,
            has_missing=block.has_missing,
            row_mask=block.row_mask,
            walkers=block.walkers,
            rows=block.rows,
            leaves=block.leaves,
            codes=block.codes,
        )
        _fill_sparse(window(starts, first, n_rows + 1), columns, data, block.keys, block.stride, False)
        walk_trees(sink, forest, own)
        _fill_sparse(window(starts, first, n_rows + 1), columns, data, block.keys, block.stride, True)
