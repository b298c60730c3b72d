"""Putting a dense table's values in their bins."""

from weald._kernels.boosting.state import Bins
from weald._kernels.toolkit.jit import kernel
from weald._kernels.toolkit.lanes import LANES, bits, load
from weald._kernels.toolkit.scalars import bit_count, lesser
from weald._kernels.toolkit.spans import Span, spans, window

_ROWS_AT_ONCE = 256


@kernel
def fill_bins(
    bins: Bins, coarse: Span, table: Span, row_step: int, column_step: int, first_row: int, last_row: int
) -> None:
    """`coarse` is columns x lanes: the last edge of every sixteen of a column's cells, then infinity."""
    bins, coarse, table = spans((bins, coarse, table))
    n_columns = len(bins.n_bins)
    for start in range(first_row, last_row, _ROWS_AT_ONCE):
        for column in range(n_columns):
            size = bins.starts[column + 1] - bins.starts[column]
            edges, lasts = window(bins.edges, bins.starts[column], size), load(coarse, column * LANES)
            for row in range(start, lesser(start + _ROWS_AT_ONCE, last_row)):
                value = float(table[row * row_step + column * column_step])
                first = LANES * bit_count(bits(lasts < value))
                place = first + bit_count(bits(load(edges, first) < value)) if value == value else size - 1
                bins.by_row[row * n_columns + column] = place
                if len(bins.by_column):
                    bins.by_column[column * bins.n_rows + row] = place
