"""Walking one row at a time down trees that each order the categories in their own way.

For a batch, every category is replaced by its place before each tree. For a single row most of those would
never be read, so here a node looks its own up.
"""

from typing import NamedTuple

from weald._kernels.keys import HIGHEST_KEY, LOWEST_KEY, item_key, make_item
from weald._kernels.sinks import FEWEST_WALKERS
from weald._kernels.toolkit.jit import kernel, part
from weald._kernels.toolkit.lanes import where
from weald._kernels.toolkit.scalars import lesser
from weald._kernels.toolkit.spans import Span, spans, window
from weald._kernels.walk import WALKERS, Forest, Sink, collect, descend, fill_rows, read_key

_LIST = FEWEST_WALKERS + WALKERS
LISTS_SIZE = 2 * _LIST + 1


class Row(NamedTuple):
    """In place of a `Block`. A walker's key is where its tree's slots begin."""

    keys: Span  # by column of the block, like the next
    slots: Span  # one more than the category's, or 0 for a number
    first_row: int
    has_missing: bool
    walkers: Span
    leaves: Span


@read_key.register(Row)
def _read_key(row: Row, forest: Forest, column: int, walker: int) -> int:
    slot = row.slots[column]
    place = forest.category_orders[where(slot > 0, item_key(walker) + slot - 1, 0)]
    goes_left = (place == HIGHEST_KEY) & (column >> (forest.column_bits - 1) == 1)
    return where(slot > 0, where(goes_left, LOWEST_KEY, place), row.keys[column])


@part
def _fill_slots(forest: Forest, cells: Span, slots: Span) -> None:
    for i in range(len(forest.category_columns)):
        column, start = forest.category_columns[i], forest.category_starts[i]
        count = forest.category_starts[i + 1] - start - 1
        code = int(cells[column]) if 0 <= cells[column] < count else count
        slots[1 + column] = slots[len(slots) // 2 + 1 + column] = 1 + start + code


@kernel
def walk_single_rows(sink: Sink, forest: Forest, table: Span, n_rows: int, scratch: Span) -> int:
    """Returns the FOUND flags. `scratch` is zeroed: LISTS_SIZE, and twice the block's columns."""
    sink, forest, table, scratch = spans((sink, forest, table, scratch))
    size, n_columns, n_trees = 1 << forest.column_bits, len(table) // n_rows, len(forest.node_starts) - 1
    walkers, leaves, only_row = (
        window(scratch, 0, _LIST),
        window(scratch, _LIST, _LIST),
        window(scratch, 2 * _LIST, 1),
    )
    keys, slots = window(scratch, LISTS_SIZE, size), window(scratch, LISTS_SIZE + size, size)
    found, n_slots = 0, forest.category_starts[len(forest.category_columns)]
    for number in range(n_rows):
        cells = window(table, number * n_columns, n_columns)
        found |= fill_rows(cells, n_columns, 1, 1, n_columns, keys, size // 2)
        _fill_slots(forest, cells, slots)
        row = Row(keys, slots, number, True, walkers, leaves)
        for first in range(0, n_trees, FEWEST_WALKERS):
            count = lesser(FEWEST_WALKERS, n_trees - first)
            for i in range(count):
                walkers[i], leaves[i] = make_item((first + i) * n_slots, i), forest.node_starts[first + i]
            descend(forest, row, count)  # type: ignore[arg-type]
            for i in range(count):
                collect(sink, forest, row, first + i, only_row, window(leaves, i, 1))
    return found
