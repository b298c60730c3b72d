"""The training table as the grower reads it: column by column, as keys."""

from typing import NamedTuple

import numpy as np

from .keys import are_close, item_row, key_float
from .toolkit.jit import part
from .toolkit.scalars import greater, lesser
from .toolkit.spans import Record, Span, window

UNRANKED = -1
MISSING_FIRST = -1  # the rank that NaN borrows while it is tried on the left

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
        ("sign", "i2"),  # of a monotonic constraint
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
def _read(source: Span, start: int, rows: Span, keys: Span) -> tuple[int, int]:
    low = high = source[start + item_row(rows[0])]
    for i in range(len(rows)):
        key = source[start + item_row(rows[i])]
        keys[i] = key
        low, high = lesser(low, key), greater(high, key)
    return low, high


@part
def gather_keys(columns: Columns, column: Record, rows: Span, keys: Span) -> tuple[int, int]:
    """Copy a dense column's keys for `rows` (numbers or items), and return the lowest and the highest."""
    if column.width == 1:
        low, high = _read(columns.narrow, column.start, rows, keys)
    elif column.width == 2:
        low, high = _read(columns.medium, column.start, rows, keys)
    else:
        low, high = _read(columns.wide, column.start, rows, keys)
    if column.order_at >= 0:
        low, high = _read(columns.orders, column.order_at, window(keys, 0, len(rows)), keys)
    return low, high
