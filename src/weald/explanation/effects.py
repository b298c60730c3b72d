"""What each column does to a model's predictions: permutation importance, partial dependence and SHAP."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
from numpy.random import RandomState

from weald._base.validated import ValidatedEstimator
from weald._columns.column import BOOLEAN, CATEGORY, DATE, DURATION, ORDERED, TEXT, Column
from weald._columns.encoding import as_dates
from weald._columns.errors import expecting_new_labels
from weald._engine import budget
from weald._engine.buffers import Array
from weald.evaluation.refits import sample
from weald.explanation.exact_shap import exact_scale
from weald.explanation.mixing import makes_features
from weald.explanation.reasons import ROUGH_PATHS, has_shap_values, rough_shap_values, shap_values
from weald.explanation.rows import Predictor, Provenance
from weald.forest import importance
from weald.forest.forests import BaseForest
from weald.report.findings import Reasons

COLUMNS_PLOTTED = 9

_FEWEST_SHUFFLED_ROWS = 100
_MOST_FOREST_ROWS = 20_000
_MOST_FOREST_CHANGES = 2**28  # rows x columns x repeats x classes
_PREDICTIONS_A_ROW, _FEWEST_PREDICTIONS, _MOST_PREDICTIONS = 10, 25_000, 200_000
_MOST_CELLS = 2**21  # of one table that is handed to the model, and of its answer
_MOST_COLUMNS = 60
_MOST_NUMBERS = 20
_MOST_LEVELS = 12
_FEWEST_SHAP_ROWS, _MOST_SHAP_ROWS, _MOST_SHAP_CLASSES = 5, 256, 100
_MOST_EXACT_STEPS = 2**27  # nodes x rows
_MOST_CURVE_ROWS, _FEWEST_CURVE_ROWS = 500, 20
_MOST_CURVE_CELLS = 2**23
_CYCLES = ("jan feb mar apr may jun jul aug sep oct nov dec", "mon tue wed thu fri sat sun")
_TAIL = 0.02  # beyond these quantiles a few outliers would take most of the axis


def affordable_predictions(predictor: Predictor) -> int:
    """For each of the report's parts. For our own models it grows with the table, as the fit's time did."""
    if not makes_features(predictor.model):
        return _MOST_PREDICTIONS
    return int(np.clip(_PREDICTIONS_A_ROW * predictor.n_rows, _FEWEST_PREDICTIONS, _MOST_PREDICTIONS))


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
    most = min(
        affordable_predictions(predictor) // min(len(columns), _MOST_COLUMNS),
        _MOST_CELLS // max(len(columns), width),
    )
    rows = sample(random, seen.rows, max(most // n_repeats, _FEWEST_SHUFFLED_ROWS))
    before = predictor.predict(rows)
    # A target that the model knows by heart is lost with any column. What it expects to lose is free of that.
    is_expected = isinstance(model, ValidatedEstimator) and (seen.is_training_table or basis == "training")

    def losses(groups: Sequence[Sequence[int]], indices: Array) -> Iterator[Array]:
        """Rows x groups x repeats, for as many groups at a time as the model can be handed."""
        step = max(_MOST_CELLS // (len(rows) * len(indices) * max(predictor.n_columns, width, 128)), 1)
        for first in range(0, len(groups), step):
            changes = (
                predictor.predict_permuted(rows, groups[first : first + step], indices[:, rows]) - before
            )
            changes = changes.transpose(2, 0, 1, 3)
            budget.current().advance(changes[0, ..., 0].size / (n_repeats * len(columns)))
            yield (
                (changes**2).sum(axis=3)
                if is_expected
                else importance.added_loss(scoring, truth[rows], before, changes)
            )

    while len(columns) > _MOST_COLUMNS:  # shuffle whole groups, and look further into those that matter
        groups = [each.tolist() for each in np.array_split(columns, _MOST_COLUMNS)]
        harm = np.concatenate([each.mean(axis=(0, 2)) for each in losses(groups, indices[:1])])
        ranked = [groups[i] for i in np.argsort(-harm, kind="stable")]
        is_kept = np.cumsum(list(map(len, ranked))) <= max(len(columns) // 4, _MOST_COLUMNS)
        columns = np.sort(np.concatenate(ranked[: is_kept.sum()]))
    sums = np.concatenate([importance.loss_sums(each) for each in losses(columns[:, None].tolist(), indices)])
    basis = "training" if seen.is_training_table else basis  # `predict` asks every member
    found = importance.summarise([sums], truth[rows], [names[i] for i in columns], scoring, basis)
    return replace(found, is_expected=is_expected), columns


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
    if column.kind == CATEGORY:
        chosen = chosen[_in_natural_order([str(column.levels[int(code)]) for code in values[chosen]])]
    most = _MOST_CURVE_CELLS // (len(chosen) * max(predictor.n_columns, len(outputs)))
    most = min(most, affordable_predictions(predictor) // (COLUMNS_PLOTTED * _MOST_NUMBERS))
    n_rows = int(np.clip(most, _FEWEST_CURVE_ROWS, _MOST_CURVE_ROWS))
    rows = sample(random, np.arange(predictor.n_rows), n_rows)
    indices = known[first[chosen], None].repeat(len(rows), axis=1)
    means = predictor.predict_permuted(rows, [[position]], indices)[0].mean(axis=1)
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


def _in_natural_order(labels: list[str]) -> Array:
    """The order of months or weekdays, or else the one that they have."""
    starts = [label[:3].lower() for label in labels]
    for cycle in map(str.split, _CYCLES):
        if set(starts) <= set(cycle):
            return np.argsort([cycle.index(start) for start in starts], kind="stable")
    return np.arange(len(labels))


def _as_written(column: Column, values: Array) -> pd.Index:
    if column.kind in (CATEGORY, ORDERED, BOOLEAN):
        labels = [bool(code) if column.kind == BOOLEAN else column.levels[int(code)] for code in values]
        return pd.CategoricalIndex(labels)
    if column.kind == DATE:
        return as_dates(column, values)
    return pd.to_timedelta(values, unit=column.tick) if column.kind == DURATION else pd.Index(values)


def reasons(predictor: Predictor, rows: Array, predictions: Array, random: RandomState) -> Reasons | None:
    """Of a sample of the scored rows, and of three that differ. None where that would take too long.

    `predictions` are one number for each row, by which those three are the highest, a middling one and
    the lowest.
    """
    model = predictor.model
    if not has_shap_values(model):
        return None
    width = len(getattr(model, "classes_", [0]))
    if exact_scale(model):
        n_nodes = sum(len(trees.nodes) for trees in model.ensemble_.outputs)
        n_rows = max(_MOST_EXACT_STEPS // n_nodes, ROUGH_PATHS)
    else:
        n_rows = affordable_predictions(predictor) // (ROUGH_PATHS * predictor.n_columns)
    n_rows = min(n_rows, _MOST_SHAP_ROWS, _MOST_CELLS // (predictor.n_columns * width))
    if n_rows < _FEWEST_SHAP_ROWS or width > _MOST_SHAP_CLASSES or len(rows) < _FEWEST_SHAP_ROWS:
        return None
    examples = predictions.argsort(kind="stable")[[-1, len(rows) // 2, 0]]
    with expecting_new_labels():
        with budget.part(1, 0.8):
            summary = rough_shap_values(model, predictor.rows(sample(random, rows, n_rows)), random)
        found = shap_values(model, predictor.rows(rows[examples]), progress=False)
    return Reasons(summary, examples, found)
