"""What each column does to a model's predictions: permutation importance and partial dependence."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from numpy.random import RandomState

from weald._columns.column import BOOLEAN, CATEGORY, DATE, DURATION, ORDERED, TEXT, Column
from weald._engine.buffers import Array
from weald.evaluation.refits import sample
from weald.explanation.rows import Predictor, Provenance, as_dates
from weald.forest import importance
from weald.forest.forests import BaseForest

_FEWEST_SHUFFLED_ROWS = 100
_MOST_FOREST_ROWS = 20_000
_MOST_FOREST_CHANGES = 2**28  # rows x columns x repeats x classes
_MOST_PREDICTIONS = 200_000
_MOST_CELLS = 2**21  # of one table that is handed to the model, and of its answer
_MOST_COLUMNS = 60
_MOST_NUMBERS = 20
_MOST_LEVELS = 12
_MOST_CURVE_ROWS, _FEWEST_CURVE_ROWS = 500, 20
_MOST_CURVE_CELLS = 2**23
_TAIL = 0.02  # beyond these quantiles a few outliers would take most of the axis


def importances(
    predictor: Predictor, truth: Array, seen: Provenance, n_repeats: int, random: RandomState
) -> tuple[importance.Importances, Array]:
    """The importances, and the positions in the table of the columns that they cover.

    Within a budget: on a forest's kernels, or else through a model's predictions.
    """
    model, columns, basis = predictor.model, np.arange(predictor.n_columns), seen.basis
    scoring, width = importance.checked_scoring(model, None), len(getattr(model, "classes_", [0]))
    indices = importance.draw_permutations(random, predictor.n_rows, n_repeats)
    if isinstance(model, BaseForest):
        most = min(_MOST_FOREST_CHANGES // (len(columns) * n_repeats * width), _MOST_FOREST_ROWS)
        rows = sample(random, seen.rows, max(most, _FEWEST_SHUFFLED_ROWS))
        found = importance.permutation_importances(
            model, seen.X, truth, rows, indices, seen.oob_mask, scoring, basis
        )
        return found, columns

    names = importance.column_names(model, len(columns))
    most = min(_MOST_PREDICTIONS // min(len(columns), _MOST_COLUMNS), _MOST_CELLS // max(len(columns), width))
    rows = sample(random, seen.rows, max(most // n_repeats, _FEWEST_SHUFFLED_ROWS))
    before = predictor.predict(rows)

    def losses(group: Sequence[int], indices: Array) -> Array:
        changes = predictor.predict_permuted(rows, group, indices[:, rows]) - before
        return importance.added_loss(scoring, truth[rows], before, changes.transpose(1, 0, 2)[:, None])

    while len(columns) > _MOST_COLUMNS:  # shuffle whole groups, and look further into those that matter
        groups = np.array_split(columns, _MOST_COLUMNS)
        harm = np.array([losses(group.tolist(), indices[:1]).mean() for group in groups])
        fraction = max(_MOST_COLUMNS / len(columns), 1 / 4)
        kept = np.argsort(-harm, kind="stable")[: int(fraction * _MOST_COLUMNS)]
        columns = np.sort(np.concatenate([groups[i] for i in kept]))
    sums = np.concatenate([importance.loss_sums(losses([column], indices)) for column in columns.tolist()])
    basis = "training" if basis == "out-of-bag" else basis  # `predict` asks every member
    return importance.summarise([sums], truth[rows], [names[i] for i in columns], scoring, basis), columns


def partial_dependence(
    predictor: Predictor, position: int, outputs: list, random: RandomState
) -> pd.DataFrame:
    """A row for each value tried, and a column for each of the model's outputs.

    Categories come as a CategoricalIndex. Free text, or a column with no value, gives no rows.
    """
    column, numbers = predictor.column(position)
    known = np.flatnonzero(~np.isnan(numbers))
    if not len(known) or column.kind == TEXT:
        return pd.DataFrame(columns=outputs)
    values, first, counts = np.unique(numbers[known], return_index=True, return_counts=True)
    chosen = _grid(column, counts)
    most = _MOST_CURVE_CELLS // (len(chosen) * max(predictor.n_columns, len(outputs)))
    n_rows = int(np.clip(most, _FEWEST_CURVE_ROWS, _MOST_CURVE_ROWS))
    rows = sample(random, np.arange(predictor.n_rows), n_rows)
    indices = known[first[chosen], None].repeat(len(rows), axis=1)
    means = predictor.predict_permuted(rows, [position], indices).mean(axis=1)
    return pd.DataFrame(means, index=_as_written(column, values[chosen]), columns=outputs)


def _grid(column: Column, counts: Array) -> Array:
    """Which of a column's sorted distinct values to try: the commonest levels, or evenly spaced quantiles."""
    if column.kind == CATEGORY:
        return np.sort(np.argsort(-counts, kind="stable")[:_MOST_LEVELS])
    most = _MOST_LEVELS if column.kind == ORDERED else _MOST_NUMBERS
    if len(counts) <= most:
        return np.arange(len(counts))
    # Capped, or a column that is nearly all zeros would be tried at zero alone.
    cumulative = np.cumsum(np.minimum(counts, max(counts.sum() // most, 1)))
    grid = np.unique(cumulative.searchsorted(np.linspace(_TAIL, 1 - _TAIL, most) * cumulative[-1]))
    return grid if len(grid) > 2 else np.linspace(0, len(counts) - 1, most).astype(int)


def _as_written(column: Column, values: Array) -> pd.Index:
    if column.kind in (CATEGORY, ORDERED, BOOLEAN):
        labels = [bool(code) if column.kind == BOOLEAN else column.levels[int(code)] for code in values]
        return pd.CategoricalIndex(labels)
    if column.kind == DATE:
        return as_dates(column, values)
    return pd.to_timedelta(values, unit=column.tick) if column.kind == DURATION else pd.Index(values)
