"""Partial dependence: the mean prediction when every row is given the same value in one column."""

from typing import Any

import numpy as np
import pandas as pd

from weald._columns.schema import BOOLEAN, CATEGORY, DATE, DURATION, ORDERED, Column
from weald._engine.buffers import Array
from weald.evaluation.explaining.probe import Probe, moments, sample

_MOST_NUMBERS = 20
_MOST_LEVELS = 12
_MOST_ROWS, _FEWEST_ROWS = 500, 20
_MOST_CELLS = 2**23
_TAIL = 0.02  # beyond these quantiles a few outliers would take most of the axis


def partial_dependence(probe: Probe, position: int, outputs: list[Any], random: Any) -> pd.DataFrame:
    """A row for each value tried, and a column for each of the model's outputs.

    Categories come as a CategoricalIndex. A column with no value gives no rows.
    """
    column, numbers = probe.column(position)
    known = np.flatnonzero(~np.isnan(numbers))
    if not len(known):
        return pd.DataFrame(columns=outputs)
    values, first, counts = np.unique(numbers[known], return_index=True, return_counts=True)
    chosen = _grid(column, counts)
    most = _MOST_CELLS // (len(chosen) * max(probe.n_columns, len(outputs)))
    rows = sample(random, np.arange(probe.n_rows), int(np.clip(most, _FEWEST_ROWS, _MOST_ROWS)))
    lenders = known[first[chosen], None].repeat(len(rows), axis=1)
    means = probe.predict_borrowing(rows, [position], lenders).mean(axis=1)
    return pd.DataFrame(means, index=_as_written(column, values[chosen]), columns=outputs)


def _grid(column: Column, counts: Array) -> Array:
    """Which of a column's sorted distinct values to try: the commonest levels, or evenly spaced quantiles."""
    if column.kind == CATEGORY:
        return np.sort(np.argsort(-counts, kind="stable")[:_MOST_LEVELS])
    most = _MOST_LEVELS if column.kind == ORDERED else _MOST_NUMBERS
    if len(counts) <= most:
        return np.arange(len(counts))
    # Capped, or a column that is nearly all zeros would be tried at zero alone.
    shares = np.cumsum(np.minimum(counts, max(counts.sum() // most, 1)))
    if len(grid := np.unique(shares.searchsorted(np.linspace(_TAIL, 1 - _TAIL, most) * shares[-1]))) > 2:
        return grid
    return np.linspace(0, len(counts) - 1, most).astype(int)


def _as_written(column: Column, values: Array) -> pd.Index:
    if column.kind in (CATEGORY, ORDERED, BOOLEAN):
        labels = [bool(code) if column.kind == BOOLEAN else column.levels[int(code)] for code in values]
        return pd.CategoricalIndex(labels)
    if column.kind == DATE:
        return moments(column, values)
    return pd.to_timedelta(values, unit=column.unit) if column.kind == DURATION else pd.Index(values)
