"""Features that are made of a table's columns. The table is rows x `width`, and has room for them."""

import math

import numpy as np

from weald._kernels.keys import float_key
from weald._kernels.toolkit.jit import kernel, part
from weald._kernels.toolkit.lanes import where
from weald._kernels.toolkit.spans import Span, spans, window

DIVIDE, SUBTRACT, MULTIPLY = range(3)
LONGEST = 3  # columns in a combination
CODE_BITS = 17
MOST_VALUES = 2**CODE_BITS - 1  # of a column. A key holds three codes, and the number of their combination.


@part
def find(ordered: Span, key: int) -> int:
    """Its place, or -1."""
    first, size = 0, len(ordered)
    while size > 1:
        half = size >> 1
        first, size = where(ordered[first + half] <= key, first + half, first), size - half
    return first if size and ordered[first] == key else -1


@kernel
def fill_ratios(table: Span, width: int, first: int, terms: Span) -> None:
    """From column `first` on. `terms` has an operation and two columns for each."""
    table, terms = spans((table, terms))
    for start in range(0, len(table), width):
        row = window(table, start, width)
        for i in range(len(terms) // 3):
            operation, a, b = terms[3 * i], row[terms[3 * i + 1]], row[terms[3 * i + 2]]
            value = a / b if operation == DIVIDE else a - b if operation == SUBTRACT else a * b
            row[first + i] = value if abs(value) < math.inf else np.float32(math.nan)


@kernel
def fill_means(
    table: Span,
    width: int,
    first: int,
    values: Span,
    value_starts: Span,
    combinations: Span,
    cells: Span,
    statistics: Span,
    codes: Span,
) -> None:
    """From column `first` on. The others are as in `TargetMeans`, with where each column's values start.

    `codes` is zeroed scratch, as long as those starts.
    """
    table, values, value_starts, codes = spans((table, values, value_starts, codes))
    combinations, cells, statistics = spans((combinations, cells, statistics))
    n_statistics = len(statistics) // len(cells)
    for start in range(0, len(table), width):
        row = window(table, start, width)
        for column in range(len(codes) - 1):
            own = window(values, value_starts[column], value_starts[column + 1] - value_starts[column])
            codes[1 + column] = find(own, (column << 32) + float_key(row[column])) & MOST_VALUES
        for number in range(len(combinations) // LONGEST):
            key = number
            for at in range(number * LONGEST, (number + 1) * LONGEST):
                key = (key << CODE_BITS) + codes[1 + combinations[at]]
            cell = find(cells, key)
            for i in range(n_statistics):
                row[first + number * n_statistics + i] = (
                    statistics[cell * n_statistics + i] if cell >= 0 else 0
                )


@kernel
def recode(table: Span, width: int, columns: Span, code_starts: Span, codes: Span) -> None:
    """In these columns, a code becomes its place among the column's `codes`, or else NaN."""
    table, columns, code_starts, codes = spans((table, columns, code_starts, codes))
    for start in range(0, len(table), width):
        for i in range(len(columns)):
            own, code = (
                window(codes, code_starts[i], code_starts[i + 1] - code_starts[i]),
                table[start + columns[i]],
            )
            place = find(own, int(code)) if 0 <= code < 2**31 else -1
            table[start + columns[i]] = place if place >= 0 else math.nan
