"""Predicting a few rows in one call, as each call from Python costs about as much as walking a forest."""

from .blocks import fill_rows
from .sinks import Sums
from .toolkit.jit import kernel
from .toolkit.spans import Span, spans, window
from .walk import Block, Forest, walk_trees


@kernel
def mean_of_few(forest: Forest, table: Span, n_rows: int, scratch: Span, n_walkers: int, means: Span) -> int:
    """Fill the zeroed `means`, and return the FOUND flags. The forest has no categorical columns.

    `scratch` holds three lists of `n_walkers`, and then the rows' keys with their twins.
    """
    forest, table, scratch, means = spans((forest, table, scratch, means))
    n_columns, twin = len(table) // n_rows, 1 << (forest.column_bits - 1)
    walkers, places = window(scratch, 0, n_walkers), window(scratch, n_walkers, n_walkers)
    leaves, nothing = window(scratch, 2 * n_walkers, n_walkers), window(scratch, 0, 0)
    keys = window(scratch, 3 * n_walkers, len(scratch) - 3 * n_walkers)
    found = fill_rows(table, n_columns, 1, n_rows, n_columns, keys, twin)
    block = Block(keys, 0, n_rows, twin + 1 + n_columns, True, nothing, walkers, places, leaves, nothing)
    walk_trees(Sums(means), forest, block)
    for i in range(len(means)):
        means[i] /= len(forest.node_starts) - 1
    return found
