"""SHAP values of any model, by sampling.

A path leads from a background row to the row that is explained, changing one cell at a time in a random
order, and each column is credited with its step's change in the prediction. Every path adds up exactly, and
so does their mean. All rows take the same paths, so a row's values do not depend on the others.
"""

import numpy as np
import pandas as pd
from numpy.random import RandomState

from weald._engine import budget
from weald._engine.buffers import Array
from weald.explanation.mixing import ReadTable

_STEPS_A_ROW = 2048  # where the background allows so few
_FEWEST_PATHS, _MOST_PATHS = 16, 256
_STEPS_AT_ONCE, _CELLS_AT_ONCE = 2**13, 2**22


def count_repeats(n_background_rows: int, n_columns: int) -> int:
    """The paths from each background row. Beyond one, they come in pairs."""
    n_paths = min(max(_STEPS_A_ROW // n_columns, _FEWEST_PATHS), _MOST_PATHS)
    if n_background_rows < _FEWEST_PATHS:
        return 2 * max(n_paths // n_background_rows // 2, 2)
    return 2 * (n_paths // n_background_rows // 2) or 1


class _Paths:
    def __init__(self, background: ReadTable, n_repeats: int, random: RandomState) -> None:
        """Every other order is the reverse of the one before, which is exact for pairs of columns."""
        n_rows, n_columns = background.cells.shape
        self.background, self.at_start = background, background.predict()
        self.starts = np.arange(n_rows).repeat(n_repeats)
        self.orders = np.array([random.permutation(n_columns) for _ in self.starts])
        self.orders[1::2] = self.orders[:-1:2, ::-1]
        self._places = self.orders.argsort(axis=1)

    def changes(self, table: ReadTable) -> Array:
        """Rows x paths x columns x width. A cell that equals the background's needs no step."""
        own, others = table.cells[:, None], self.background.cells[self.starts]
        differs = (own != others) & ~(pd.isna(own) & pd.isna(others))
        differs[..., table.text_columns] = True
        rows, paths, places = np.nonzero(np.take_along_axis(differs, self.orders[None], axis=2))
        both, width = self.background.above(table), self.at_start.shape[1]
        after, size = np.empty((len(rows), width)), max(_CELLS_AT_ONCE // differs.shape[2], 1)
        for first in range(0, len(rows), size):
            some = slice(first, first + size)
            is_changed = self._places[paths[some]] <= places[some, None]
            sources = np.where(
                is_changed, len(self.background) + rows[some, None], self.starts[paths[some], None]
            )
            after[some] = both.mixed(sources).predict()
        is_first = np.diff(rows * len(self.starts) + paths, prepend=-1) > 0
        before = np.where(is_first[:, None], self.at_start[self.starts[paths]], np.roll(after, 1, axis=0))
        changes = np.zeros((*differs.shape, width))
        changes[rows, paths, self.orders[paths, places]] = after - before
        return changes

    def standard_errors(self, changes: Array) -> Array:
        """How much other paths, from other background rows like these, would change the means.

        Background rows differ by design, and most in a column's own value. So each is compared with the next
        by that value. Where they are few, the pairs of paths are compared instead.
        """
        (n_rows, _, n_columns, width), count = changes.shape, len(self.background)
        if count < _FEWEST_PATHS and len(self.starts) > count:
            pairs = changes.reshape(n_rows, count, -1, 2, n_columns, width).mean(axis=(1, 3))
            return pairs.std(axis=1, ddof=1) / pairs.shape[1] ** 0.5
        means = changes.reshape(n_rows, count, -1, n_columns, width).mean(axis=2)
        by_value = pd.DataFrame(self.background.cells).rank().to_numpy().argsort(axis=0, kind="stable")
        gaps = np.diff(np.take_along_axis(means, by_value[None, ..., None], axis=1), axis=1)
        return np.sqrt((gaps**2).mean(axis=1) / (2 * count))


def sampled_shap(
    table: ReadTable, background: ReadTable, n_repeats: int, random: RandomState
) -> tuple[Array, Array, Array]:
    """Rows x columns x classes or outputs, the base values, and the first's standard errors."""
    paths = _Paths(background, n_repeats, random)
    values, errors = np.empty((2, len(table), table.cells.shape[1], paths.at_start.shape[1]))
    size = max(_STEPS_AT_ONCE // paths.orders.size, 1)
    for first in range(0, len(table), size):
        rows = np.arange(first, min(first + size, len(table)))
        changes = paths.changes(table.take(rows))
        values[rows], errors[rows] = changes.mean(axis=1), paths.standard_errors(changes)
        budget.current().advance(len(rows) / len(table))
    return values, paths.at_start.mean(axis=0), errors
