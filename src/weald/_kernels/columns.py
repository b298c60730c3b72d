"""The training table as the grower reads it: column by column, as float keys or as their dense ranks."""

from typing import NamedTuple

import numpy as np

from weald._kernels.keys import (
    HIGHEST_KEY,
    LOWEST_KEY,
    are_close,
    float_key,
    item_key,
    item_row,
    key_float,
    make_item,
    radix_sort,
)
from weald._kernels.toolkit.jit import kernel, part
from weald._kernels.toolkit.lanes import LANES, highest, lane_numbers, look_up, lowest, repeated, store, where
from weald._kernels.toolkit.scalars import bit_length, greater, lesser
from weald._kernels.toolkit.spans import Record, Span, spans, window

UNRANKED = -1
MISSING_FIRST = -1  # the rank that NaN takes while it is tried on the left
_TILE = 256  # rows transposed at a time, so that their cache lines serve several columns

COLUMN = np.dtype(
    [
        ("start", "i8"),  # of its keys, counted in elements of its own width
        ("values_at", "i8"),  # of its distinct values, which have a NaN on each side; or UNRANKED
        ("order_at", "i8"),  # of this tree's order of its categories, or -1
        ("tie_rate", "f8"),  # the chance that two rows hold the same value
        ("missing_key", "i4"),  # above every other key
        ("close_span", "i4"),  # keys further apart than this are never close
        ("n_stored", "i4"),  # non-zeros, in a sparse table
        ("width", "i2"),  # bytes a key
        ("monotonic_cst", "i2"),  # 1, -1 or 0
    ],
    align=True,
)


class Columns(NamedTuple):
    info: Span  # a COLUMN for each feature
    narrow: Span  # three views of one store of keys: uint8, uint16 and int32
    medium: Span
    wide: Span
    values: Span
    orders: Span
    stored_rows: Span  # the row of each key in a sparse table; else empty


@part
def value_of(columns: Columns, column: Record, key: int) -> np.float32:
    if column.values_at == UNRANKED:
        return key_float(key)
    return columns.values[column.values_at + key]


@part
def keys_are_close(columns: Columns, column: Record, low: int, high: int) -> bool:
    return high - low <= column.close_span and are_close(
        value_of(columns, column, low), value_of(columns, column, high)
    )


@part
def is_constant(columns: Columns, column: Record, low: int, high: int) -> bool:
    return low == high or keys_are_close(columns, column, low, high)


@part
def read_keys(source: Span, start: int, rows: Span, n_rows: int, keys: Span) -> tuple[int, int]:
    """Copy `source[start + row]` for each row, and return the lowest and the highest.

    Whole lanes are read and written: `rows` must go on with valid rows, and `keys` must have space for them.
    """
    low, high = repeated(keys, HIGHEST_KEY), repeated(keys, LOWEST_KEY)
    for i in range(0, n_rows, LANES):
        block, real = look_up(source, start, rows, i), lane_numbers() < n_rows - i
        store(keys, i, block)
        low, high = where(real, lesser(block, low), low), where(real, greater(block, high), high)
    return lowest(low), highest(high)


@part
def gather_keys(columns: Columns, column: Record, rows: Span, n_rows: int, keys: Span) -> tuple[int, int]:
    """`read_keys` from a dense column. `rows` holds numbers or items."""
    if column.width == 1:
        low, high = read_keys(columns.narrow, column.start, rows, n_rows, keys)
    elif column.width == 2:
        low, high = read_keys(columns.medium, column.start, rows, n_rows, keys)
    else:
        low, high = read_keys(columns.wide, column.start, rows, n_rows, keys)
    if column.order_at >= 0:
        low, high = read_keys(columns.orders, column.order_at, keys, n_rows, keys)
    return low, high


@part
def key_of(columns: Columns, column: Record, row: int) -> int:
    """One key of a dense column."""
    at = column.start + row
    if column.width == 4:
        key = columns.wide[at]
    else:
        key = columns.narrow[at] if column.width == 1 else columns.medium[at]
    return key if column.order_at < 0 else columns.orders[column.order_at + key]


@kernel
def transpose_to_keys(table: Span, row_step: int, column_step: int, n_rows: int, keys: Span) -> None:
    """Fill `keys`, a whole number of columns, with the float keys of the table's first columns."""
    table, keys = spans((table, keys))
    for first in range(0, n_rows, _TILE):
        for column in range(len(keys) // n_rows):
            for row in range(first, lesser(first + _TILE, n_rows)):
                keys[column * n_rows + row] = float_key(table[row * row_step + column * column_step])


@part
def _list_values(items: Span, values: Span) -> tuple[int, float]:
    """Write the distinct values of sorted items. Returns their count, NaN included, and the tied pairs."""
    count, run, tied_pairs, previous = 0, 0, 0.0, item_key(items[0]) - 1
    for i in range(len(items)):
        key = item_key(items[i])
        run = where(key == previous, run + 1, 0)
        tied_pairs += run
        count += key != previous
        values[count - 1] = key_float(key)
        previous = key
    return count, tied_pairs


@part
def _close_span(values: Span) -> int:
    span = low = 0
    for high in range(1, len(values)):
        while low < high and not are_close(values[low], values[high]):
            low += 1
        span = greater(span, high - low)
    return span


@part
def _write_ranks(items: Span, ranks: Span, start: int) -> None:
    rank, previous = 0, item_key(items[0])
    for i in range(len(items)):
        rank += item_key(items[i]) != previous
        previous = item_key(items[i])
        ranks[start + item_row(items[i])] = rank


@part
def _rank_column(columns: Columns, column: Record, items: Span) -> None:
    n_rows = len(items)
    values = window(columns.values, column.values_at, n_rows + 1)
    count, tied_pairs = _list_values(items, values)
    columns.values[column.values_at - 1] = values[count] = np.nan
    column.missing_key = count - 1 if item_key(items[n_rows - 1]) == HIGHEST_KEY else count
    column.close_span = _close_span(window(values, 0, count))
    column.tie_rate = 2 * tied_pairs / (n_rows * n_rows)
    if count <= 2**8:
        column.width, column.start = 1, column.start * 4
        _write_ranks(items, columns.narrow, column.start)
    elif count <= 2**16:
        column.width, column.start = 2, column.start * 2
        _write_ranks(items, columns.medium, column.start)
    else:
        _write_ranks(items, columns.wide, column.start)


@part
def _sorted_items(keys: Span, scratch: Span, counts: Span) -> Span:
    """The keys of whole numbers differ only in their high bits, and take a single pass."""
    n_rows, low, high, differing = len(keys), HIGHEST_KEY, LOWEST_KEY, 0
    for row in range(n_rows):
        scratch[row] = make_item(keys[row], row)
        low, high, differing = (
            lesser(low, keys[row]),
            greater(high, keys[row]),
            differing | keys[row] ^ keys[0],
        )
    n_shared = greater(bit_length(differing & -differing) - 1, 0)
    return radix_sort(
        window(scratch, 0, n_rows), window(scratch, n_rows, n_rows), counts, low, high, n_shared
    )


@kernel
def rank_columns(columns: Columns, n_rows: int, items: Span, counts: Span) -> None:
    """Overwrite each column's float keys with ranks of the narrowest type.

    Without `counts`, `items` holds each column's in order. Otherwise it is scratch for twice the rows.
    """
    columns, items, counts = spans((columns, items, counts))
    for i in range(len(columns.info)):
        if len(counts):
            in_order = _sorted_items(window(columns.wide, columns.info[i].start, n_rows), items, counts)
        else:
            in_order = window(items, i * n_rows, n_rows)
        _rank_column(columns, columns.info[i], in_order)
